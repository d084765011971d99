"""A durable run that can be found and reopened: what it writes down, and what it does with an operator's decision.

Every decision is made here. An engine supplies only how to write a note, how to wait, and how far it has got.
"""

from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from typing import Any

from returns.result import Success

from saga_result._core.attempt import Call
from saga_result._core.cancellation import expire
from saga_result._core.outcomes import CANCELLATION, DEADLINE, Failed
from saga_result._core.report import Ended
from saga_result._core.run import Run
from saga_result._engine.durable import Durable
from saga_result._engine.marks import Ways, is_stuck, mark_of, remains_of, undo_key, ways_on
from saga_result._engine.memory import Diverged, Memory, Rerun, Resumed
from saga_result._engine.notes import HEADER, Decision, Header, Mark, Note, note_for, note_key
from saga_result._errors import RestartRefused, RolledBack
from saga_result._model.saga import AnySaga
from saga_result._model.step import DONE, UNSENT, Reply
from saga_result._model.text import printable
from saga_result._stack.pending import pending, unwind
from saga_result._stack.stack import undos, without
from saga_result._stack.undo import Undo
from saga_result._wire.given import value_for

GoAgain = Callable[[AnySaga], Awaitable[Ended]]


class Recovering(Durable):
    workflow_id: str
    writes_success = True  # Whether the end of a saga that succeeds is written down.

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.has_undone = self.was_stuck = False
        self._memory = Memory()
        self._recall: Rerun | Resumed | None = None
        self._stuck: Ended | None = None  # How it was left, in case a later run of the workflow unwinds it.
        self._unwinding = self._told_to_stop = False
        self._written: dict[str, object] = {}

    # What an engine supplies.

    async def write(self, notes: Mapping[str, object]) -> None:
        """Store these beside the workflow, in the place of any of the same names."""
        raise NotImplementedError

    async def hear(self, mark: Mark, ended: Ended) -> Decision | None:
        """Fill in `mark["at"]`, `save`, and give the decision that answers the mark. None lets the workflow go on."""
        raise NotImplementedError

    async def until(self, ready: Callable[[], bool]) -> bool:
        """Let other lanes run until `ready()`. Give False if none of them can make it true."""
        raise NotImplementedError

    def milestone(self) -> int:
        """A measure of progress, which a restart from before this moment will not reach."""
        raise NotImplementedError

    async def admit(self, run: Run) -> None:
        """The saga is about to act or to end. Raise `RestartRefused` if it has been restarted and must not."""

    def halts(self, exception: BaseException) -> bool:
        """Whether an abort leaves the workflow with no way to go on by itself."""
        return False

    def is_stuck_by(self, ended: Ended) -> bool:
        """Whether the run's abort is the saga's own doing, and is to be marked like an exception."""
        return False

    # What it is given.

    def begin(
        self, slot: int, header: Header, note: Note | None, written: Mapping[str, object], *, parks: bool
    ) -> None:
        """`note` is the one from an earlier execution, and `written` is all that the engine has now."""
        self._id, self._key, self.header = header["run_id"], note_key(slot), header
        self.parks = parks
        self.note = note_for(header)
        self._written = {key: written[key] for key in (HEADER, self._key) if key in written}
        self._has_note = note is not None
        if note is not None and note["run_id"] == self._id and "barrier" in note:
            self.note["barrier"] = note["barrier"]

    async def save(self) -> None:
        """Write whatever has changed."""
        self._has_note |= self.note.keys() > {"run_id", "name", "label"}
        notes = {HEADER: self.header, **({self._key: self.note} if self._has_note else {})}
        changed = {key: deepcopy(note) for key, note in notes.items() if note != self._written.get(key)}
        if changed and self.may_write():
            await self.write(changed)
            self._written.update(changed)

    def may_write(self) -> bool:
        """False while a replay goes over ground that the stored notes have left behind."""
        return True

    def stop(self, run: Run) -> None:
        """An operator has asked for this saga to be rolled back. It stops as it would at a deadline."""
        if not self._told_to_stop or not isinstance(run.expiry, RolledBack):
            self._told_to_stop = True
            expire(run, 0, RolledBack("an operator has rolled the saga back"))

    def withheld(self, call: Call) -> Reply:
        """The operator has vouched that this step, which was in flight when the workflow was halted, did not land."""
        self.stop(call.lane.run)
        call.attempt = 1
        return Reply(UNSENT, call.lane.run.expiry)

    # The runner's side.

    def replaying(self) -> bool:
        return self._recall is not None and self._recall.is_recalling

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        where = f"; workflow {printable(self.workflow_id)}"
        for title, name in (("keys in doubt", "saga_in_doubt"), ("keys not undone", "saga_not_undone")):
            if isinstance(keys := fields.get(name), list) and keys:
                where += f"; {title}: {', '.join(keys[:10])}{', ...' * (len(keys) > 10)}"
        super().log(level, message + where, {**fields, "saga_workflow_id": self.workflow_id})

    async def call(self, call: Call, attempts: Callable[[], Awaitable[Reply]]) -> Reply:
        reply = await self._recall.recall(call) if self._recall else None
        if self._told_to_stop and isinstance(self._recall, Rerun) and not self.replaying():
            self.stop(call.lane.run)  # The reopened steps are answered, and then it goes on the way it was going.
        if reply is None:
            undoing = call.lane.undoing
            if undoing is not None and not self._unwinding:
                self._raise_barrier()
            self._unwinding = undoing is not None
            self.has_undone |= self._unwinding
            await self.admit(call.lane.run)
            await self.save()
            if undoing is not None and (owner := self._other_owner(undoing.undo)):
                await owner._note_undoing(self)
            reply = await attempts()
        self._memory.remember(call, reply)
        return reply

    async def recover(self, ended: Ended, go_again: GoAgain) -> Ended:
        if ended.run.abort is not None and not self.is_stuck_by(ended):
            return await self._aborted(ended, ended.run.abort.error)
        await self.admit(ended.run)
        serial, remark, diverged = 0, None, False
        while is_stuck(ended):
            await self._settle_others(ended)
            ways = ways_on(ended, self._memory, diverged=diverged)
            decision = await self._ask(ended, ways, serial, remark)
            if decision is None:
                return ended
            self._raise_barrier()
            del self.note["mark"]
            if decision["verb"] == "dismiss":
                return await self._close(ended)
            serial, remark, self.header["open"] = serial + 1, None, True
            try:
                after = await self._carry_out(decision, ended, ways, go_again)
            except Diverged:
                diverged, remark = True, f"{decision['verb']} ran nothing, because the saga did not repeat itself"
            except _Unfit as unfit:
                remark = f"resolve ran nothing, because {unfit}"
            else:
                ended = after
                if after.run.abort is not None and not self.is_stuck_by(after):
                    return await self._aborted(after, after.run.abort.error)
        await self._settle_others(ended)
        if ended.unwound_for is not None and not ended.run.committed:
            self.note["wholly_undone"] = True
        return await self._close(ended)

    async def _ask(self, ended: Ended, ways: Ways, serial: int, remark: str | None) -> Decision | None:
        mark = mark_of(ended, remains_of(ended, self._memory, self.now()), ways, serial)
        mark["remark"], mark["parked"] = remark, self.parks and not isinstance(ended.outcome, Success)
        if ways.why_not is not None and not isinstance(ended.outcome, Success):
            self._raise_barrier()
        self.note["mark"], self.header["open"], self._stuck = mark, False, ended
        self.was_stuck = True
        while (decision := await self.hear(mark, ended)) is not None and decision["verb"] in mark["closed"]:
            mark["serial"] += 1  # It did not come through an `Operator`, which would have refused it.
        return decision

    async def _carry_out(self, decision: Decision, ended: Ended, ways: Ways, go_again: GoAgain) -> Ended:
        verb, key = decision["verb"], decision.get("key")
        left = ended.end.pending
        if verb == "rollback":
            goal = ended.unwound_for or Failed(DEADLINE, RolledBack("an operator has rolled the saga back"))
            return await self._unwind(ended._replace(unwound_for=goal, doubts={}), {}, go_again)
        resolved: dict[str, Reply] = {}
        reopened = ways.reopened if ways.why_not is None else []
        if verb == "resolve":
            reopened = [each for each in reopened if each.key == key]
            try:
                for each in reopened:
                    value = value_for(each.call.step, decision.get("value")) if each.is_read else None
                    resolved[each.call.place.first_key] = Reply(DONE, value)
            except TypeError as error:
                raise _Unfit(error) from None
            if not reopened and not left:
                return ended._replace(doubts={each: place for each, place in ended.doubts.items() if each != key})
        if not ways.unwinding:
            return await self._rerun(ended, [each.call.place.first_key for each in reopened], resolved, go_again)
        by_hand = {undo for undo in undos(left._stack) if undo_key(undo) == key}
        end = ended.end._replace(pending=pending(without(left._stack, by_hand), left._cause))
        doubts = {each: place for each, place in ended.doubts.items() if place.keys.home is None}
        return await self._unwind(ended._replace(end=end, doubts=doubts), resolved, go_again)

    async def _unwind(self, ended: Ended, resolved: Mapping[str, Reply], go_again: GoAgain) -> Ended:
        """Run the pending undos. If they all succeed, the run ends in the failure that they were for."""
        goal, old = ended.unwound_for, self._memory
        assert goal is not None
        self._recall, self._memory = Resumed(old, resolved), Memory()
        self._memory.answers = {key: each for key, each in old.answers.items() if each.reply.verdict is DONE}
        after = await go_again(unwind(ended.end.pending))
        after.run.committed |= ended.run.committed
        after = after._replace(unwound_for=goal, doubts={**ended.doubts, **after.doubts})
        if isinstance(after.outcome, Failed):
            return after
        in_doubt = tuple(place.name for place in after.doubts.values())
        end = after.end._replace(outcome="rolled back", error=goal.error, raised=goal.is_raised, in_doubt=in_doubt)
        return after._replace(outcome=goal, end=end)

    async def _rerun(self, ended: Ended, keys: list[str], resolved: Mapping[str, Reply], go_again: GoAgain) -> Ended:
        old = self._memory
        self._told_to_stop |= ended.unwound_for is not None and ended.unwound_for.kind in (CANCELLATION, DEADLINE)
        self._recall, self._memory = Rerun(old, set(keys), resolved, self.until), Memory()
        after = await go_again(ended.run.saga)
        error = after.run.abort and after.run.abort.error
        diverged, self._recall = isinstance(error, Diverged) or (error is None and self.replaying()), None
        if diverged:
            self._memory = old
            raise Diverged
        return after

    async def _aborted(self, ended: Ended, error: BaseException) -> Ended:
        if self.halts(error) and not isinstance(error, RestartRefused):
            self.header["halt"] = remains_of(ended, self._memory, self.now())
            await self.write({HEADER: self.header})
        return ended

    async def _close(self, ended: Ended) -> Ended:
        self.header["open"], self._stuck = False, None
        if self.writes_success or self._has_note or isinstance(ended.outcome, Failed):
            await self.save()
        return ended

    def _raise_barrier(self) -> None:
        self.note["barrier"] = max(self.milestone(), self.note.get("barrier", 0))

    # A workflow may catch a saga's exception, and run its pending undos as a saga of their own.

    def _other_owner(self, undo: Undo) -> "Recovering | None":
        owner = undo.keys.run
        return owner if isinstance(owner, Recovering) and owner is not self and owner._stuck is not None else None

    async def _note_undoing(self, other: "Recovering") -> None:
        if not self._unwinding and other.may_write():
            self._unwinding = True
            self._raise_barrier()
            await self._write_note()

    async def _settle_others(self, ended: Ended) -> None:
        taken = {*ended.run.books.undone, *undos(ended.end.pending._stack)}
        for owner in dict.fromkeys(filter(None, map(self._other_owner, taken))):
            await owner._hand_over(taken, self, wholly=not is_stuck(ended))

    async def _hand_over(self, taken: set[Undo], other: "Recovering", *, wholly: bool) -> None:
        """These undos have run, or are now another run's to answer for."""
        assert self._stuck is not None
        left = self._stuck.end.pending
        left = pending(without(left._stack, taken), left._cause)
        self._stuck = stuck = self._stuck._replace(end=self._stuck.end._replace(pending=left))
        if left:
            self.note["mark"]["standing"] = remains_of(stuck, self._memory, 0)["standing"]
        else:
            del self.note["mark"]
            self._stuck, self.note["wholly_undone"] = None, wholly and not stuck.run.committed
        if other.may_write():
            await self._write_note()

    async def _write_note(self) -> None:
        await self.write({self._key: deepcopy(self.note)})


class _Unfit(Exception):
    """The operator's value does not fit the step."""
