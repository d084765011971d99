"""The steps that the cases are written with."""

from dataclasses import dataclass

from returns.result import Result

from saga_result import step


class Order: ...


class Hold: ...


class Payment: ...


class Shipment: ...


@dataclass
class OutOfStock: ...


@dataclass
class Declined: ...


@dataclass
class NoCourier: ...


@step
def reserve(order: Order) -> Result[Hold, OutOfStock]:
    raise NotImplementedError


@step(timeout=5)
async def charge(order: Order) -> Result[Payment, Declined]:
    raise NotImplementedError


@step
def ship(hold: Hold, payment: Payment) -> Result[Shipment, NoCourier]:
    raise NotImplementedError


@step
def pack(hold: Hold) -> Result[Shipment, NoCourier]:
    raise NotImplementedError


@step
def release(hold: Hold) -> None: ...


@step
async def refund(payment: Payment) -> Result[None, str]:
    raise NotImplementedError
