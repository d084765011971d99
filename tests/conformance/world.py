"""Steps that do as they are told and write down what they did, for a suite that runs on every runner."""

import asyncio
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from returns.result import Failure, Result, Success, safe

from saga_result import Graph, Retry, plain_step, run, step, step_info, with_compensation


@dataclass(frozen=True)
class No:
    why: str


@dataclass(frozen=True)
class Nope:
    why: str


@dataclass(frozen=True)
class Never(No):
    pass


class Flaky(ConnectionError):
    def __init__(self, service, *, status):
        super().__init__(f"{service} answered {status}")
        self.service, self.status = service, status


class Overdrawn(Exception):
    def __init__(self, short_by):
        super().__init__(f"short by {short_by}")
        self.short_by = short_by


@dataclass(frozen=True)
class Row:
    """A value that can be awaited, as an ORM's rows may be."""

    id: int

    def __await__(self):
        return asyncio.sleep(0, "awaited").__await__()


class Colour(Enum):
    RED = "red"


class Parcel(BaseModel):
    id: UUID
    weight: Decimal
    colour: Colour
    sent: datetime


Thing = No | Nope | Parcel | Colour | Decimal | datetime | UUID | list[No | Nope] | dict[int, Parcel] | tuple[int, str]


class World:
    def reset(self):
        self.effects = []
        self.calls = defaultdict(list)
        self.raised = []
        self.gates = defaultdict(threading.Event)
        self.gates["never"]
        self.cancel = None
        self.pair = threading.Barrier(2)
        self.running = self.most_running = 0

    def keys(self, name):
        return [info.key for info in self.calls[name]]


SLOW = 0.7  # The seconds that a slow step takes.

world = World()
world.reset()
_lock = threading.Lock()


def gate(name):
    with _lock:
        return world.gates[name]


def _act(name, script):
    """Follow the next word of the script, or the last one once it has run out."""
    with _lock:
        world.calls[name].append(step_info())
        word = script[min(len(world.calls[name]), len(script)) - 1] if script else "ok"
    if word == "refuse":
        return Failure(No(name))
    if word in ("ok", "lose"):
        world.effects.append(name)
    gate(name).set()
    if word == "ok":
        return Success(name)
    world.raised.append(KeyError(name) if word == "bug" else Flaky(name, status=410 if word == "gone" else 503))
    raise world.raised[-1]


@step
def do(name: str, *script: str, after: str | None = None) -> Result[str, No]:
    assert after is None or gate(after).wait(30), f"{name} never overlapped with {after}"
    return _act(name, script)


@step
async def do_async(name: str, *script: str) -> Result[str, No]:
    await asyncio.sleep(0)
    return _act(name, script)


@step(retry=Retry(on=ConnectionError, attempts=3, initial=0))
def retried(name: str, *script: str) -> Result[str, No]:
    return _act(name, script)


@step(retry=Retry(when=lambda error: error.status == 503, attempts=3, initial=0))
def retried_if_busy(name: str, *script: str) -> Result[str, No]:
    return _act(name, script)


@step
def undo(name: str, *script: str, after: str | None = None) -> Result[str, No]:
    assert after is None or gate(after).wait(30), f"undo {name} never overlapped with {after}"
    return _act(f"undo {name}", script)


@step
def undo_in_pairs(name: str) -> Result[str, No]:
    with _lock:
        world.running += 1
        world.most_running = max(world.most_running, world.running)
    world.pair.wait(30)
    time.sleep(0.05)  # Time for a third to start, if it wrongly may.
    with _lock:
        world.running -= 1
    return _act(f"undo {name}", ())


@step
async def slowly(name: str, *script: str) -> Result[str, No]:
    await asyncio.sleep(SLOW)
    return _act(name, script)


@step(timeout=20)
async def slowly_within_its_timeout(name: str) -> Result[str, No]:
    await asyncio.sleep(SLOW)
    return _act(name, ())


@step
async def hang(name: str) -> None:
    await asyncio.sleep(30)


