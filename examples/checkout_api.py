"""A FastAPI checkout over async SQLAlchemy and a payment service. mypy checks that every error has a status.

uvicorn --app-dir examples payment_service:app --port 8001
uvicorn --app-dir examples checkout_api:app --timeout-graceful-shutdown 10
curl localhost:8000/checkout --json '{"item": "kettle", "quantity": 2, "card": "good"}'

It needs fastapi, uvicorn, httpx, aiosqlite and the extra `sqlalchemy`. Try the cards "declined" and "flaky" too.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, assert_never

import httpx
from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel, Field
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success
from sqlalchemy import delete, update
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from saga_result import Retry, SagaScope, drain, step, step_info, with_precompensation
from saga_result.sqlalchemy import Database

DATABASE_URL = os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///checkout.db")
PAYMENTS_URL = os.environ.get("PAYMENTS_URL", "http://127.0.0.1:8001")
DRAIN_SECONDS = float(os.environ.get("DRAIN_SECONDS", "15"))
PASSING_FAULTS = Retry(on=httpx.HTTPError, attempts=3, initial=0.05)


class Base(DeclarativeBase): ...


class Stock(Base):
    __tablename__ = "stock"
    item: Mapped[str] = mapped_column(primary_key=True)
    quantity: Mapped[int]
    cents: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    key: Mapped[str] = mapped_column(primary_key=True)
    item: Mapped[str]
    quantity: Mapped[int]


class Cart(BaseModel):
    item: str = Field(pattern=r"^[\w -]+$")
    quantity: int = Field(gt=0, le=1000)
    card: str = Field(pattern=r"^[\w -]+$")


@dataclass(frozen=True)
class UnknownItem: ...


@dataclass(frozen=True)
class OutOfStock:
    left: int


@dataclass(frozen=True)
class Declined: ...


@dataclass(frozen=True)
class Unavailable: ...


CheckoutError = UnknownItem | OutOfStock | Declined | Unavailable

sessions = async_sessionmaker[AsyncSession]()
db = Database(sessions)


@db.step
async def reserve(session: AsyncSession, cart: Cart) -> Result[int, UnknownItem | OutOfStock]:
    """Give the price. It needs no key of its own: a `Database` step takes effect once."""
    stock = await session.get(Stock, cart.item, with_for_update=True)
    if stock is None:
        return Failure(UnknownItem())
    if stock.quantity < cart.quantity:
        return Failure(OutOfStock(stock.quantity))
    stock.quantity -= cart.quantity
    return Success(stock.cents * cart.quantity)


@db.step
async def release(session: AsyncSession, cart: Cart) -> None:
    await session.execute(update(Stock).filter_by(item=cart.item).values(quantity=Stock.quantity + cart.quantity))


@db.step
async def place(session: AsyncSession, cart: Cart) -> None:
    session.add(Order(key=step_info().key, item=cart.item, quantity=cart.quantity))


@db.step
async def withdraw(session: AsyncSession) -> None:
    await session.execute(delete(Order).filter_by(key=step_info().action_key))


@dataclass
class Payments:
    client: httpx.AsyncClient

    @step(retry=PASSING_FAULTS)
    async def charge(self, card: str, cents: int) -> Result[None, Declined]:
        headers = {"Idempotency-Key": step_info().key}
        reply = await self.client.post("/charges", json={"card": card, "cents": cents}, headers=headers)
        if reply.status_code == 402:  # An answer: nothing was charged.
            return Failure(Declined())
        reply.raise_for_status()  # A 503 is no answer: the card may have been charged.
        return Success(None)

    @step(retry=PASSING_FAULTS)
    async def void(self) -> None:
        reply = await self.client.post("/voids", headers={"Charge-Key": step_info().action_key or ""})
        reply.raise_for_status()


async def checkout(cart: Cart, payments: Payments) -> Result[int, CheckoutError]:
    # Every step has a fence, so it is safe to roll back whatever goes wrong.
    async with SagaScope[CheckoutError](compensate_on=(Exception,), compensate_on_cancel=True) as scope:
        cents = await scope.run_async(with_precompensation(reserve(cart), release(cart), fenced=True))
        charge = with_precompensation(payments.charge(cart.card, cents), payments.void(), fenced=True)
        await scope.run_async(charge.catch(httpx.HTTPError, lambda _: Unavailable()))
        await scope.run_async(with_precompensation(place(cart), withdraw(), fenced=True))
        return Success(cents)
    return Failure(scope.error)


def http_error(error: CheckoutError) -> HTTPException:
    match error:
        case UnknownItem():
            return HTTPException(404, "no such item")
        case OutOfStock(left):
            return HTTPException(409, f"only {left} left")
        case Declined():
            return HTTPException(402, "the card was declined")
        case Unavailable():
            return HTTPException(503, "the payment did not go through, and you were not charged")
        case _:
            assert_never(error)


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[None]:
    engine = create_async_engine(url)
    sessions.configure(bind=engine)
    try:
        await db.create_table()
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with sessions.begin() as session:
            if not await session.get(Stock, "kettle"):
                session.add(Stock(item="kettle", quantity=5, cents=3_000))
        yield
    finally:
        await engine.dispose()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Payments]]:
    async with open_database(DATABASE_URL), httpx.AsyncClient(base_url=PAYMENTS_URL) as client:
        yield {"payments": Payments(client)}
        # uvicorn cancels slow requests and does not wait for them. Their undos need the client and the database.
        await drain(DRAIN_SECONDS)


def the_payments(request: Request) -> Payments:
    payments: Payments = request.state.payments
    return payments


app = FastAPI(lifespan=lifespan)


@app.post("/checkout", status_code=201)
async def post_checkout(cart: Cart, payments: Annotated[Payments, Depends(the_payments)]) -> dict[str, int]:
    result = await checkout(cart, payments)
    if not is_successful(result):
        raise http_error(result.failure())
    return {"charged": result.unwrap()}
