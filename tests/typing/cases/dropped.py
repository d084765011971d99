"""A forgotten `yield from`. mypy sees it with `unused-awaitable`; pyright's own rule is for coroutines only."""

from saga_result import Steps, saga

from .shop import Hold, Order, OutOfStock, charge, reserve


@saga
def forgetful(order: Order) -> Steps[Hold, OutOfStock]:
    charge(order)  # type: ignore[unused-awaitable]
    return (yield from reserve(order))