@step
async def linger(name: str) -> None:
    await asyncio.sleep(SLOW)
    world.effects.append(name)


@step
async def await_cancelled() -> None:
    (task := asyncio.create_task(asyncio.sleep(30))).cancel()
    await task


@step
def bulk(size: int, ballast: str = "") -> Result[str, No]:
    world.effects.append(size)
    return Success("x" * size)


@step(timeout=0.3)
async def too_slow() -> None:
    world.calls["too_slow"].append(step_info())
    await asyncio.sleep(30)


@step
async def cancelled_here() -> None:
    never = gate("never")
    world.cancel()
    while not never.is_set():
        await asyncio.sleep(0.01)


@step
async def cancel_and_finish(name: str) -> None:
    for _ in range(2):
        world.cancel()
        await asyncio.sleep(0.3)
        if world.cancels_once:
            break
    world.effects.append(name)


@step
def cancel_and_land(name: str, after: str | None = None) -> Result[str, No]:
    assert after is None or gate(after).wait(30), f"{name} never overlapped with {after}"
    world.cancel()
    gate("never").wait(0.5)
    return _act(name, ())


@step
async def cancel_and_act(name: str, *script: str, after: str | None = None) -> Result[str, No]:
    assert after is None or await asyncio.to_thread(gate(after).wait, 30), f"{name} never overlapped with {after}"
    if isinstance(sending := world.cancel(), Future):
        await asyncio.wrap_future(sending)
    await asyncio.sleep(0.5)  # Time to be interrupted, if it wrongly is.
    return _act(name, script)


@step
def give(thing: Thing) -> Result[Thing, Thing]:
    world.effects.append(thing)
    return Success(thing)


@step
async def refuse_with(thing: Thing) -> Result[None, Thing]:
    return Failure(thing)


@plain_step(fails=Overdrawn)
def overdraw(amount: Decimal) -> int:
    raise Overdrawn(amount)


@step
def misused() -> Any:
    world.effects.append("misused")
    return False


@plain_step
def plain_but_refuses(name: str) -> Any:
    return Failure(No(name))


@plain_step
async def fetch_row() -> Row:
    return Row(7)


@step
def safe_in_disguise(name: str) -> Result[str, Exception]:
    return safe(_act)(name, ["lose"]).map(str)


@step
def refuse_with_an_exception(name: str) -> Result[str, Exception]:
    return Failure(ValueError(name))


@step
def nested_run() -> None:
    run(in_turn(undoable("b"), undoable("c", undo_script=("refuse", "ok")), do("end", "refuse")))


@step
def take(thing: Any) -> None:
    world.effects.append("take")


@plain_step
def make_a_lock() -> Any:
    return threading.Lock()


@plain_step(timeout=0.2)
def overrun(seconds: float) -> str:
    gate("never").wait(seconds)
    gate("overrun").set()
    return "late"


@step(timeout=30)
async def meet(others: int) -> None:
    world.running += 1
    while world.running < others:
        await asyncio.sleep(0.05)


@plain_step
def watch_for(name: str, seconds: float) -> bool:
    return gate(name).wait(seconds)


def undoable(name, *script, undo_script=(), undo_after=None, **options):
    return with_compensation(do(name, *script, **options), lambda value: undo(value, *undo_script, after=undo_after))


def in_turn(first, *rest):
    for each in rest:
        Graph().add("used", each)  # Some are never reached, and one that has been handed over gives no warning.
        first = first.bind(lambda _, each=each: each)
    return first


STEPS = [
    do,
    do_async,
    retried,
    undo,
    too_slow,
    linger,
    bulk,
    cancelled_here,
    cancel_and_finish,
    cancel_and_land,
    give,
    refuse_with,
    overdraw,
    misused,
    retried_if_busy,
    undo_in_pairs,
    slowly,
    slowly_within_its_timeout,
    hang,
    cancel_and_act,
    plain_but_refuses,
    fetch_row,
    safe_in_disguise,
    refuse_with_an_exception,
    nested_run,
    take,
    make_a_lock,
    overrun,
    watch_for,
]
