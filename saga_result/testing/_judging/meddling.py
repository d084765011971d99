"""Naming the step by which one run spoiled another. Every trial here has a snapshot after each delivery.

`reference` is a trial in which the runs that count went one after another, and `path` is where the two differ.
"""

from saga_result.testing._judging.blame import change, net
from saga_result.testing._judging.problems import Blame
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.freezing import plain_data
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import Path, at, same, shown, shown_path


def writers(trial: Trial, path: Path) -> list[Delivery]:
    return [each for each in trial.deliveries if change(trial, each, path)]


def stuck_undo(trial: Trial, *, raising: bool = False) -> Blame | None:
    """An undo that failed by itself, and for good."""
    for story in (story for story in trial.stories if story.ends[-1].pending):
        failed = [each for each in trial.of_run(story.letter) if each.site.undo and not each.done and not each.strike]
        if failed and (undo := failed[-1].site.undo) and not (raising and failed[-1].refused):
            problem = f"fails with {shown(failed[-1].reply.payload)}, once another run has used what {undo.action} did"
            advice = "Keep what a run has done out of the others' reach until it is sure to stand, as a hold does."
            return Blame(failed[-1].name, problem, advice)
    return None


def undo_of_another(trial: Trial, reference: Trial | None, path: Path | None) -> Blame | None:
    """An undo that reverses more than its own run's work."""
    if path is None:
        return None
    for last in reversed(changes := writers(trial, path)):
        if (undo := last.site.undo) is None:
            continue
        own = [each for each in changes if each.site.run == last.site.run]
        first = next((each for each in own if undo.scope in outwards(each.site.scope)), None)
        others = [each for each in changes if each.site.run != last.site.run and each.index < last.index]
        between = [each for each in others if first is None or each.index > first.index]
        if between and net(trial, own, path):
            problem = f"wipes out what run {between[-1].site.run} did to {shown_path(path)}"
            advice = "Make it reverse only its own run's change, and not put back an old value."
            return Blame(last.name, problem, advice)
        if between or reference is None or not same(at(reference.final, path), at(trial.snapshots[last.index], path)):
            continue
        if users := [each for each in trial.deliveries[: last.index] if each.site.run in reference.plan.only]:
            problem = f"takes away {shown_path(path)}, which run {users[-1].site.run} has come to rely on"
            return Blame(last.name, problem, "Count who uses it, and remove it only when nobody does.")
    return None


def _strays(trial: Trial, reference: Trial, path: Path | None) -> tuple[Delivery | None, Delivery | None]:
    """The first step that does something else at `path` than in the reference, and the first before it that sees so."""
    twins = {(each.site.position, each.name): each for each in reference.deliveries if each.heard}
    saw: dict[str, Delivery] = {}
    for each in (each for each in trial.deliveries if each.heard and each.site.run in reference.plan.only):
        twin = twins.get((each.site.position, each.name))
        if twin and not _answer_alike(each, twin):
            saw.setdefault(each.site.run, each)
        if path is not None and net(trial, [each], path) != net(reference, [twin] if twin else [], path):
            return each, saw.get(each.site.run)
    return None, next(iter(saw.values()), None)


def misled(trial: Trial, reference: Trial | None, path: Path | None) -> Blame | None:
    """The step that sees, or does, something else than when the runs go one after another."""
    acted, saw = _strays(trial, reference, path) if reference else (None, None)
    if reference is None or (culprit := acted or saw) is None:
        return None
    began = trial.of_run(culprit.site.run)[0].index
    active = {each.site.run for each in trial.deliveries[: culprit.index] if each.done} - set(reference.plan.only)
    undone = [story for story in trial.stories if story.letter in active]
    if undone and all(story.ended_at[-1] <= began for story in undone):
        problem = f"is misled by what run {undone[0].letter} left behind when it rolled back, such as a used key"
        advice = "Know a repeat by step_info().key, which is new in each run. Or let the undo free the business key."
        return Blame(culprit.name, problem, advice)
    if undone:
        problem = f"sees what run {undone[0].letter} has done, and that is then undone"
        advice = "Keep what a run has done out of the others' sight until it is sure to stand, as a pending mark does."
        return Blame((saw or culprit).name, problem, advice)
    read = f"what {saw.name} saw" if saw and saw is not culprit else "an earlier reading"
    problem = f"acts on {read}, which another run has made stale" if acted else "sees what another run then makes stale"
    advice = "Check and write in one step, or write only if the value is still what was read."
    return Blame(culprit.name, problem, advice)


def _answer_alike(one: Delivery, other: Delivery) -> bool:
    if one.reply.verdict is not other.reply.verdict:
        return False
    return not one.done or same(plain_data(one.reply.payload), plain_data(other.reply.payload))
