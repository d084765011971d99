"""The runner inside a workflow: each attempt is a checkpoint, and a saga's notes are the workflow's attributes."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dbos import DBOS, StepOptions, StepReservation, WorkflowStatus
from dbos import error as errors

from saga_result import RestartRefused
from saga_result._engine import (
    DONE,
    HEADER,
    UNSENT,
    Call,
    Caller,
    Decision,
    Ended,
    Item,
    Mark,
    NamedKeys,
    OnLoop,
    OnThisThread,
    Recovering,
    Reply,
    Rounds,
    Turn,
    aborted,
    can_be_stopped,
    drive,
    errand,
    landed_in,
    notes_in,
    pack,
    record,
)
from saga_result.dbos._database import merge_attributes, status_of, steps_of
from saga_result.dbos._notes import (
    DECISION,
    HEARING,
    OPEN,
    ORIGIN,
    STUCK,
    is_forked_copy,
    may_have_run_before,
    timeline_of,
)
from saga_result.dbos._start import Start, is_ours

POLL = 0.05  # Seconds. A running saga looks for a rollback after each attempt, but no more often than this.
_PARKED_FOR = 365 * 24 * 3600.0  # And then it waits again.


class Checkpoints(Rounds, Recovering):
    def __init__(self, status: WorkflowStatus, position: int, start: Start, blocking: OnThisThread | None) -> None:
        super().__init__()
        self.workflow_id, self.writes_success = status.workflow_id, may_have_run_before(status)
        self.format_1 = position < start.origin["since"]
        if not self.format_1 and position not in start.origin["positional"]:
            self.keys = NamedKeys
        self._on_loop, self._holders, self._blocking = OnLoop(), OnLoop(), blocking
        self._start, self._notes = start, notes_in(start.written)
        self._inherited = [key for key in status.attributes or () if key.startswith(HEADER)] * is_forked_copy(status)
        self._last = 0  # The latest checkpoint that this execution has passed, and...
        self._stored = max((step["function_id"] for step in start.steps if is_ours(step)), default=0)  # ...of all.
        self._request: Decision | None = start.written.get(DECISION)
        self._polled = time.monotonic()
        self._taken_over = self._heard = self._has_called = False

    def close(self) -> None:
        self._on_loop.close()
        self._holders.close()

    # Steps.

    async def call(self, call: Call, attempts: Callable[[], Awaitable[Reply]]) -> Reply:
        if not self._has_called and call.lane.undoing is None:
            self._start.origin["first"] = {"name": call.step.name, "key": call.place.key}  # It goes with the header.
        self._has_called = True
        return await super().call(call, attempts)

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        slots, blocking = [(turn, DBOS.reserve_step()) for turn in turns], self._blocking
        self._last = slots[-1][1].step_id
        if blocking is None:
            replies = await self._at_once(slots)
        elif len(slots) > 1:
            replies = blocking.wait(self._at_once(slots), turns[0].call.interrupt)
        else:
            replies = [turns[0].context.run(_checkpoint, *slots[0], lambda: drive(self.record(turns[0], blocking)))]
        # DBOS says the same when the workflow was cancelled, and when another process is going on with it.
        if any(isinstance(reply.payload, errors.DBOSWorkflowConflictIDError) for reply in replies):
            self._taken_over = (status := await status_of(self.workflow_id)) is None or status.status != "CANCELLED"
        return replies

    async def _at_once(self, slots: list[tuple[Turn, StepReservation]]) -> list[Reply]:
        tasks = [asyncio.create_task(self._one(turn, slot), context=turn.context) for turn, slot in slots]

        def cancelled(cancellation: BaseException) -> None:
            slots[0][0].call.interrupt(cancellation)
            for task in tasks:
                task.cancel()

        for task in tasks:
            await self._on_loop.wait_through(task, cancelled)
        return [task.result() for task in tasks]

    async def _one(self, turn: Turn, slot: StepReservation) -> Reply:
        attempt, loop = partial(self.record, turn, self._on_loop), asyncio.get_running_loop()
        try:
            if self._blocking is None:
                return Reply(DONE, await slot.run_async(_named(turn.call), attempt))
            # Not `run_async`: it needs a thread of DBOS's own, and `def` workflows may be holding them all.
            held = partial(_checkpoint, turn, slot, lambda: asyncio.run_coroutine_threadsafe(attempt(), loop).result())
            _, stored = self._holders.on_thread(held, urgent=True)
            await self._holders.wait_through(stored, turn.call.interrupt)
            return stored.result()
        except BaseException as exception:
            return aborted(turn.call, exception)

    async def record(self, turn: Turn, caller: Caller) -> str:
        """A request to roll back is stored with an answer, so that a replay stops at the same step.

        It is looked for after the attempt. Before it, "not started" could be false of a step that a crash cut short.
        """
        if self._asks_to_stop(halted=True) and self.may_withhold(turn.call):
            return json.dumps({**pack(Reply(UNSENT, None)), "stop": True})
        data = await record(turn.call, turn.wait, caller)
        if time.monotonic() - self._polled > POLL and can_be_stopped(turn.call):
            self._polled, self._request = time.monotonic(), await self._stored_decision()
        return json.dumps({**data, "stop": True} if self._asks_to_stop() else data)

    def _asks_to_stop(self, *, halted: bool = False) -> bool:
        request = self._request
        if request is None or (request["verb"], request["run_id"]) != ("rollback", self._id):
            return False
        # One that answers a mark is still unheard here only if a deploy has mended the bug that left the mark.
        return not halted or request.get("halted", False) or request["serial"] is not None

    def read(self, call: Call, data: dict[str, Any], reply: Reply) -> Reply:
        if data.get("stop"):
            self.stop(call.lane.run)
        return super().read(call, data, self.withheld(call) if reply.verdict is UNSENT else reply)

    def replaying(self) -> bool:
        """Only a saga that has been reopened knows that it is replaying. It must not raise its alert again."""
        note = self._start.note
        return super().replaying() or (note is not None and "mark" in note and 0 < self._stored >= self._last)

    def suspends(self, exception: BaseException) -> bool:
        return self._taken_over or isinstance(exception, errors.DBOSWorkflowSuspendedError | RestartRefused)

    def halts(self, exception: BaseException) -> bool:
        return isinstance(exception, Exception | errors.DBOSBaseException) and not self.suspends(exception)

    async def landed(self) -> list[Item]:
        timeline = timeline_of(await errand(partial(steps_of, self.workflow_id, outputs=True)))
        return landed_in(each for each in timeline if each.key.startswith(self.run_id()))

    # Notes and decisions.

    def milestone(self) -> int:
        return self._last

    def may_write(self) -> bool:
        return self._last >= self._stored

    async def write(self, notes: Mapping[str, Any]) -> None:
        self._notes |= notes_in(notes)
        attributes = {**dict.fromkeys(self._inherited), **notes, ORIGIN: self._start.origin, OPEN: self.header["open"]}
        attributes[STUCK] = "halt" in self.header or any("mark" in note for note in self._notes.values())
        spent = self._request is not None and self._request["serial"] is None and not self.header["open"]
        if self._heard or spent:  # It may hold a value, and a later rewind must not obey it.
            attributes[DECISION], self._heard = None, False
        self._inherited = []
        await errand(partial(merge_attributes, self.workflow_id, attributes))

    async def hear(self, mark: Mark, ended: Ended) -> Decision | None:
        following = next((step for step in self._start.steps if step["function_id"] > self._last), None)
        if self.format_1 and following is not None and following["function_name"] != HEARING:
            await self.save()  # Its workflow went on under format 1, which left no room here for a checkpoint.
            return None
        slot = DBOS.reserve_step()
        mark["at"], self._request = slot.step_id, None
        await self.save()
        while (decision := await errand(partial(self._listen, slot, mark))) is None and mark["parked"]:
            await errand(self._sleep)
            slot = DBOS.reserve_step()
        # An older one that is only being replayed must not clear away its successor.
        self._heard = decision is not None and (
            self._last > self._stored or decision == self._start.written.get(DECISION)
        )
        return decision

    async def _listen(self, slot: StepReservation, mark: Mark) -> Decision | None:
        """An operator reopens a failed workflow by rewinding it to this checkpoint."""

        async def read() -> str:
            decision = await self._stored_decision()
            answers = decision and (decision["run_id"], decision.get("at")) == (self._id, mark["at"])
            return json.dumps(decision if decision and answers and decision["serial"] == mark["serial"] else None)

        name: StepOptions = {"name": HEARING}
        text = await slot.run_async(name, read) if self._blocking is None else slot.run(name, lambda: drive(read()))
        self._last = slot.step_id
        decision: Decision | None = json.loads(text)
        return decision

    async def _sleep(self) -> None:
        await DBOS.recv_async(HEARING, _PARKED_FOR) if self._blocking is None else DBOS.recv(HEARING, _PARKED_FOR)

    async def _stored_decision(self) -> Decision | None:
        status = await status_of(self.workflow_id)
        return (status.attributes or {}).get(DECISION) if status else None


def _checkpoint(turn: Turn, slot: StepReservation, attempt: Callable[[], str]) -> Reply:
    try:
        return Reply(DONE, slot.run(_named(turn.call), attempt))
    except BaseException as exception:
        return aborted(turn.call, exception)


def _named(call: Call) -> StepOptions:
    """With the key in its name, a checkpoint that is replayed to the wrong step is an error and not a wrong value."""
    return {"name": f"{call.step.name} {call.place.key}"}
