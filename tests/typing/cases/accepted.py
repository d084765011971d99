"""Programs that both checkers accept, with the exact type of each part, so that no `Any` can slip in."""

# mypy: disable-error-code="unused-awaitable"

from datetime import timedelta
from typing import Literal, Never, assert_never, assert_type

from returns.future import FutureResult
from returns.io import IOResult
from returns.pipeline import is_successful
from returns.result import Result

from saga_result import (
    DeadlineExceeded,
    Event,
    Graph,
    Journal,
    Node,
    Observer,
    Options,
    Retry,
    RollbackError,
    RunEnd,
    RunStart,
    Saga,
    State,
    Steps,
    UndoStack,
    commit,
    fail,
    from_result,
    parallel,
    plain_step,
    rollback_cause,
    run,
    run_async,
    saga,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)

from .shop import (
    Declined,
    Hold,
    NoCourier,
    Order,
    OutOfStock,
    Payment,
    Shipment,
    charge,
    pack,
    refund,
    release,
    reserve,
    ship,
)


@saga
def fulfil(order: Order) -> Steps[Shipment, OutOfStock | Declined | NoCourier]:
    hold = yield from with_compensation(reserve(order), release)
    payment = yield from with_compensation(charge(order), refund)
    assert_type(hold, Hold)
    assert_type(payment, Payment)
    return (yield from ship(hold, payment))


@saga
def guarded(order: Order | None) -> Steps[tuple[Hold, Payment], OutOfStock | Declined | str]:
    if order is None:
        return (yield from fail("no order"))
    both = yield from parallel(reserve(order), charge(order))
    return assert_type(both, tuple[Hold, Payment])


async def running(order: Order) -> None:
    assert_type(run(fulfil(order)), Result[Shipment, OutOfStock | Declined | NoCourier])
    result = await run_async(reserve(order), compensate_on=(OSError,), retry=Retry(on=OSError), observers=[Journal()])
    assert_type(result, Result[Hold, OutOfStock])


def every_case_is_matched(order: Order) -> int:
    result = run(fulfil(order))
    if is_successful(result):
        return 200
    match error := result.failure():
        case OutOfStock() | NoCourier():
            return 409
        case Declined():
            return 402
        case _:
            assert_never(error)


def pipelines(order: Order, hold: Hold, checked: Result[int, str]) -> None:
    held = with_compensation(reserve(order), release)
    assert_type(held, Saga[Hold, OutOfStock])
    assert_type(held.bind(pack).map(lambda shipment: [shipment]), Saga[list[Shipment], OutOfStock | NoCourier])
    paid = held.bind(lambda hold: charge(order).bind(lambda payment: ship(hold, payment)))
    assert_type(paid, Saga[Shipment, OutOfStock | Declined | NoCourier])
    assert_type(held.bind_result(lambda _: checked), Saga[int, OutOfStock | str])
    assert_type(held.alt(lambda error: [error]), Saga[Hold, list[OutOfStock]])
    assert_type(held.lash(lambda _: charge(order)), Saga[Hold | Payment, Declined])
    assert_type(held.lash(fail), Saga[Hold, OutOfStock])
    assert_type(held.catch(TimeoutError, lambda error: [error]), Saga[Hold, OutOfStock | list[TimeoutError]])
    assert_type(held.catch((TimeoutError, ConnectionError), lambda _: Declined()), Saga[Hold, OutOfStock | Declined])
    assert_type(commit(with_precompensation(charge(order), release(hold))), Saga[Payment, Declined])
    assert_type(
        with_compensation(reserve(order), lambda hold: release(assert_type(hold, Hold))), Saga[Hold, OutOfStock]
    )
    assert_type(succeed(hold), Saga[Hold, Never])
    assert_type(fail(Declined()), Saga[Never, Declined])
    assert_type(from_result(checked), Saga[int, str])
    assert_type(rollback_cause(), Saga[object, Never])


def covariant(narrow: Saga[bool, Declined]) -> Saga[int, Declined | NoCourier]:
    return narrow


def branches(a: Saga[Hold, OutOfStock], b: Saga[Payment, Declined], many: list[Saga[int, str]]) -> None:
    assert_type(parallel(a), Saga[tuple[Hold], OutOfStock])
    assert_type(parallel(a, b, limit=1), Saga[tuple[Hold, Payment], OutOfStock | Declined])
    six = parallel(a, b, a, b, a, b)
    assert_type(six, Saga[tuple[Hold, Payment, Hold, Payment, Hold, Payment], OutOfStock | Declined])
    assert_type(parallel(a, a, a, a, a, a, a), Saga[tuple[Hold, ...], OutOfStock])
    assert_type(parallel(*many), Saga[tuple[int, ...], str])
    assert_type(parallel(*(each.map(str) for each in many), limit=2), Saga[tuple[str, ...], str])


def count(*holds: Hold) -> Saga[int, Never]:
    return succeed(len(holds))


