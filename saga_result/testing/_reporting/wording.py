"""Putting problems into words."""

from collections.abc import Iterator, Sequence
from textwrap import indent, wrap

from saga_result._model.text import printable, type_name
from saga_result.testing._judging.problems import Problem
from saga_result.testing._reporting.report import Finding, SagaCheckError, counted
from saga_result.testing._reporting.timeline import call_names, timeline
from saga_result.testing._trying.plans import LETTERS, Fault, run_id_of
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import CLASS, Difference, Members, shown, shown_path
from saga_result.testing._trying.waits import is_timeout

_MOST_FINDINGS = 5
_MOST_DIFFERENCES = 6
_MOST_FIELDS = 12
_WIDTH = 100

_FAULTS = {
    Fault.REFUSAL: "refuses with {error}",
    Fault.DUPLICATE: "is delivered twice, with the same key",
    Fault.CRASH: "raises {kind} before its effect",
    Fault.LOST_REPLY: "takes effect, but its reply is lost to {kind}",
    Fault.LATE: "times out with {kind}, and its request lands late",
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
    parts = [f"{printable(name or problems[0].trial.name)} failed {failed}, with {counted(len(findings), 'cause')}"]
    for number, finding in enumerate(findings, 1):
        text = str(finding) if number <= _MOST_FINDINGS else str(finding).partition("\n")[0]
        parts.append(f"{number}. {indent(text, '   ').lstrip()}")
    error = SagaCheckError("\n\n".join(parts), findings)
    raised = (first.error for first, *_ in by_step.values() if isinstance(first.error, BaseException))
    error.__cause__ = next(raised, None)
    return error


def _length(problem: Problem) -> tuple[int, bool, int, int]:
    trial = problem.trial
    rounds = sum(len(story.ends) for story in trial.stories)
    return len(trial.plan.strikes), bool(trial.plan.order), rounds + len(trial.deliveries), len(trial.plan.turns)


def _details(problem: Problem, call: str) -> str:
    trial, found = problem.trial, problem.differences
    faults = [_fault(trial, each) for each in trial.struck]
    if trial.plan.order or (trial.choices and not faults):
        faults.append("the branches take turns in the order below")
    if len(trial.stories) > 1:
        faults.append("the runs take turns in the order below")
    if trial.plan.durable:
        faults.append("the process restarts after each step, and the run is replayed on its stored answers")
    sections = {
        "Fault": faults or ["none"],
        "Timeline": list(timeline(problem)),
        "Snapshot": [f"{problem.expectation}:", *_differences(found)] if found else [],
        "Invariant": [trial.breach.why] if trial.breach else [],
        "State": list(_state(trial.breach.state)) if trial.breach and trial.has_snapshot else [],
        "Fix": wrap(printable(problem.blame.advice), _WIDTH, break_on_hyphens=False),
        "Replay": [call.replace("{}", f'replay="{trial.plan}"')],
    }
    return "\n".join(
        f"{'' if index else title + ':':11}{_brief(line)}"
        for title, lines in sections.items()
        for index, line in enumerate(lines)
    )


def _brief(text: str) -> str:
    for letter in LETTERS:
        text = text.replace(run_id_of(letter), "<run>" if letter == LETTERS[0] else f"<run {letter}>")
    return text


def _fault(trial: Trial, struck: Delivery) -> str:
    assert struck.strike is not None
    error, strike = struck.reply.payload, struck.strike
    when = "and waited for" if struck.ran else "before its effect"
    words = _FAULTS[strike.kind].format(error=shown(error), kind=type_name(error), when=when)
    if struck.site.step.waits:
        words = "reaches its timeout" if is_timeout(struck.site.args, struck.reply) else f"gets {shown(error)}"
    elif strike.halfway:
        words = f"crashes at its fault point {strike.moment}{'' if struck.heard else ', and is delivered again'}"
    lasting = sum(each.strike == strike and not each.echo for each in trial.deliveries) > 1
    run = f"run {struck.site.run}: " if len(trial.cast) > 1 else ""
    return f"{run}{call_names(trial)[struck.site.position]} {words}{', on every attempt' if lasting else ''}"


def _state(tree: object) -> Iterator[str]:
    if not isinstance(tree, dict) or not tree or isinstance(tree, Members):
        yield shown(tree)
        return
    keys = [key for key in tree if key != CLASS]
    yield from (f"{shown_path((key,))}: {shown(tree[key])}" for key in keys[:_MOST_FIELDS])
    if len(keys) > _MOST_FIELDS:
        yield f"and {len(keys) - _MOST_FIELDS:,} more"


def _differences(found: Sequence[Difference]) -> Iterator[str]:
    for path, expected, actual in found[:_MOST_DIFFERENCES]:
        yield f"{shown_path(path)}: expected {shown(expected)}, found {shown(actual)}"
    if len(found) > _MOST_DIFFERENCES:
        yield f"and {len(found) - _MOST_DIFFERENCES:,} more"
