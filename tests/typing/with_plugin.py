"""The stages in `returns`' own `flow` and `pipe`, which only its mypy plugin can type."""

# mypy: disable-error-code="unused-awaitable"

from typing import assert_type

from returns.pipeline import flow, pipe

from saga_result import Saga
from saga_result.pointfree import alt, bind, bind_result, compensate, lash, map_

from .cases.pointfree import collect, explain, weigh
from .cases.shop import Declined, NoCourier, Order, OutOfStock, Shipment, charge, pack, refund, release, reserve


def accepted(order: Order) -> None:
    shipped = flow(order, reserve, compensate(release), bind(pack))
    assert_type(shipped, Saga[Shipment, OutOfStock | NoCourier])
    assert_type(flow(shipped, bind_result(weigh), map_(hex)), Saga[str, OutOfStock | NoCourier | Declined])
    assert_type(flow(shipped, alt(explain)), Saga[Shipment, str])
    assert_type(flow(shipped, lash(collect)), Saga[Shipment | str, Declined])
    fulfil = pipe(reserve, compensate(release), bind(pack), bind_result(weigh))
    assert_type(fulfil(order), Saga[int, OutOfStock | NoCourier | Declined])


def rejected(order: Order) -> Saga[Shipment, NoCourier]:
    flow(order, charge, bind(pack))  # type: ignore[arg-type]
    flow(order, reserve, compensate(refund))  # type: ignore[arg-type]
    return flow(order, reserve, bind(pack))  # type: ignore[arg-type]