def graphs(order: Order) -> None:
    graph = Graph[OutOfStock | Declined | NoCourier]()
    hold = assert_type(graph.add("hold", reserve(order)), Node[Hold])
    payment = assert_type(graph.add("payment", lambda: charge(order), after=[hold]), Node[Payment])
    shipment = assert_type(graph.add("ship", ship, hold, payment), Node[Shipment])
    assert_type(graph.add("pair", lambda a, b: succeed((a, b)), hold, payment), Node[tuple[Hold, Payment]])
    assert_type(graph.add("pack", lambda held: pack(held), hold), Node[Shipment])
    assert_type(graph.add("two", count, hold, hold), Node[int])
    assert_type(graph.add("seven", count, hold, hold, hold, hold, hold, hold, hold), Node[int])
    assert_type(graph.add("many", count, *[hold] * 9), Node[int])
    assert_type(graph.build(shipment, limit=2), Saga[Shipment, OutOfStock | Declined | NoCourier])


class Warehouse:
    @step
    def reserve(self, order: Order) -> Result[Hold, OutOfStock]:
        raise NotImplementedError

    @step(name="release")
    async def release(self, hold: Hold) -> None: ...

    @plain_step(fails=KeyError)
    def count(self, item: str) -> int:
        raise NotImplementedError

    @saga
    def hold(self, order: Order) -> Steps[Hold, OutOfStock]:
        return (yield from with_compensation(self.reserve(order), self.release))


def methods(warehouse: Warehouse, order: Order) -> None:
    assert_type(warehouse.reserve(order=order), Saga[Hold, OutOfStock])
    assert_type(warehouse.release(Hold()), Saga[None, Never])
    assert_type(warehouse.count("tea"), Saga[int, KeyError])
    assert_type(warehouse.hold(order), Saga[Hold, OutOfStock])


def io() -> IOResult[int, str]:
    raise NotImplementedError


async def async_io() -> IOResult[int, str]:
    raise NotImplementedError


def future() -> FutureResult[int, str]:
    raise NotImplementedError


def plain(text: str) -> int:
    raise NotImplementedError


async def async_plain(text: str) -> int:
    raise NotImplementedError


def kinds_of_step(kinds: tuple[type[LookupError], ...]) -> None:
    assert_type(step(io)(), Saga[int, str])
    assert_type(step(async_io)(), Saga[int, str])
    assert_type(step(future, name="future")(), Saga[int, str])
    assert_type(step(timeout=1)(io)(), Saga[int, str])
    assert_type(step(timeout=1)(future)(), Saga[int, str])
    assert_type(plain_step(plain)("1"), Saga[int, Never])
    assert_type(plain_step(async_plain)("1"), Saga[int, Never])
    assert_type(plain_step(timeout=1)(async_plain)("1"), Saga[int, Never])
    assert_type(plain_step(async_plain, fails=ValueError)("1"), Saga[int, ValueError])
    assert_type(plain_step(plain, fails=(KeyError, ValueError))("1"), Saga[int, KeyError | ValueError])
    assert_type(plain_step(fails=(KeyError, ValueError))(plain)("1"), Saga[int, KeyError | ValueError])
    assert_type(
        plain_step(fails=(KeyError, ValueError, OSError))(plain)("1"), Saga[int, KeyError | ValueError | OSError]
    )
    assert_type(plain_step(plain, fails=(KeyError,))("1"), Saga[int, KeyError])
    assert_type(plain_step(plain, fails=kinds)("1"), Saga[int, LookupError])


def what_a_run_leaves(error: RollbackError, journal: Journal, event: Event) -> None:
    assert_type(error.cause, object)
    assert_type(error.failures[0].step, str)
    assert_type(error.failures[0].error, object)
    assert_type(error.pending, UndoStack)
    assert_type(list(journal.pending), list[Saga[None, Never]])
    assert_type(run(unwind(journal.pending)), Result[None, Never])
    assert_type((event.state, event.error), tuple[State, object])
    assert_type((step_info().key, step_info().action_key), tuple[str, str | None])


class Alarm(Observer):
    hears_replays = True

    def attach(self, start: RunStart) -> Observer:
        assert_type((start.run_id, start.name, start.label), tuple[str, str, str | None])
        return Alarm()

    def on_start(self, start: RunStart) -> None:
        assert_type((start.time, start.replaying()), tuple[float, bool])

    def on_event(self, event: Event) -> None: ...

    def on_end(self, end: RunEnd) -> None:
        assert_type(
            end.outcome, Literal["committed", "rolled back", "rollback failed", "stopped", "unfinished", "suspended"]
        )
        assert_type((end.error, end.raised, end.time), tuple[object, bool, float])
        assert_type((end.pending, end.in_doubt), tuple[UndoStack, tuple[str, ...]])


def is_busy(error: OSError) -> bool:
    return error.errno == 16


def options(order: Order, hold: Hold, late: DeadlineExceeded) -> TimeoutError:
    shared: Options = {"on_undo_failure": "continue", "parallel_undo": "branches", "timeout": 5}
    assert_type(run(reserve(order), **shared), Result[Hold, OutOfStock])
    run(reserve(order), on_undo_failure="hold", parallel_undo=False, deadline=timedelta(minutes=1), timeout=None)
    run(reserve(order), observers=[Alarm(), Observer(), Journal(), print, lambda event: assert_type(event, Event)])
    Retry(on=OSError, when=is_busy, attempts=None, within=timedelta(hours=1))
    assert_type(Retry(when=lambda error: error.status == 503, within=60).within, float | None)
    assert_type(with_precompensation(charge(order), release(hold), fenced=True), Saga[Payment, Declined])
    return late
