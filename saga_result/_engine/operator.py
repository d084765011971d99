"""What an operator sees and may decide. An engine supplies only how to read a workflow, and how to reach it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from saga_result._engine.history import Moment, remains_in
from saga_result._engine.notes import (
    HEADER,
    VERBS,
    Decision,
    Header,
    Item,
    Mark,
    Note,
    Remains,
    Verb,
    note_for,
    notes_in,
)
from saga_result._engine.stuck import StuckSaga, StuckStep
from saga_result._engine.values import fitted
from saga_result._errors import OperatorError
from saga_result._model.text import printable

_FOLLOWED = (
    "the workflow went on after the saga stopped, and reopening it would do that again. Settle it by hand, and dismiss"
)
_FORMAT_1 = "it ended under stored format 1, which cannot be reopened. Settle it by hand, and dismiss"
_UNKNOWN = "the saga was cut short, so its state is unknown: what is listed is only what the engine had recorded"


@dataclass(frozen=True)
class Workflow:
    """What an engine knows of a workflow without reading its history."""

    id: str
    name: str
    written: Mapping[str, Any]  # Its notes.
    active: bool
    halted: str | None  # How the engine cut it short, or why it cannot go on.
    since: float
    decision: Decision | None = None  # One that is stored, and may not have been heard.
    run: str | None = None  # Which of its runs has those notes, on an engine where it has several.


class Case(NamedTuple):
    """One stuck saga, and what it takes to decide on it."""

    workflow: Workflow
    saga: StuckSaga
    mark: Mark | None


class Engine:
    """An engine's side of an `Operator`."""

    @staticmethod
    def reaching() -> AbstractContextManager[None]:
        """Turns the engine's own errors into `OperatorError`."""
        raise NotImplementedError

    async def candidates(self) -> Sequence[Workflow]:
        """Every workflow that may hold a stuck saga."""
        raise NotImplementedError

    async def workflows(self, id: str) -> Sequence[Workflow]:
        """Oldest first, if the id has been used more than once."""
        raise NotImplementedError

    async def timeline(self, workflow: Workflow) -> list[Moment]:
        raise NotImplementedError

    async def is_dismissed(self, workflow: Workflow, run_id: str) -> bool:
        raise NotImplementedError

    async def went_on(self, workflow: Workflow, mark: Mark) -> bool:
        """Whether the workflow has done anything after leaving this mark."""
        raise NotImplementedError

    async def deliver(self, workflow: Workflow, mark: Mark | None, decision: Decision) -> None:
        """Store a decision, and see that the workflow hears it."""
        raise NotImplementedError

    async def dismiss(self, workflow: Workflow, decision: Decision) -> None:
        """Store a dismissal without running the workflow."""
        raise NotImplementedError


class Decisions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def stuck(self) -> list[StuckSaga]:
        with self._engine.reaching():
            found = [case.saga for each in await self._engine.candidates() for case in await self._cases(each)]
        return sorted(found, key=lambda saga: saga.since)

    async def show(self, id: str) -> StuckSaga:
        with self._engine.reaching():
            workflows = await self._workflows(id)
            if (case := await self._latest_case(workflows)) is None:
                raise _not_stuck(workflows[-1])
            return replace(case.saga, timeline=tuple(await self._engine.timeline(case.workflow)))

    async def decide(
        self,
        verb: Verb,
        id: str,
        key: str | None = None,
        value: object = None,
        *,
        only: Literal["stuck", "running"] | None = None,
    ) -> None:
        """`only` guards against a saga that has changed its state since the operator looked."""
        with self._engine.reaching():
            workflows = await self._workflows(id)
            case, workflow = await self._latest_case(workflows), workflows[-1]
            header: Header | None = workflow.written.get(HEADER)
            if case is not None and only == "running":
                raise OperatorError(f"{_named(id)} is no longer running but stuck: `show` it before you decide")
            if case is not None:
                await self._answer(case, verb, key, value)
            elif verb == "rollback" and workflow.active and header and header["open"] and only != "stuck":
                await self._engine.deliver(workflow, None, {"verb": verb, "run_id": header["run_id"], "serial": None})
            else:
                raise _not_stuck(workflow)

    async def _answer(self, case: Case, verb: Verb, key: str | None, value: object) -> None:
        (workflow, saga, mark), id = case, case.workflow.id
        if verb in saga.closed:
            raise OperatorError(f"{verb} is not open for {_named(id)}: {saga.closed[verb]}")
        if saga.decided not in (None, verb):
            raise OperatorError(f"{saga.decided} has already been decided for {_named(id)}, and waits for a worker")
        decision: Decision = {"verb": verb, "run_id": saga.run_id, "serial": mark["serial"] if mark else None}
        if mark is None:
            decision["halted"] = not workflow.active
        else:
            decision["at"] = mark["at"]
        if mark is not None and verb == "resolve":
            if key is None or key not in mark["resolvable"]:
                raise OperatorError(f"{_named(str(key))} is not a key of {_named(id)} that can be resolved: see `show`")
            decision["key"], decision["value"] = key, fitted(value, mark["resolvable"][key])
        if verb == "dismiss" and saga.state != "parked":
            return await self._engine.dismiss(workflow, decision)
        return await self._engine.deliver(workflow, mark, decision)

    async def _cases(self, workflow: Workflow) -> list[Case]:
        """The latest comes last."""
        header: Header | None = workflow.written.get(HEADER)
        cases = [
            _marked(workflow, note, note["mark"]) for note in notes_in(workflow.written).values() if "mark" in note
        ]
        cases.sort(key=lambda case: case.saga.since)
        cut_short = workflow.halted is not None and (header is None or header["open"])
        if cut_short and not any(header and case.saga.run_id == header["run_id"] for case in cases):
            cases += await self._halted(workflow, header)
        return [case for case in cases if not await self._engine.is_dismissed(workflow, case.saga.run_id)]

    async def _halted(self, workflow: Workflow, header: Header | None) -> list[Case]:
        timeline = await self._engine.timeline(workflow)
        recorded = remains_in(timeline, header and header["run_id"], workflow.halted, workflow.since)
        closed: dict[Verb, str] = {"resolve": "the saga has not come to rest. Retry runs its step under the same key"}
        note: Note
        if header is not None:
            note = note_for(header)
            if workflow.active:
                closed["retry"] = "the engine is retrying it already. It goes on once code is deployed that can run it"
                closed["dismiss"] = "the workflow is still open, and would go on after a deploy. Terminate it first"
        elif recorded["standing"] or recorded["in_doubt"] or recorded["failed"]:
            note = {"run_id": timeline[-1].key[:32], "name": workflow.name, "label": None}
            closed = dict.fromkeys(("retry", "rollback", "resolve"), _FORMAT_1)
        else:
            return []
        remains = _merged(recorded, header and header.get("halt"))
        return [Case(workflow, _saga(workflow, note, remains, None, "unknown", closed, _UNKNOWN), None)]

    async def _workflows(self, id: str) -> Sequence[Workflow]:
        if not (workflows := await self._engine.workflows(id)):
            raise OperatorError(f"there is no workflow with the id {_named(id)}")
        return workflows

    async def _latest_case(self, workflows: Sequence[Workflow]) -> Case | None:
        if not (cases := [case for workflow in workflows for case in await self._cases(workflow)]):
            return None
        workflow, saga, mark = case = cases[-1]
        if mark is None or saga.decided or not await self._engine.went_on(workflow, mark):
            return case
        closed = {**dict.fromkeys(VERBS[:-1], _FOLLOWED), **saga.closed}
        return case._replace(saga=replace(saga, decisions=("dismiss",), closed=closed))


