"""A FastAPI endpoint whose injected services have steps as methods. mypy checks that every error has a status.

uvicorn --app-dir examples checkout_api:app
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, assert_never

from fastapi import Depends, FastAPI, HTTPException
from pydantic import BaseModel, PositiveInt
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from saga_result import Steps, run_async, saga, step, step_info, with_compensation


class Cart(BaseModel):
    item: str
    quantity: PositiveInt
    card: str


@dataclass(frozen=True)
class UnknownItem: ...


@dataclass(frozen=True)
class OutOfStock:
    left: int


@dataclass(frozen=True)
class Declined: ...


CheckoutError = UnknownItem | OutOfStock | Declined


@dataclass
class Inventory:
    stock: dict[str, int] = field(default_factory=lambda: {"kettle": 5})
    holds: dict[str, Cart] = field(default_factory=dict)

    @step
    async def hold(self, cart: Cart) -> Result[str, UnknownItem | OutOfStock]:
        key = step_info().key
        if key not in self.holds:
            if cart.item not in self.stock:
                return Failure(UnknownItem())
            if self.stock[cart.item] < cart.quantity:
                return Failure(OutOfStock(self.stock[cart.item]))
            self.stock[cart.item] -= cart.quantity
            self.holds[key] = cart
        return Success(key)

    @step
    async def release(self, hold: str) -> None:
        if cart := self.holds.pop(hold, None):
            self.stock[cart.item] += cart.quantity


@dataclass
class Payments:
    charges: dict[str, int] = field(default_factory=dict)

    @step
    async def charge(self, card: str, cents: int) -> Result[int, Declined]:
        if card == "declined":
            return Failure(Declined())
        return Success(self.charges.setdefault(step_info().key, cents))


@saga
def checkout(cart: Cart, inventory: Inventory, payments: Payments) -> Steps[int, CheckoutError]:
    yield from with_compensation(inventory.hold(cart), inventory.release)
    return (yield from payments.charge(cart.card, 3_000 * cart.quantity))


def http_error(error: CheckoutError) -> HTTPException:
    match error:
        case UnknownItem():
            return HTTPException(404, "no such item")
        case OutOfStock(left):
            return HTTPException(409, f"only {left} left")
        case Declined():
            return HTTPException(402, "the card was declined")
        case _:
            assert_never(error)


@cache
def the_inventory() -> Inventory:
    return Inventory()


@cache
def the_payments() -> Payments:
    return Payments()


app = FastAPI()


@app.post("/checkout", status_code=201)
async def post_checkout(
    cart: Cart,
    inventory: Annotated[Inventory, Depends(the_inventory)],
    payments: Annotated[Payments, Depends(the_payments)],
) -> dict[str, int]:
    result = await run_async(checkout(cart, inventory, payments))
    if not is_successful(result):
        raise http_error(result.failure())
    return {"charged": result.unwrap()}
