"""A trial as lines of text: each step in turn, with a column for each run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from saga_result._core.observer import RunEnd
from saga_result._model.text import printable, type_name
from saga_result.testing._judging.blame import change
from saga_result.testing._judging.problems import Problem
from saga_result.testing._reporting.report import counted
from saga_result.testing._trying.plans import Fault
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import shown, shown_path
from saga_result.testing._trying.waits import is_timeout

_MOST_LINES = 24
_WIDEST = 50
_LONGEST_ARGUMENTS = 30


class _Line(NamedTuple):
    run: str
    text: str
    effect: str = ""


def timeline(problem: Problem) -> Iterator[str]:
    trial = problem.trial
    lines = list(_lines(problem))
    if len(trial.stories) == 1:
        yield from (f"{line.text}  {line.effect}".rstrip() for line in lines)
        return
    heads = {story.letter: f"run {story.letter}: {printable(story.name)}" for story in trial.stories}
    widths = {
        run: max(len(head), *(len(line.text) for line in lines if line.run == run)) for run, head in heads.items()
    }
    yield " | ".join(f"{head:{widths[run]}}" for run, head in heads.items()) + " |"
    for line in lines:
        cells = (f"{line.text if line.run == run else '':{width}}" for run, width in widths.items())
        yield f"{' | '.join(cells)} | {line.effect}".rstrip()


def _lines(problem: Problem) -> Iterator[_Line]:
    trial = problem.trial
    steps, skipped = _steps(problem), 0
    ends: dict[int, list[_Line]] = {}
    for story in trial.stories:
        for number, (end, index) in enumerate(zip(story.ends, story.ended_at, strict=True)):
            ends.setdefault(index, []).append(_Line(story.letter, _ending(trial, end)))
            if number + 1 < len(story.ends):
                ends[index].append(_Line(story.letter, "the pending undos are run:"))
    for index in range(len(trial.deliveries) + 1):
        if skipped and (index in ends or index in steps):
            yield _Line(trial.deliveries[index - 1].site.run, f"   ... {counted(skipped, 'step')}")
            skipped = 0
        yield from ends.get(index, ())
        if index in steps:
            yield steps[index]
        else:
            skipped += 1


def _steps(problem: Problem) -> dict[int, _Line]:
    """By index. Of a long trial, only those that tell something."""
    trial, names = problem.trial, call_names(problem.trial)
    effects = {each: _effect(problem, each) for each in trial.deliveries}
    chosen = trial.deliveries
    if len(chosen) > _MOST_LINES:
        telling = [each for each in chosen if effects[each] or each.strike or not each.done]
        chosen = list(dict.fromkeys(telling[: _MOST_LINES // 2] + telling[-_MOST_LINES // 2 :]))
    labels = {each: _label(each, names[each.site.position]) for each in chosen}
    label_width = min(_WIDEST, max(map(len, labels.values()), default=0))
    state_width = max((len(_state(each)) for each in chosen), default=0)
    return {
        each.index: _Line(each.site.run, f"{label:{label_width}}  {_state(each):{state_width}}", effects[each])
        for each, label in labels.items()
    }


def call_names(trial: Trial) -> dict[str, str]:
    """By position. Where a run calls a step more than once, each call has its number and its plain arguments."""
    calls: dict[tuple[str, str], dict[str, Delivery]] = {}
    for each in trial.deliveries:
        calls.setdefault((each.site.run, each.name), {}).setdefault(each.site.position, each)
    names = {}
    for (_, name), by_position in calls.items():
        for number, (position, each) in enumerate(by_position.items(), 1):
            given = ", ".join(shown(value) for value in each.site.args if type(value) in (str, int, float))
            given = f"({given})" if 0 < len(given) <= _LONGEST_ARGUMENTS else ""
            names[position] = printable(name) + (f"{given} #{number}" if len(by_position) > 1 else "")
    return names


def _ending(trial: Trial, end: RunEnd) -> str:
    if trial.replays.divergence:
        return "restarted, and the replay went another way"
    return end.outcome + ("" if end.error is None or end.outcome == "rollback failed" else f": {type_name(end.error)}")


def _label(delivery: Delivery, name: str) -> str:
    branches = ".".join(re.findall(r"\db(\d+)(?:-|$)", delivery.site.lane))
    return f"{'<-' if delivery.site.undo else '->'} {name}{f' (branch {branches})' if branches else ''}"


def _state(delivery: Delivery) -> str:
    error, strike = type_name(delivery.reply.payload), delivery.strike
    if delivery.fault is Fault.LATE:
        return "lands late" if delivery.echo else "times out"
    if delivery.site.step.waits:
        if not delivery.done or (strike and is_timeout(delivery.site.args, delivery.reply)):
            return "times out"
        return f"gets {shown(delivery.reply.payload)}" if strike else "waited"
    if delivery.done:
        return ("undone" if delivery.site.undo else "done") + (" again" if delivery.echo else "")
    if delivery.reply is not delivery.own:
        return "reply lost" if delivery.ran else f"made to {'refuse' if delivery.refused else 'raise'}"
    if not delivery.refused:
        return "crashed halfway" if strike and strike.halfway and not delivery.echo else f"raised {error}"
    return f"refused with {shown(delivery.reply.payload) if error in ('str', 'int') else error}"


def _effect(problem: Problem, delivery: Delivery) -> str:
    """What a delivery did to the first place that came out wrong."""
    trial = problem.trial
    if not problem.differences or not {delivery.index, delivery.index + 1} <= trial.snapshots.keys():
        return ""
    path = problem.differences[0].path
    changed = change(trial, delivery, path)
    return f"{shown_path(path)}: {shown(changed[0])} -> {shown(changed[1])}" if changed else ""
