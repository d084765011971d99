"""A saga that an operator can find and reopen: its notes are the workflow's memo, and a decision is a signal."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from temporalio import workflow
from temporalio.exceptions import FailureError

from saga_result import DeadlineExceeded, Options, RollbackError, RolledBack, Saga
from saga_result._engine import (
    HEADER,
    RAISED,
    UNSENT,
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
    has_arrived,
    header_for,
    interrupt,
    note_for,
    note_key,
    run_id_after_restart,
    run_id_from,
)
from saga_result.temporal._activities import Activities
from saga_result.temporal._inquiry import Findings, ask
from saga_result.temporal._keeper import Keeper
from saga_result.temporal._notes import LOCAL, LOST_TASKS, STUCK, STUCK_IN_FORMAT_1, UNRECORDED

_FAIL_THE_WORKFLOW = (FailureError, asyncio.CancelledError, RollbackError, RolledBack, DeadlineExceeded)


class _Seen(NamedTuple):
    """Which code ran a workflow task. By default a worker's build id is a digest of its code."""

    build: str | None
    at: int  # The length of the history.

    @staticmethod
    def now() -> "_Seen":
        info = workflow.info()
        version = info.get_current_deployment_version()
        return _Seen(version.build_id if version else None, info.get_current_history_length())


class Reopening(Recovering, Activities):
    _run: Run | None = None
    _ended: Ended | None = None
    _judged: Findings | None = None
    _silent = False  # Under format 1, until it is stuck: any note would be a command that its history lacks.
    _progress = 0  # The calls that have ended, and the milestones.
    _in_flight = 0
    _timer: asyncio.Future[None] | None = None

    async def prepare(self, saga: Saga[object, object], options: Options, *, parks: bool) -> None:
        self._keeper = keeper = Keeper.existing() or Keeper()
        info, old_id = workflow.info(), workflow.uuid4().hex
        self.workflow_id, self._began_at = info.workflow_id, info.get_current_history_length()
        self._searches: dict[
            Run | int, asyncio.Future[bool]
        ] = {}  # For lost tasks: by run, or by where a deploy was seen.
        self._seen = _Seen.now()
        self.format_1 = self._silent = not keeper.begin()
        slot = keeper.sagas
        if not self._silent and (inquiry := keeper.inquiry()) is not None:
            await asyncio.shield(inquiry)
        findings = self._judged = keeper.findings
        run_id = old_id if self.format_1 else run_id_from(keeper.chain["base"], slot)
        header, written = header_for(run_id, saga, options), findings["written"] if findings else {}
        note: Note | None = written.get(note_key(slot))
        if findings is not None:
            header["run_id"] = self._judge(findings, note or note_for(header), begun=False)
        self.begin(slot, header, note, written, parks=parks)
        if findings is not None:
            self._catch_up(findings)
        if self.format_1:
            self._raise_barrier()  # No restart from before here could make the same keys.
        else:
            self.keys = NamedKeys
        # A history without the patch recorded its notes only after a restart, and did so with a timer.
        self._has_timer = self.uses_local_activities and findings is not None and not workflow.patched(LOCAL)

    def _judge(self, findings: Findings, note: Note, *, begun: bool) -> str:
        settled = note["run_id"] in findings["dismissed"] or findings["unsettled"]
        return run_id_after_restart(note, self.workflow_id, begun=begun, progress=self._progress, dismissed=settled)

    def _catch_up(self, findings: Findings) -> None:
        earlier = findings["written"].get(self._key, {}).get("forgotten", [])
        self.note_forgotten(
            each for each in (*earlier, *findings["landed"]) if str(each["key"]).startswith(self.run_id())
        )

    async def admit(self, run: Run) -> None:
        self._run, keeper = run, self._keeper
        if not self._silent and (inquiry := keeper.inquiry()) is not None:
            await self.wait_through(inquiry, partial(interrupt, run))
        if (findings := keeper.findings) is not None and findings is not self._judged:
            self._judge(findings, findings["written"].get(self._key) or self.note, begun=True)
            self._judged = findings
            self._catch_up(findings)
            self._written = {key: note for key, note in findings["written"].items() if key in (HEADER, self._key)}
        self._heed()
        await self._doubt_lost_steps(run)

    async def _doubt_lost_steps(self, run: Run) -> None:
        """The local activities of a lost task run again, unless the saga is being stopped, or its code has changed."""
        if run.abort is not None or self._silent or not self.uses_local_activities:
            return
        before, self._seen = self._seen, _Seen.now()
        now, is_at_rest = self._seen.at, "mark" in self.note
        if self._seen.build != before.build and not is_at_rest and workflow.patched(LOCAL):
            self._searches[now] = asyncio.ensure_future(ask(LOST_TASKS, before.at, now))
        if run not in self._searches and self._is_being_stopped(run) and workflow.patched(LOCAL):
            self._searches[run] = asyncio.ensure_future(ask(LOST_TASKS, self._began_at, now))
        for search in [each for of, each in self._searches.items() if of is run or isinstance(of, int)]:
            with self._under_way():
                await self.wait_through(search, partial(interrupt, run))
            if search.result():
                self.note_forgotten([UNRECORDED])

    def _is_being_stopped(self, run: Run) -> bool:
        """Not by an operator who has seen it halted or stuck, and has vouched for what was in doubt."""
        if (request := self._request()) is not None and request.get("halted"):
            return False
        is_late = self._ended is None and run.deadline is not None and run.deadline <= self.clock()
        return is_late or run.cancellation is not None

    def _heed(self) -> None:
        """Stop if an operator has asked for that."""
        if self._run is not None and self._ended is None and self._request() is not None:
            self.stop(self._run)
            for wait in self.running_waits() if isinstance(self._run.expiry, RolledBack) else ():
                wait.cancel()

    def _request(self, serial: int | None = None) -> Decision | None:
        """The first decision counts. A saga with no mark can only be asked to roll back."""
        ours = (each for each in self._keeper.decisions if (each["run_id"], each["serial"]) == (self._id, serial))
        return next((each for each in ours if serial is not None or each["verb"] == "rollback"), None)

    async def _before_attempts(self, call: Call) -> Reply | None:
        """A local activity runs before its workflow task has ended, and that task may be lost with all that it wrote.

        So the notes are recorded first. Otherwise a step could land in a saga that nobody can find, or an undo with no
        barrier behind it.
        """
        keeper, lane = self._keeper, call.lane
        reply, owed = await super()._before_attempts(call), has_arrived(lane)
        while reply is None and self.is_local(call) and (recording := keeper.recording()) is not None:
            with self._under_way():
                await self.wait_in_line(recording, call)
            if keeper.inquiry() is None and keeper.findings is self._judged:
                break
            reply = await super()._before_attempts(call)  # The workflow has been reset to this point.
        if reply is None and has_arrived(lane) and not owed:
            # A step that an operator has reopened stays in doubt.
            return Reply(RAISED if call.place.key in self._asked else UNSENT, lane.run.cancellation)
        return reply

    async def attempt(self, call: Call) -> Reply:
        request = self._request() if self._ended is None and self.may_withhold(call) else None
        if request is not None and (
            request.get("halted") or (call.step.waits and isinstance(call.lane.run.expiry, RolledBack))
        ):
            return self.withheld(call)
        if self._has_timer:
            self._timer = self._timer or asyncio.ensure_future(workflow.sleep(0.001))
            await self.wait_through(self._timer, call.interrupt)
        try:
            with self._under_way():
                return await super().attempt(call)
        finally:
            self._progress += 1

    @contextmanager
    def _under_way(self) -> Iterator[None]:
        self._in_flight += 1
        self._keeper.listeners.append(self._heed)
        try:
            yield
        finally:
            self._keeper.listeners.remove(self._heed)
            self._in_flight -= 1

    async def next_task(self) -> None:
        await self._keeper.next_task()

    async def recover(self, ended: Ended, go_again: GoAgain) -> Ended:
        async def go_again_and_look(saga: Saga[object, object]) -> Ended:
            after = await go_again(saga)
            await self._doubt_lost_steps(after.run)
            return after

        await self._doubt_lost_steps(ended.run)
        self._ended = ended
        ended = await super().recover(ended, go_again_and_look)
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
                keeper.awaits_decision, self._seen = False, _Seen.now()  # No step ran while it waited.
                return self._request(mark["serial"])
        return None

    def _fails_the_workflow(self, failed: Failed) -> bool:
        error = self.original(failed.error) or failed.error
        expected = isinstance(error, (*_FAIL_THE_WORKFLOW, workflow.ContinueAsNewError))
        return expected or not failed.is_raised or self.has_undone
