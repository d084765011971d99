"""The same bookings and cancellations, as plain functions and as a saga."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from returns.result import Failure, Result, Success

from saga_result import Steps, saga, step, with_compensation

effects: list[int] = []
_ledgers: list[sqlite3.Connection] = []


@dataclass(frozen=True)
class Job:
    steps: int
    refuses: bool
    writes: bool = False  # Whether each effect is also a row committed to SQLite. If not, a step costs nothing.


@dataclass(frozen=True)
class Booking:
    number: int
    refused: bool


class Refused(Exception):
    pass


@dataclass(frozen=True)
class SoldOut:
    number: int


def requests(job: Job) -> list[Booking]:
    return [Booking(number, job.refuses and number == job.steps) for number in range(1, job.steps + 1)]


def expected(job: Job) -> list[int]:
    done = [each.number for each in requests(job) if not each.refused]
    return done + [-number for number in reversed(done)] * job.refuses


@contextmanager
def ledger_for(job: Job) -> Iterator[None]:
    connect = partial(sqlite3.connect, isolation_level=None, check_same_thread=False)
    with TemporaryDirectory() as folder, closing(connect(f"{folder}/ledger")) as ledger:
        ledger.execute("CREATE TABLE effects (number)")
        _ledgers[:] = [ledger] * job.writes
        yield
        _ledgers.clear()


def _record(number: int) -> None:
    effects.append(number)
    for ledger in _ledgers:
        ledger.execute("INSERT INTO effects VALUES (?)", [number])


def book(request: Booking) -> Booking:
    if request.refused:
        raise Refused
    _record(request.number)
    return request


def cancel(booking: Booking) -> None:
    _record(-booking.number)


async def book_async(request: Booking) -> Booking:
    return book(request)


async def cancel_async(booking: Booking) -> None:
    cancel(booking)


def _book(request: Booking) -> Result[Booking, SoldOut]:
    return Failure(SoldOut(request.number)) if request.refused else Success(book(request))


async def _book_async(request: Booking) -> Result[Booking, SoldOut]:
    return _book(request)


SYNC_STEPS = step(_book), step(cancel)
ASYNC_STEPS = step(_book_async), step(cancel_async)


@saga
def bookings(job: Job, steps: tuple = ASYNC_STEPS) -> Steps[None, SoldOut]:
    for request in requests(job):
        yield from with_compensation(steps[0](request), steps[1])


async def by_hand(job: Job, book, cancel, refusal: type[Exception] = Refused) -> bool:
    booked = []
    try:
        for request in requests(job):
            booked.append(await book(request))
    except refusal:
        for booking in reversed(booked):
            await cancel(booking)
        return False
    return True