def bound_by(decisions: list[Decision], note: Note) -> Note:
    """The workflow ended before it acted on a decision. One that told of work done by hand must not be contradicted."""
    mark = note["mark"]
    answers = (
        each["verb"] for each in decisions if (each["run_id"], each["serial"]) == (note["run_id"], mark["serial"])
    )
    if (verb := next(answers, None)) not in ("resolve", "dismiss"):
        return note
    why = f"{verb} was decided, and the workflow was ended before it took effect. Give it again"
    others: tuple[Verb, ...] = ("retry", "rollback") if verb == "resolve" else ("retry", "rollback", "resolve")
    return {**note, "mark": {**mark, "closed": {**dict.fromkeys(others, why), **mark["closed"]}, "remark": why}}


def _not_stuck(workflow: Workflow) -> OperatorError:
    state = "is running, and is not stuck" if workflow.active else "has no stuck saga"
    header, notes = workflow.written.get(HEADER), notes_in(workflow.written).values()
    if header and not workflow.active:
        note = next((each for each in notes if each["run_id"] == header["run_id"]), note_for(header))
        if "mark" in note or (header["open"] and workflow.halted):
            state += ": it was dismissed"
        else:
            state += ": it was rolled back" if note.get("wholly_undone") else ": it was not rolled back"
    return OperatorError(f"the workflow {_named(workflow.id)} {state}")


def _marked(workflow: Workflow, note: Note, mark: Mark) -> Case:
    state: Literal["parked", "stuck"] = "parked" if mark["parked"] and workflow.active else "stuck"
    remark = workflow.halted if workflow.active and workflow.halted else mark["remark"]
    return Case(workflow, _saga(workflow, note, mark, mark, state, mark["closed"], remark), mark)


def _merged(recorded: Remains, halt: Remains | None) -> Remains:
    """The saga knew which steps were in flight, which an engine may not have recorded."""
    if halt is None:
        return recorded
    known = {item["key"] for item in (*recorded["in_doubt"], *recorded["standing"])}
    in_doubt = recorded["in_doubt"] + [item for item in halt["in_doubt"] if item["key"] not in known]
    return {**recorded, "in_doubt": in_doubt}


def _saga(
    workflow: Workflow,
    note: Note,
    remains: Remains,
    mark: Mark | None,
    state: Literal["stuck", "parked", "unknown"],
    closed: Mapping[Verb, str],
    remark: str | None,
) -> StuckSaga:
    standing = {each["key"]: each for each in remains["standing"] if each["key"] is not None}

    def step(item: Item) -> StuckStep:
        undone = item if item["key"] is None or "undo" in item else standing.get(item["key"], item)
        return StuckStep(item["name"], item["key"], undone.get("undo"), undone.get("undo_key"), item.get("error"))

    stored = workflow.decision
    answers = stored is not None and (stored["run_id"], stored["serial"]) == (note["run_id"], mark and mark["serial"])
    answers = answers and workflow.active
    return StuckSaga(
        id=workflow.id,
        name=note["name"],
        label=note["label"],
        run_id=note["run_id"],
        state=state,
        since=datetime.fromtimestamp(remains["since"], UTC),
        error=remains["error"],
        cause=remains.get("cause"),
        in_doubt=tuple(map(step, remains["in_doubt"])),
        failed=tuple(map(step, remains["failed"])),
        standing=tuple(map(step, remains["standing"])),
        omitted=remains["omitted"],
        decisions=tuple(verb for verb in VERBS if verb not in closed),
        closed=closed,
        decided=stored["verb"] if stored and answers else None,
        resolvable=mark["resolvable"] if mark else {},
        remark=remark,
    )


def _named(text: str) -> str:
    return f"'{printable(text)}'"
