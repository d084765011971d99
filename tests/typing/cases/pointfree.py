"""Pipelines and contexts. An ignore marks what must be rejected."""

# mypy: disable-error-code="unused-awaitable"

from typing import Never, assert_type

from returns.context import RequiresContext, RequiresContextFutureResult, RequiresContextIOResult, RequiresContextResult
from returns.result import Result

from saga_result import Saga, step, succeed
from saga_result.pointfree import alt, bind, bind_result, compensate, flow, lash, map_, pipe, with_context

from .shop import Declined, Hold, NoCourier, Order, OutOfStock, Shipment, charge, pack, refund, release, reserve


def weigh(shipment: Shipment) -> Result[int, Declined]:
    raise NotImplementedError


def explain(error: OutOfStock | NoCourier) -> str:
    raise NotImplementedError


def collect(error: OutOfStock | NoCourier) -> Saga[str, Declined]:
    raise NotImplementedError


def log(anything: object) -> Saga[None, Never]:
    raise NotImplementedError


def flows(order: Order) -> None:
    shipped = flow(reserve(order), compensate(release), bind(pack))
    assert_type(shipped, Saga[Shipment, OutOfStock | NoCourier])
    assert_type(flow(shipped, bind_result(weigh)), Saga[int, OutOfStock | NoCourier | Declined])
    assert_type(flow(shipped, bind_result(weigh), map_(hex)), Saga[str, OutOfStock | NoCourier | Declined])
    assert_type(flow(shipped, alt(explain)), Saga[Shipment, str])
    assert_type(flow(shipped, lash(collect)), Saga[Shipment | str, Declined])
    assert_type(flow(reserve(order), bind(lambda _: succeed(1))), Saga[int, OutOfStock])
    assert_type(flow(reserve(order), map_(lambda hold: [hold])), Saga[list[Hold], OutOfStock])
    longest = flow(shipped, bind(log), bind(log), map_(str), bind(log), alt(explain), bind(log), map_(str), map_(len))
    assert_type(longest, Saga[int, str])
    assert_type(bind(pack)(reserve(order)), Saga[Shipment, OutOfStock | NoCourier])


def pipes(order: Order) -> None:
    fulfil = pipe(reserve, compensate(release), bind(pack), bind_result(weigh), map_(hex))
    assert_type(fulfil(order), Saga[str, OutOfStock | NoCourier | Declined])
    assert_type(pipe(reserve, bind(pack), alt(explain))(order), Saga[Shipment, str])
    assert_type(pipe(reserve, bind(pack), lash(collect))(order), Saga[Shipment | str, Declined])
    tail = pipe(bind(pack), bind_result(weigh))
    assert_type(tail(reserve(order)), Saga[int, OutOfStock | NoCourier | Declined])


def an_error_left_out(order: Order) -> Saga[Shipment, NoCourier]:
    return flow(reserve(order), bind(pack))  # type: ignore[arg-type]  # pyright: ignore[reportReturnType]


def stages_that_do_not_fit(order: Order) -> None:
    flow(charge(order), bind(pack))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    flow(reserve(order), compensate(refund))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    flow(charge(order), alt(explain))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    pipe(charge, bind(pack))  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    bind(weigh)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    pipe(reserve, bind(pack))("no order")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


class Deps: ...


def plain(order: Order) -> RequiresContext[Result[Hold, OutOfStock], Deps]:
    raise NotImplementedError


def result(order: Order) -> RequiresContextResult[Hold, OutOfStock, Deps]:
    raise NotImplementedError


def io(order: Order) -> RequiresContextIOResult[Hold, OutOfStock, Deps]:
    raise NotImplementedError


def future(order: Order) -> RequiresContextFutureResult[Hold, OutOfStock, Deps]:
    raise NotImplementedError


def contexts(order: Order, deps: Deps) -> None:
    assert_type(step(with_context(plain, deps))(order), Saga[Hold, OutOfStock])
    assert_type(step(with_context(result, deps))(order), Saga[Hold, OutOfStock])
    assert_type(step(with_context(io, deps), timeout=5)(order=order), Saga[Hold, OutOfStock])
    assert_type(step(with_context(future, deps))(order), Saga[Hold, OutOfStock])
    with_context(result, "other deps")  # type: ignore[misc]  # pyright: ignore[reportArgumentType]
    step(with_context(result, deps))("no order")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
