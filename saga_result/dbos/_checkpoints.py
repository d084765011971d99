"""The runner inside a workflow: each attempt is a checkpoint, and a saga's notes are the workflow's attributes."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, NamedTuple

from dbos import DBOS, StepReservation
from dbos import error as errors

from saga_result import RestartRefused
from saga_result._engine import (
    ABORTED,
    DONE,
    HEADER,
    UNSENT,
    Call,
    Caller,
    Decision,
    Ended,
    Failed,
    GoAgain,
    Header,
    Item,
    Mark,
    NamedKeys,
    Outcome,
    Recovering,
    Reply,
    Rounds,
    Run,
    Turn,
    aborted,
    can_be_stopped,
    errand,
    landed_in,
    notes_in,
    pack,
    printable,
    record,
    undoes_main_lane,
)
from saga_result.dbos._ahead import Ahead
from saga_result.dbos._database import can_store_exceptions, is_shutdown, merge_attributes, status_of, steps_of
from saga_result.dbos._notes import (
    DECISION,
    FLIGHT,
    HEARING,
    OPEN,
    ORIGIN,
    STUCK,
    WAITED,
    WAITING,
    AttemptFailed,
    is_forked_copy,
    timeline_of,
)
from saga_result.dbos._slots import Slots
from saga_result.dbos._start import Start
from saga_result.dbos._waits import FOR_EVER, is_recv, is_wait, pass_over, wait
from saga_result.dbos._watch import Stopped, watched

POLL = 0.05  # Seconds. A running saga looks for a rollback after each attempt, but no more often than this.


class Checkpoints(Rounds, Recovering):
    def __init__(self, start: Start, header: Header, slots: Slots, *, parks: bool) -> None:
        super().__init__()
        self._past, self._origin, self._slots = (past := start.past), start.origin, slots
        self.workflow_id, self.writes_success = past.status.workflow_id, past.may_have_run
        self.format_1 = past.position < start.origin["since"]
        if not self.format_1 and past.position not in start.origin["positional"]:
            self.keys = NamedKeys
        self.begin(past.position, header, past.note, past.written, parks=parks)
        self.note_forgotten(start.forgotten)
        self._ahead, self._notes = Ahead(f"{past.status.name} {header['name']}", start), notes_in(past.written)
        self._copied = [key for key in past.status.attributes or () if key.startswith(HEADER)]
        self._copied *= is_forked_copy(past.status)
        self._last = 0  # The latest checkpoint that this execution has passed, and...
        self._stored = past.progress  # ...of all.
        self._filled = {step["function_id"] for step in past.steps}
        self._request: Decision | None = past.written.get(DECISION)
        self._polled = time.monotonic()
        self._taken_over = self._heard = False

    # Steps.

    async def call(self, call: Call, attempts: Callable[[], Awaitable[Reply]]) -> Reply:
        self._ahead.begin(call)
        if undoes_main_lane(call):
            self._ahead.doubt(self._last, caught_up=self.may_write())
        reply = await super().call(call, attempts)
        if call.lane.run.abort is None and reply.verdict is not ABORTED:
            self._ahead.end(call, reply)
        return reply

    async def flush(self, run: Run, outcome: Outcome) -> None:
        if not isinstance(outcome, Failed):
            self._refuse_to_go_forward()
        self._ahead.finish(run)
        self._ahead.doubt(self._last, caught_up=self.may_write())
        self.writes_success |= self._ahead.changed

    def _refuse_to_go_forward(self) -> None:
        if self._ahead.owed and not self._asks_to_stop(self._request, halted=True):
            raise RuntimeError(
                f"the saga {self.header['name']!r} was cut short in an undo, and its code now goes forward instead, so "
                "no step ran: bring back the old code and retry it, or roll it back"
            )

    def unanswered(self) -> list[Item]:
        return self._ahead.in_doubt()

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        """The waits of a round come after its steps, one by one. They all count from its start."""
        began, replies = time.time(), {}
        if slots := [(turn, DBOS.reserve_step()) for turn in turns if not is_wait(turn.call)]:
            is_new = any(slot.step_id not in self._filled for _, slot in slots)
            if is_new and not any(turn.call.lane.undoing for turn in turns):
                self._refuse_to_go_forward()
            if is_new and self._ahead.changed:
                await merge_attributes(self.workflow_id, self._attributes({}))
            self._last = slots[-1][1].step_id
            made = await self._slots.attempt(slots, self.record)
            replies = {turn.call: reply for (turn, _), reply in zip(slots, made, strict=True)}
        for turn in (turn for turn in turns if is_wait(turn.call)):
            try:
                abort = turn.call.lane.run.abort
                replies[turn.call] = Reply(ABORTED, abort.error) if abort else await self._wait(turn, began)
            except BaseException as exception:
                replies[turn.call] = aborted(turn.call, exception)
        # DBOS says the same when the workflow was cancelled, and when another process is going on with it.
        if any(isinstance(reply.payload, errors.DBOSWorkflowConflictIDError) for reply in replies.values()):
            self._taken_over = (status := await status_of(self.workflow_id)) is None or status.status != "CANCELLED"
        return [replies[turn.call] for turn in turns]

    async def record(self, turn: Turn, caller: Caller) -> str:
        """A request to roll back is stored with an answer, so that a replay stops at the same step.

        It is looked for after the attempt. Before it, "not started" could be false of a step that a crash cut short.
        """
        call = turn.call
        if self._asks_to_stop(self._request, halted=not is_wait(call)) and self.may_withhold(call):
            return json.dumps({**pack(Reply(UNSENT, None)), "stop": True})
        data = await record(call, turn.wait, caller)
        if isinstance(caller, _Waited):
            data["time"][0] = caller.began
        if time.monotonic() - self._polled > POLL and can_be_stopped(call):
            with suppress(Exception):  # DBOS would store it in the place of the step's answer.
                self._polled, self._request = time.monotonic(), await self._stored_decision()
        text = json.dumps({**data, "stop": True} if self._asks_to_stop(self._request) else data)
        if data["verdict"] not in ("done", "unsent") and can_store_exceptions():
            raise AttemptFailed(text)
        return text

    async def _wait(self, turn: Turn, now: float) -> Reply:
        """One checkpoint keeps when the wait began, and another how it ended."""
        call = turn.call

        async def start() -> str:
            return json.dumps(round(now, 3))

        def stops(decision: Decision | None) -> bool:
            return stoppable and self._asks_to_stop(decision)

        stoppable, slot = self.may_withhold(call), DBOS.reserve_step()
        began, reply = json.loads(await self._slots.fill(slot, f"{WAITING} {call.place.key}", start)), Reply(DONE, None)
        if slot.step_id < self._stored or stops(self._request):
            pass_over(call)
        else:
            self._warn_of_dropped_messages(call)
            deadline = (self.time_of_clock() or began) + (call.timeout or inf)
            try:
                reply = await watched(partial(wait, call, began, deadline), self._past.status, stops)
            except Stopped as stopped:
                self._request = stopped.args[0]
        slot = DBOS.reserve_step()
        self._last, end = slot.step_id, partial(self.record, turn, _Waited(began, reply))
        return Reply(DONE, await self._slots.fill(slot, f"{WAITED} {call.place.key}", end))

    def _warn_of_dropped_messages(self, call: Call) -> None:
        was_rewound = (self.was_stuck and not self.parks) or "halt" in self._past.written.get(HEADER, {})
        if was_rewound and is_recv(call):
            dropped = "DBOS drops unread messages when a workflow is reopened: if one was sent before, send it again"
            call.warn(f"is waiting for a message on {printable(call.args[0])}. {dropped}")

    def _asks_to_stop(self, request: Decision | None, *, halted: bool = False) -> bool:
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
        note = self._past.note
        return super().replaying() or (note is not None and "mark" in note and 0 < self._stored >= self._last)

    # When DBOS lets go.

    def suspends(self, exception: BaseException) -> bool:
        let_go = errors.DBOSWorkflowSuspendedError | RestartRefused | asyncio.CancelledError
        return self._taken_over or isinstance(exception, let_go) or is_shutdown(exception)

    def halts(self, exception: BaseException) -> bool:
        """A cancelled task leaves its workflow to be resumed, or to end. It is listed only if that ends."""
        if isinstance(exception, asyncio.CancelledError):
            return not self._taken_over
        return isinstance(exception, Exception | errors.DBOSBaseException) and not self.suspends(exception)

    async def recover(self, ended: Ended, go_again: GoAgain) -> Ended:
        ended = await super().recover(ended, go_again)
        if isinstance(ended.end.error, asyncio.CancelledError) and (ended.end.pending or ended.doubts):
            news = (
                f"saga {printable(self.header['name'])} (run {self._id}): its task was cancelled, as by a shutdown. "
                "Reverse nothing by hand: DBOS will resume it, or else `saga-result list` has it"
            )
            self.log(logging.WARNING, news, {"saga": self.header["name"], "saga_run_id": self._id})
        return ended

    async def landed(self) -> list[Item]:
        timeline = timeline_of(await errand(partial(steps_of, self.workflow_id, outputs=True)))
        return landed_in(each for each in timeline if each.key.startswith(self.run_id()))

    # Notes and decisions.

    def milestone(self) -> int:
        return self._last

    def may_write(self) -> bool:
        return self._last >= self._stored

    async def write(self, notes: Mapping[str, Any]) -> None:
        await errand(partial(merge_attributes, self.workflow_id, self._attributes(notes)))

    def _attributes(self, notes: Mapping[str, Any]) -> dict[str, object]:
        """The notes, with all that goes with any write."""
        self._notes |= notes_in(notes)
        attributes = {**dict.fromkeys(self._copied), **notes, ORIGIN: self._origin, OPEN: self.header["open"]}
        attributes[STUCK] = "halt" in self.header or any("mark" in note for note in self._notes.values())
        # Once it has been halted, or has left its undos to a later saga, another may have written the flight since.
        if "halt" not in self.header and (HEADER in notes or self.header["open"]):
            attributes[FLIGHT] = self._ahead.flight(max(self._past.position, self._last, self._stored))
        spent = self._request is not None and self._request["serial"] is None and not self.header["open"]
        if self._heard or spent:  # It may hold a value, and a later rewind must not obey it.
            attributes[DECISION], self._heard = None, False
        self._copied = []
        return attributes

    async def hear(self, mark: Mark, ended: Ended) -> Decision | None:
        following = next((step for step in self._past.steps if step["function_id"] > self._last), None)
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
            self._last > self._stored or decision == self._past.written.get(DECISION)
        )
        return decision

    async def _listen(self, slot: StepReservation, mark: Mark) -> Decision | None:
        """An operator reopens a failed workflow by rewinding it to this checkpoint."""

        async def read() -> str:
            decision = await self._stored_decision()
            answers = decision and (decision["run_id"], decision.get("at")) == (self._id, mark["at"])
            return json.dumps(decision if decision and answers and decision["serial"] == mark["serial"] else None)

        decision: Decision | None = json.loads(await self._slots.fill(slot, HEARING, read))
        self._last = slot.step_id
        return decision

    async def _sleep(self) -> None:
        try:
            await watched(partial(DBOS.recv_async, HEARING, FOR_EVER), self._past.status)
        except errors.DBOSWorkflowConflictIDError:
            self._taken_over = True
            raise

    async def _stored_decision(self) -> Decision | None:
        status = await status_of(self.workflow_id)
        return (status.attributes or {}).get(DECISION) if status else None


class _Waited(NamedTuple):
    """A `Caller` for a wait that is over."""

    began: float
    reply: Reply

    async def attempt(self, call: object) -> Reply:
        return self.reply

    async def sleep(self, seconds: float) -> None:
        """A wait is not retried."""
