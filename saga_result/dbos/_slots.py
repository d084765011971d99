"""Filling reserved checkpoints, from a `def` workflow or an `async def` one."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from dbos import StepOptions, StepReservation

from saga_result._engine import DONE, Caller, OnLoop, OnThisThread, Reply, Turn, aborted, drive
from saga_result.dbos._notes import AttemptFailed

Record = Callable[[Turn, Caller], Coroutine[Any, Any, str]]  # It may raise its text in an `AttemptFailed`.


class Slots:
    """Close it when the run ends. `blocking` is None in an `async def` workflow."""

    def __init__(self, blocking: OnThisThread | None) -> None:
        self._blocking, self._on_loop, self._holders = blocking, OnLoop(), OnLoop()

    def close(self) -> None:
        self._on_loop.close()
        self._holders.close()

    async def fill(self, slot: StepReservation, name: str, make: Callable[[], Coroutine[Any, Any, str]]) -> str:
        """Give the text that is stored there, or else make and store it. In a `def` workflow, `make` must not wait."""
        if self._blocking is not None:
            return _fill(slot, name, lambda: drive(make()))
        try:
            return await slot.run_async(StepOptions(name=name), make)
        except AttemptFailed as failed:
            return str(failed.args[0])

    async def attempt(self, slots: Sequence[tuple[Turn, StepReservation]], record: Record) -> list[Reply]:
        """Make the attempts of one round, all at once."""
        blocking, (turn, slot) = self._blocking, slots[0]
        if blocking is None:
            return await self._at_once(slots, record)
        if len(slots) > 1:
            return blocking.wait(self._at_once(slots, record), turn.call.interrupt)
        return [turn.context.run(_attempt, turn, slot, lambda: drive(record(turn, blocking)))]

    async def _at_once(self, slots: Sequence[tuple[Turn, StepReservation]], record: Record) -> list[Reply]:
        tasks = [asyncio.create_task(self._one(turn, slot, record), context=turn.context) for turn, slot in slots]

        def cancelled(cancellation: BaseException) -> None:
            slots[0][0].call.interrupt(cancellation)
            for task in tasks:
                task.cancel()

        for task in tasks:
            await self._on_loop.wait_through(task, cancelled)
        return [task.result() for task in tasks]

    async def _one(self, turn: Turn, slot: StepReservation, record: Record) -> Reply:
        make, loop = partial(record, turn, self._on_loop), asyncio.get_running_loop()
        try:
            if self._blocking is None:
                return Reply(DONE, await self.fill(slot, _name_of(turn), make))
            # Not `run_async`: it needs a thread of DBOS's own, and `def` workflows may be holding them all.
            held = partial(_attempt, turn, slot, lambda: asyncio.run_coroutine_threadsafe(make(), loop).result())
            _, stored = self._holders.on_thread(held, urgent=True)
            await self._holders.wait_through(stored, turn.call.interrupt)
            return stored.result()
        except BaseException as exception:
            return aborted(turn.call, exception)


def _fill(slot: StepReservation, name: str, make: Callable[[], str]) -> str:
    try:
        return slot.run(StepOptions(name=name), make)
    except AttemptFailed as failed:
        return str(failed.args[0])


def _attempt(turn: Turn, slot: StepReservation, make: Callable[[], str]) -> Reply:
    try:
        return Reply(DONE, _fill(slot, _name_of(turn), make))
    except BaseException as exception:
        return aborted(turn.call, exception)


def _name_of(turn: Turn) -> str:
    """With the key in its name, a checkpoint that is replayed to the wrong step is an error and not a wrong value."""
    return f"{turn.call.step.name} {turn.call.place.key}"
