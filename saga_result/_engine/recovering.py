"""A durable run that can be found and reopened: what it writes down, and what it does with an operator's decision.

Every decision is made here. An engine supplies only how to write a note, how to wait, and how far it has got.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

from returns.result import Success

from saga_result._core.attempt import Call
from saga_result._core.cancellation import expire
from saga_result._core.outcomes import CANCELLATION, DEADLINE, Failed
from saga_result._core.report import Ended
from saga_result._core.run import Run
from saga_result._engine.durable import Durable, can_be_stopped
from saga_result._engine.marks import MOST_ITEMS, Ways, is_stuck, mark_of, remains_of, undo_key, ways_on
from saga_result._engine.memory import Diverged, Memory, Rerun, Resumed
from saga_result._engine.notes import HEADER, Decision, Header, Item, Mark, Note, note_for, note_key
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
        self._asked: set[str] = set()  # Keys. The empty one stands for steps that are not known.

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

    async def landed(self) -> list[Item]:
        """The saga's steps that the engine has a record of, and a restart could drop. Asked when an abort `halts`."""
        return []

    def unanswered(self) -> list[Item]:
        """Steps that an earlier execution may have started, that have no record, and that this one has gone past."""
        return []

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
        if note is not None and note["run_id"] == self._id:
            self.note_forgotten(note.get("forgotten", []))

    def note_forgotten(self, landed: Iterable[Item]) -> None:
        """A restart has lost the record of these steps. Until each is called again, the saga must not unwind."""
        if known := {each["key"]: each for each in (*self.note.get("forgotten", ()), *landed)}:
            self.note["forgotten"] = [{"name": each["name"], "key": key} for key, each in known.items()]

    def _forgotten(self) -> dict[str, str]:
        forgotten = {each["key"] or "": each["name"] for each in (*self.note.get("forgotten", ()), *self.unanswered())}
        return {key: name for key, name in forgotten.items() if key not in self._asked}

    def _with_forgotten(self, ended: Ended) -> Ended:
        """They are in doubt. But a saga that succeeds is taken to have repeated the steps that are not known."""
        forgotten = {key: name for key, name in self._forgotten().items() if key or isinstance(ended.outcome, Failed)}
        return ended._replace(doubts={**ended.doubts, **forgotten})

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
        self._told_to_stop = True
        # It first catches up with what it had done before, or those steps would be left standing.
        if not self._is_recalling() and not any(self._forgotten()):
            _expire(run)

    def may_withhold(self, call: Call) -> bool:
        return can_be_stopped(call) and not any(self._forgotten()) and not self._is_forgotten(call)

    def _is_forgotten(self, call: Call) -> bool:
        return any(each["key"] == call.place.key for each in self.note.get("forgotten", ()))

    def withheld(self, call: Call) -> Reply:
        """The operator has vouched that this step, which was in flight when the workflow was halted, did not land."""
        _expire(call.lane.run)
        self._told_to_stop, call.attempt = True, 1
        return Reply(UNSENT, call.lane.run.expiry)

    # The runner's side.

    def replaying(self) -> bool:
        return self._is_recalling()

    def _is_recalling(self) -> bool:
        return self._recall is not None and self._recall.is_recalling

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        where = f"; workflow {printable(self.workflow_id)}"
        for title, name in (("keys in doubt", "saga_in_doubt"), ("keys not undone", "saga_not_undone")):
            if isinstance(keys := fields.get(name), list) and keys:
                where += f"; {title}: {', '.join(keys[:10])}{', ...' * (len(keys) > 10)}"
        super().log(level, message + where, {**fields, "saga_workflow_id": self.workflow_id})

    async def call(self, call: Call, attempts: Callable[[], Awaitable[Reply]]) -> Reply:
        reply = await self._recall.recall(call) if self._recall else None
        reply = reply or await self._before_attempts(call) or await attempts()
        if reply.verdict is not UNSENT:
            self._asked.add(call.place.key)
        self._memory.remember(call, reply)
        if self._told_to_stop:
            self.stop(call.lane.run)
        return reply

    async def _before_attempts(self, call: Call) -> Reply | None:
        """Write down what a restart would need to know. Give a reply if the step must not be made."""
        undoing = call.lane.undoing
        if undoing is not None and not self._unwinding:
            self._raise_barrier()
        self._unwinding = undoing is not None
        await self.admit(call.lane.run)
        await self.save()
        if undoing is not None and self._forgotten():
            return Reply(UNSENT, RestartRefused("steps that landed before a restart may be built on what this undoes"))
        if undoing is not None and (owner := self._other_owner(undoing.undo)):
            await owner._note_undoing(self)
        self.has_undone |= self._unwinding
        return None

    async def recover(self, ended: Ended, go_again: GoAgain) -> Ended:
        if ended.run.abort is not None and not self.is_stuck_by(ended):
            return await self._aborted(ended, ended.run.abort.error)
        await self.admit(ended.run)
        serial, remark, diverged = 0, None, False
        while is_stuck(ended := self._with_forgotten(ended)):
            await self._settle_others(ended)
            ways = ways_on(ended, self._memory, diverged=diverged, forgotten=bool(self._forgotten()))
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
        self._asked.update(self._forgotten() if verb == "rollback" else [key] if key is not None else [])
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
            if isinstance(ended.outcome, Success):
                return ended._replace(doubts={each: name for each, name in ended.doubts.items() if each != key})
        if not ways.unwinding:
            return await self._rerun(ended, [each.call.place.first_key for each in reopened], resolved, go_again)
        by_hand = {undo for undo in undos(left._stack) if undo_key(undo) == key}
        end = ended.end._replace(pending=pending(without(left._stack, by_hand), left._cause))
        retried = {each.key for each in ways.reopened}
        doubts = {each: name for each, name in ended.doubts.items() if each not in retried}
        return await self._unwind(ended._replace(end=end, doubts=doubts), resolved, go_again)

    async def _unwind(self, ended: Ended, resolved: Mapping[str, Reply], go_again: GoAgain) -> Ended:
        """Run the pending undos. If they all succeed, the run ends in the failure that they were for."""
        goal, old = ended.unwound_for, self._memory
        assert goal is not None
        self._recall, self._memory = Resumed(old, resolved), Memory()
        self._memory.answers = {key: each for key, each in old.answers.items() if each.reply.verdict is DONE}
        after = await go_again(unwind(ended.end.pending))
        after.run.committed |= ended.run.committed
        after.run.pivot = ended.run.pivot
        after = after._replace(unwound_for=goal, doubts={**ended.doubts, **after.doubts})
        if isinstance(after.outcome, Failed):
            return after
        in_doubt = tuple(after.doubts.values())
        end = after.end._replace(outcome="rolled back", error=goal.error, raised=goal.is_raised, in_doubt=in_doubt)
        return after._replace(outcome=goal, end=end)

    async def _rerun(self, ended: Ended, keys: list[str], resolved: Mapping[str, Reply], go_again: GoAgain) -> Ended:
        old = self._memory
        self._told_to_stop |= ended.unwound_for is not None and ended.unwound_for.kind in (CANCELLATION, DEADLINE)
        self._recall, self._memory = Rerun(old, set(keys), resolved, self.until), Memory()
        after = await go_again(ended.run.saga)
        error = after.run.abort and after.run.abort.error
        diverged, self._recall = isinstance(error, Diverged) or (error is None and self._is_recalling()), None
        if diverged:
            self._memory = old
            raise Diverged
        return after

    async def _aborted(self, ended: Ended, error: BaseException) -> Ended:
        if self.halts(error) and not isinstance(error, RestartRefused):
            self.header["halt"] = halt = remains_of(ended, self._memory, self.now())
            known = {each["key"] for each in halt["standing"]}  # A replay that was cut short has not seen them all.
            halt["standing"] += [each for each in (await self.landed())[-MOST_ITEMS:] if each["key"] not in known]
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


def _expire(run: Run) -> None:
    if not isinstance(run.expiry, RolledBack) and run.pivot is None:
        expire(run, 0, RolledBack("an operator has rolled the saga back"))


class _Unfit(Exception):
    """The operator's value does not fit the step."""
