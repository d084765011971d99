"""`SagaScope` and `drain`. An ignore that silences nothing is itself an error."""

from typing import assert_type

from returns.result import Failure, Result, Success

from saga_result import SagaScope, drain, with_compensation
from saga_result.testing import Scenario

from .shop import Declined, Hold, NoCourier, Order, OutOfStock, Shipment, charge, pack, release, reserve


async def checkout(order: Order) -> Result[Shipment, OutOfStock | NoCourier]:
    async with SagaScope[OutOfStock | NoCourier](compensate_on_cancel=True) as scope:
        hold = await scope.run_async(with_compensation(reserve(order), release))
        assert_type(hold, Hold)
        return Success(await scope.run_async(pack(hold)))
    assert_type(scope.error, OutOfStock | NoCourier)
    return Failure(scope.error)


def blocking(order: Order) -> Result[Hold, OutOfStock]:
    with SagaScope[OutOfStock]() as scope:
        return Success(assert_type(scope.run(reserve(order)), Hold))
    return Failure(assert_type(scope.error, OutOfStock))


async def others(order: Order) -> None:
    assert_type(await drain(5), int)
    Scenario(lambda: blocking(order), alongside=[lambda: checkout(order), reserve(order)], snapshot=dict)


async def undeclared_error(order: Order) -> None:
    async with SagaScope[OutOfStock]() as scope:
        await scope.run_async(charge(order))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    with SagaScope[Declined]() as other:
        other.run(reserve(order))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def no_last_line(order: Order) -> Result[Hold, OutOfStock]:  # type: ignore[return]  # pyright: ignore[reportReturnType]
    with SagaScope[OutOfStock]() as scope:
        return Success(scope.run(reserve(order)))


async def no_last_await(order: Order) -> Hold:  # type: ignore[return]  # pyright: ignore[reportReturnType]
    async with SagaScope[OutOfStock]() as scope:
        return await scope.run_async(reserve(order))


SagaScope[Declined](retries=3)  # type: ignore[call-arg]  # pyright: ignore[reportCallIssue]
