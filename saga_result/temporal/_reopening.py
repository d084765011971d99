"""A saga that an operator can find and reopen: its notes are the workflow's memo, and a decision is a signal."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from temporalio import workflow
from temporalio.exceptions import FailureError

from saga_result import DeadlineExceeded, Options, RollbackError, RolledBack, Saga
from saga_result._engine import (
    HEADER,
    Call,
    Decision,
    Ended,
    Failed,
    GoAgain,
    Mark,
    NamedKeys,
    Note,
    Recovering,
    Reply,
    Run,
    can_be_stopped,
    header_for,
    interrupt,
    note_for,
    note_key,
    run_id_after_restart,
    run_id_from,
)
from saga_result.temporal._activities import Activities
from saga_result.temporal._inquiry import Findings
from saga_result.temporal._keeper import Keeper
from saga_result.temporal._notes import STUCK, STUCK_IN_FORMAT_1

_SECOND_TRY_OF_FIRST_TASK = 6  # The length of the history then.
_FAIL_THE_WORKFLOW = (FailureError, asyncio.CancelledError, RollbackError, RolledBack, DeadlineExceeded)


class Reopening(Recovering, Activities):
    _run: Run | None = None
    _ended: Ended | None = None
    _judged: Findings | None = None
    _silent = False  # Under format 1, until it is stuck: any note would be a command that its history lacks.
    _progress = 0  # The calls that have ended, and the milestones.
    _in_flight = 0

    async def prepare(self, saga: Saga[object, object], options: Options, *, parks: bool) -> None:
        self._keeper = keeper = Keeper.existing() or Keeper()
        info, old_id = workflow.info(), workflow.uuid4().hex
        self.workflow_id = info.workflow_id
        self.format_1 = self._silent = not keeper.begin()
        slot = keeper.sagas
        if not self._silent and (inquiry := keeper.inquiry()) is not None:
            await asyncio.shield(inquiry)
        findings = self._judged = keeper.findings
        # Local activities leave no trace if their worker is lost, and that one may have been running format 1.
        untraced = self.uses_local_activities and info.get_current_history_length() == _SECOND_TRY_OF_FIRST_TASK
        old_keys = self.format_1 or (untraced and findings is None)
        run_id = old_id if old_keys else run_id_from(keeper.chain["base"], slot)
        header, written = header_for(run_id, saga, options), findings["written"] if findings else {}
        note: Note | None = written.get(note_key(slot))
        if findings is not None:
            header["run_id"] = self._judge(findings, note or note_for(header), begun=False)
        self.begin(slot, header, note, written, parks=parks)
        if old_keys:
            self._raise_barrier()  # No restart from before here could make the same keys.
        else:
            self.keys = NamedKeys

    def _judge(self, findings: Findings, note: Note, *, begun: bool) -> str:
        settled = note["run_id"] in findings["dismissed"] or findings["unsettled"]
        return run_id_after_restart(note, self.workflow_id, begun=begun, progress=self._progress, dismissed=settled)

    async def admit(self, run: Run) -> None:
        self._run, keeper = run, self._keeper
        if not self._silent and (inquiry := keeper.inquiry()) is not None:
            await self.wait_through(inquiry, partial(interrupt, run))
        if (findings := keeper.findings) is not None and findings is not self._judged:
            self._judge(findings, findings["written"].get(self._key) or self.note, begun=True)
            self._judged = findings
            self._written = {key: note for key, note in findings["written"].items() if key in (HEADER, self._key)}
        self._heed()

    def _heed(self) -> None:
        """Stop if an operator has asked for that."""
        if self._run is not None and self._ended is None and self._request() is not None:
            self.stop(self._run)
            for wait in self.running_waits():
                wait.cancel()

    def _request(self, serial: int | None = None) -> Decision | None:
        """The first decision counts. A saga with no mark can only be asked to roll back."""
        ours = (each for each in self._keeper.decisions if (each["run_id"], each["serial"]) == (self._id, serial))
        return next((each for each in ours if serial is not None or each["verb"] == "rollback"), None)

    async def attempt(self, call: Call) -> Reply:
        request = self._request() if self._ended is None and can_be_stopped(call) else None
        if request is not None and (request.get("halted") or call.step.waits):
            return self.withheld(call)
        self._in_flight += 1
        self._keeper.listeners.append(self._heed)
        try:
            return await super().attempt(call)
        finally:
            self._keeper.listeners.remove(self._heed)
            self._in_flight -= 1
            self._progress += 1

    async def recover(self, ended: Ended, go_again: GoAgain) -> Ended:
        self._ended = ended
        ended = await super().recover(ended, go_again)
        if isinstance(ended.outcome, Failed) and self.has_undone:
            self._keeper.unwound.append(ended.outcome.error)
        return ended

    def is_stuck_by(self, ended: Ended) -> bool:
        return ended.run.abort is not None and isinstance(ended.run.abort.error, workflow.ContinueAsNewError)

    def suspends(self, exception: BaseException) -> bool:
        """An eviction or a failed workflow task: either way, the workflow is replayed and goes on."""
        return not isinstance(exception, workflow.ContinueAsNewError)

    def replaying(self) -> bool:
        return not workflow.in_workflow() or workflow.unsafe.is_replaying() or super().replaying()

    def milestone(self) -> int:
        self._progress += 1
        return self._progress

    def may_write(self) -> bool:
        return not self._silent

    async def write(self, notes: Mapping[str, object]) -> None:
        self._keeper.write(notes)

    async def until(self, ready: Callable[[], bool]) -> bool:
        while not ready():
            if self._in_flight:
                await workflow.wait_condition(lambda: ready() or not self._in_flight)
                continue
            try:  # Old answers take no time, so if any passes, none is coming.
                await workflow.wait_condition(lambda: ready() or self._in_flight > 0, timeout=1)
            except TimeoutError:
                return ready()
        return True

    async def hear(self, mark: Mark, ended: Ended) -> Decision | None:
        self._silent = not workflow.patched(STUCK_IN_FORMAT_1 if self.format_1 else STUCK)
        keeper, run = self._keeper, ended.run
        # A bug in a body fails the workflow task until a deploy mends it. The mended code must find no trace of this.
        is_bug = isinstance(ended.outcome, Failed) and not self._fails_the_workflow(ended.outcome)
        parks = mark["parked"] and not is_bug
        while not self._silent:
            if not is_bug:
                await self.end_task(run)  # An operator resets to the next task, which must hold nothing but the mark.
            await self.admit(run)
            info = workflow.info()
            mark["parked"] = parks or keeper.awaits_decision
            mark["at"] = f"{info.run_id} {info.get_current_history_length()}"
            await self.save()
            if not mark["parked"]:
                break
            try:
                await workflow.wait_condition(lambda: self._request(mark["serial"]) is not None)
            except asyncio.CancelledError:
                await self.confirm_cancel()
                parks = keeper.awaits_decision = False
            else:
                keeper.awaits_decision = False
                return self._request(mark["serial"])
        return None

    def _fails_the_workflow(self, failed: Failed) -> bool:
        error = self.original(failed.error) or failed.error
        expected = isinstance(error, (*_FAIL_THE_WORKFLOW, workflow.ContinueAsNewError))
        return expected or not failed.is_raised or self.has_undone
