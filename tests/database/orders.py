"""The saga that the engines run."""

from saga_result import parallel, saga

SHOPS = {}  # By task queue.


@saga
def sell(shop):
    yield from parallel(shop.held(1), shop.held(2))
    yield from shop.held(4).catch(ConnectionError, lambda _: "no reply")
