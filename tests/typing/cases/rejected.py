"""Programs that both checkers reject. An ignore that silences nothing is itself an error."""

# mypy: disable-error-code="unused-awaitable"

from typing import assert_never

from returns.result import Result

from saga_result import (
    Graph,
    Observer,
    Retry,
    RunEnd,
    RunStart,
    Saga,
    Steps,
    fail,
    parallel,
    plain_step,
    run,
    saga,
    step,
    with_compensation,
    with_precompensation,
)

from .accepted import Warehouse, fulfil, plain
from .shop import Declined, Hold, NoCourier, Order, OutOfStock, Payment, charge, pack, refund, release, reserve, ship


@saga
def undeclared_failures(order: Order, warehouse: Warehouse) -> Steps[None, Declined]:
    yield from reserve(order)  # type: ignore[misc]  # pyright: ignore[reportReturnType]
    yield from fail("no")  # type: ignore[misc]  # pyright: ignore[reportReturnType]
    yield from warehouse.hold(order)  # type: ignore[misc]  # pyright: ignore[reportReturnType]
    yield from warehouse.count("tea")  # type: ignore[misc]  # pyright: ignore[reportReturnType]
    yield from parallel(charge(order), reserve(order))  # type: ignore[misc]  # pyright: ignore[reportReturnType]
    yield from charge(order).catch(OSError, lambda _: NoCourier())  # type: ignore[misc]  # pyright: ignore[reportReturnType]


@saga
def wrong_value(order: Order) -> Steps[Payment, OutOfStock]:
    hold = yield from reserve(order)
    return hold  # type: ignore[return-value]  # pyright: ignore[reportReturnType]


def not_a_step(hold: Hold) -> None: ...


def undos(order: Order, warehouse: Warehouse) -> None:
    with_compensation(reserve(order), refund)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    with_compensation(reserve(order), not_a_step)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    with_compensation(reserve(order), release(Hold()))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    with_compensation(charge(order), warehouse.release)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    with_precompensation(reserve(order), release)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def arguments(order: Order, warehouse: Warehouse) -> None:
    reserve("order")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    ship(Hold())  # type: ignore[call-arg]  # pyright: ignore[reportCallIssue]
    fulfil(Hold())  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    warehouse.reserve(Hold())  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    warehouse.count(1)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    plain_step(plain)(1)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    charge(order).bind(pack)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    reserve(order).bind(not_a_step)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    reserve(order).catch(KeyboardInterrupt, repr)  # type: ignore[type-var]  # pyright: ignore[reportArgumentType]
    reserve(order).catch(OSError, not_a_step)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    parallel(reserve, charge(order))  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]


def narrowed(order: Order) -> Saga[object, OutOfStock]:
    packed = reserve(order).bind(pack)
    return packed.map(str)  # type: ignore[return-value]  # pyright: ignore[reportReturnType]


def decorators() -> None:
    step(plain)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    saga(plain)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    plain_step(plain, fails=Declined)  # type: ignore[arg-type, type-var]  # pyright: ignore[reportArgumentType, reportCallIssue]
    step(timeout="1s")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType]
    step(retries=3)  # type: ignore[call-overload]  # pyright: ignore[reportCallIssue]
    Retry(attempts=3)  # type: ignore[call-overload]  # pyright: ignore[reportCallIssue]
    Retry(on=OSError, when=True)  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType]
    Retry(on=OSError, within="1h")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType]


def graphs(order: Order) -> None:
    graph = Graph[OutOfStock | NoCourier]()
    hold = graph.add("hold", reserve(order))
    graph.add("undeclared", charge(order))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    graph.add("too few", ship, hold)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    graph.add("wrong input", ship, hold, hold)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


async def running(order: Order) -> None:
    await reserve(order)  # type: ignore[misc]  # pyright: ignore[reportGeneralTypeIssues]
    run(fulfil)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), run_id="mine")  # type: ignore[call-arg]  # pyright: ignore[reportCallIssue]


def missing_case(order: Order) -> None:
    match error := run(fulfil(order)).failure():
        case OutOfStock() | Declined():
            pass
        case _:
            assert_never(error)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def wrong_result(order: Order) -> Result[Hold, Declined]:
    result = run(reserve(order))
    return result.map(lambda hold: hold)  # type: ignore[return-value]  # pyright: ignore[reportReturnType]


def options(order: Order) -> None:
    run(fulfil(order), on_undo_failure="stop")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), parallel_undo="nodes")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), deadline="1m")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), timeout="1s")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), observers=[Observer])  # type: ignore[list-item]  # pyright: ignore[reportArgumentType]
    run(fulfil(order), observers=[not_a_step])  # type: ignore[list-item]  # pyright: ignore[reportArgumentType]
    with_precompensation(reserve(order), release(Hold()), True)  # type: ignore[call-arg]  # pyright: ignore[reportCallIssue]


class Muddled(Observer):
    async def on_start(self, start: RunStart) -> None: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]

    def on_event(self, event: RunEnd) -> None: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]

    def on_end(self, end: RunEnd) -> None:
        if end.outcome == "failed":  # type: ignore[comparison-overlap]
            raise NotImplementedError
