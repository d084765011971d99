"""Putting problems into words."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent

from saga_result._model.text import printable, type_name
from saga_result.testing._blame import change
from saga_result.testing._judge import Problem
from saga_result.testing._plans import Fault
from saga_result.testing._records import Delivery, Trial
from saga_result.testing._report import Finding, SagaCheckError, counted
from saga_result.testing._snapshots import Difference, shown, shown_path
from saga_result.testing._trials import RUN_ID

_MOST_FINDINGS = 5
_MOST_DIFFERENCES = 6
_MOST_LINES = 24

_FAULTS = {
    Fault.REFUSAL: "refuses with {error}",
    Fault.DUPLICATE: "is delivered twice, with the same key",
    Fault.CRASH: "raises {kind} before its effect",
    Fault.LOST_REPLY: "takes effect, but its reply is lost to {kind}",
    Fault.UNDO_FAILURE: "fails with {kind}",
    Fault.CANCELLATION: "is cancelled {when}",
}


def failure(name: str, problems: Sequence[Problem], trials: int, call: str) -> SagaCheckError:
    """`call` is the check as the user wrote it, with `{}` where the replay goes."""
    by_step: dict[str, list[Problem]] = {}
    for problem in sorted(problems, key=_length):
        by_step.setdefault(problem.blame.step, []).append(problem)
    findings = [
        Finding(step, _brief(first.blame.problem), 1 + len(rest), str(first.trial.plan), _details(first, call))
        for step, (first, *rest) in by_step.items()
    ]
    failed = f"{len(problems):,} of {counted(max(trials, len(problems)), 'trial')}"
    parts = [f"{printable(name)} failed {failed}, with {counted(len(findings), 'cause')}"]
    for number, finding in enumerate(findings, 1):
        text = str(finding) if number <= _MOST_FINDINGS else str(finding).partition("\n")[0]
        parts.append(f"{number}. {indent(text, '   ').lstrip()}")
    error = SagaCheckError("\n\n".join(parts), findings)
    raised = (first.error for first, *_ in by_step.values() if isinstance(first.error, BaseException))
    error.__cause__ = next(raised, None)
    return error


def _length(problem: Problem) -> tuple[int, bool, int]:
    trial = problem.trial
    return len(trial.plan.strikes), bool(trial.plan.order), len(trial.deliveries) + len(trial.ends)


def _details(problem: Problem, call: str) -> str:
    trial, found = problem.trial, problem.differences
    faults = [_fault(trial, each) for each in trial.struck]
    if trial.plan.order or (trial.choices and not faults):
        faults.append("the branches take turns in the order below")
    sections = {
        "Fault": faults or ["none"],
        "Timeline": list(_timeline(problem)),
        "Snapshot": [f"{problem.expectation}:", *_differences(found)] if found else [],
        "Invariant": [trial.broken_invariant] if trial.broken_invariant else [],
        "Fix": [printable(problem.blame.advice)] if problem.blame.advice else [],
        "Replay": [call.replace("{}", f'replay="{trial.plan}"')],
    }
    return "\n".join(
        f"{'' if index else title + ':':11}{_brief(line)}"
        for title, lines in sections.items()
        for index, line in enumerate(lines)
    )


def _brief(text: str) -> str:
    return text.replace(RUN_ID, "<run>")


def _fault(trial: Trial, struck: Delivery) -> str:
    assert struck.strike is not None
    error = struck.reply.payload
    when = "and waited for" if struck.ran else "before its effect"
    words = _FAULTS[struck.strike.kind].format(error=shown(error), kind=type_name(error), when=when)
    lasting = sum(each.strike == struck.strike and not each.echo for each in trial.deliveries) > 1
    return f"{printable(struck.name)} {words}{', on every attempt' if lasting else ''}"


def _differences(found: Sequence[Difference]) -> Iterator[str]:
    for path, expected, actual in found[:_MOST_DIFFERENCES]:
        yield f"{shown_path(path)}: expected {shown(expected)}, found {shown(actual)}"
    if len(found) > _MOST_DIFFERENCES:
        yield f"and {len(found) - _MOST_DIFFERENCES:,} more"


def _timeline(problem: Problem) -> Iterator[str]:
    trial = problem.trial
    rows = [(each, _label(each), _state(each), _effect(problem, each)) for each in trial.deliveries]
    telling = {each.index for each, _, _, effect in rows if effect or each.strike or not each.done}
    if len(rows) > _MOST_LINES:
        telling = {*sorted(telling)[: _MOST_LINES // 2], *sorted(telling)[-_MOST_LINES // 2 :]}
        rows = [row for row in rows if row[0].index in telling]
    names = max((len(label) for _, label, _, _ in rows), default=0)
    states = max((len(state) for _, _, state, _ in rows), default=0)
    following = 0
    for number, end in enumerate(trial.ends):
        if number:
            yield "the pending undos are run:"
        for each, label, state, effect in rows:
            if each.round == number:
                if each.index > following:
                    yield f"   ... {counted(each.index - following, 'step')}"
                following = each.index + 1
                yield f"{label:{min(names, 50)}}  {state:{states}}  {effect}".rstrip()
        last = max((each.index + 1 for each in trial.deliveries if each.round <= number), default=0)
        if last > following:
            yield f"   ... {counted(last - following, 'step')}"
            following = last
        yield end.outcome + (
            "" if end.error is None or end.outcome == "rollback failed" else f": {type_name(end.error)}"
        )


def _label(delivery: Delivery) -> str:
    branches = ".".join(re.findall(r"\db(\d+)(?:-|$)", delivery.site.lane))
    arrow = "<-" if delivery.site.undo else "->"
    return f"{arrow} {printable(delivery.name)}{f' (branch {branches})' if branches else ''}"


def _state(delivery: Delivery) -> str:
    error = type_name(delivery.reply.payload)
    if delivery.done:
        return ("undone" if delivery.site.undo else "done") + (" again" if delivery.echo else "")
    if delivery.strike and not delivery.echo and delivery.strike.kind not in (Fault.DUPLICATE, Fault.CANCELLATION):
        return "reply lost" if delivery.ran else f"made to {'refuse' if delivery.refused else 'raise'}"
    if not delivery.refused:
        return f"raised {error}"
    return f"refused with {shown(delivery.reply.payload) if error in ('str', 'int') else error}"


def _effect(problem: Problem, delivery: Delivery) -> str:
    """What a delivery did to the first place that came out wrong."""
    trial = problem.trial
    if not problem.differences or not {delivery.index, delivery.index + 1} <= trial.snapshots.keys():
        return ""
    path = problem.differences[0].path
    changed = change(trial, delivery, path)
    return f"{shown_path(path)}: {shown(changed[0])} -> {shown(changed[1])}" if changed else ""
