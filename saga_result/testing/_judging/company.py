"""Several runs on one world.

A run that rolled back should leave no trace, and those that succeeded should add up. So the world must have moved as
far as it does when only those run, one after another, in some order. A saga has no isolation, though: a run may rightly
be refused, or take another way, for something that another holds for a while. The checker cannot tell that from a
bug, and leaves it to the invariant.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, permutations

from saga_result.testing._judging.blame import change, net
from saga_result.testing._judging.footprints import footprint
from saga_result.testing._judging.problems import Blame, Problem, broken_invariant
from saga_result.testing._judging.twins import Summary, Twins
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.freezing import plain_data
from saga_result.testing._trying.plans import Plan, run_at
from saga_result.testing._trying.records import Delivery, Story, Trial
from saga_result.testing._trying.snapshots import Mark, Path, at, differences, same, shown, shown_path

_MOST_ORDERS = 120


async def interfered(twins: Twins, trial: Trial) -> Problem | None:
    if trial.adrift:
        return None
    if trial.breach and trial.breach.failed_undo:
        return broken_invariant(trial)
    by_ending = sorted(trial.stories, key=lambda story: story.ended_at[0])
    kept = [story for story in by_ending if _leaves_effects(trial, story)]
    serial = {plan: await twins.summary(plan) for plan in _serial_plans(trial, kept)}
    alike = [plan for plan, summary in serial.items() if summary.outcomes == _outcomes(trial, plan.only)]
    if (
        trial.breach is None
        and not _stuck_undo(trial, raising=True)
        and await _adds_up(twins, trial, kept, serial, alike)
    ):
        return None

    trial = await twins.closer(trial)
    plan = next(iter(alike or serial), None)
    reference = plan and await twins.closer(await twins.run(plan))
    start = trial.snapshots[0]
    found = differences(reference.final if reference else start, trial.final)
    found.sort(key=lambda each: at(start, each.path) is Mark.ABSENT)  # A new row may differ only in its id.
    path = found[0].path if found else None
    culprit = _stuck_undo(trial) or _undo_of_another(trial, reference, path) or _misled(trial, reference, path)
    for story in (story for story in reversed(by_ending) if story not in kept and culprit is None):
        by_itself = await twins.closer(await twins.run(_serial_plans(trial, [story])[0]))
        culprit = _misled(trial, by_itself, path) if path is not None else None
    if culprit is None and (problem := broken_invariant(trial)):
        return problem
    culprit = culprit or Blame(trial.name, "races with another run: the result depends on their order")
    alone = f"against {' and then '.join(f'run {letter}' for letter in plan.only)}" if plan else "after the rollbacks"
    return Problem(culprit, trial, found, alone + (" alone" if len(kept) == 1 else ""))


def _leaves_effects(trial: Trial, story: Story) -> bool:
    """Whether it succeeded, or failed in a way that may rightly leave something standing."""
    own = trial.of_run(story.letter)
    return (
        story.succeeded
        or any(scope in trial.atlas.commits for each in own for scope in outwards(each.site.scope))
        or any(each.site.undo and each.strike for each in own)
        or any(each.site.run == story.letter and not each.site.precompensation for each in trial.doubts)
    )


def _serial_plans(trial: Trial, kept: Sequence[Story]) -> list[Plan]:
    letters = [story.letter for story in kept]
    strikes = tuple(strike for strike in trial.plan.strikes if run_at(strike.position) in letters)
    return [Plan(strikes, only="".join(order)) for order in islice(permutations(letters), _MOST_ORDERS) if order]


def _outcomes(trial: Trial, letters: str) -> list[str]:
    by_letter = {story.letter: story.ends[0].outcome for story in trial.stories}
    return [by_letter[letter] for letter in letters]


async def _adds_up(
    twins: Twins, trial: Trial, kept: Sequence[Story], serial: dict[Plan, Summary], alike: Sequence[Plan]
) -> bool:
    moved = footprint(start := trial.snapshots[0], trial.final)
    if not kept or not trial.has_snapshot:
        return not moved
    as_far = [plan for plan, summary in serial.items() if same(moved, footprint(start, summary.final))]
    if set(as_far) & set(alike):
        return True
    letters = {story.letter for story in kept}
    course = Counter(each for each in trial.course if run_at(each[0]) in letters)
    if any(Counter(serial[plan].course) == course for plan in alike):
        return False
    if not all(story.succeeded for story in kept):
        return True
    if alike:  # They took another way than they do alone.
        refused = (each.refused and not each.strike for each in trial.deliveries if each.site.run in letters)
        return trial.has_invariant or any(refused)
    # No order lets them all succeed. That is harmless only if they did one piece of work between them.
    if not as_far:
        return False
    together, apart = await twins.closer(trial), await twins.closer(await twins.run(as_far[0]))
    return len(_writers(together, ())) <= len(_writers(apart, ()))


def _writers(trial: Trial, path: Path) -> list[Delivery]:
    return [each for each in trial.deliveries if change(trial, each, path)]


def _stuck_undo(trial: Trial, *, raising: bool = False) -> Blame | None:
    """An undo that failed by itself, and for good."""
    for story in (story for story in trial.stories if story.ends[-1].pending):
        failed = [each for each in trial.of_run(story.letter) if each.site.undo and not each.done and not each.strike]
        if failed and (undo := failed[-1].site.undo) and not (raising and failed[-1].refused):
            problem = f"fails with {shown(failed[-1].reply.payload)}, once another run has used what {undo.action} did"
            advice = "Keep what a run has done out of the others' reach until it is sure to stand, as a hold does."
            return Blame(failed[-1].name, problem, advice)
    return None


def _undo_of_another(trial: Trial, reference: Trial | None, path: Path | None) -> Blame | None:
    """An undo that reverses more than its own run's work."""
    writers = [] if path is None else _writers(trial, path)
    for last in reversed(writers):
        if path is None or (undo := last.site.undo) is None:
            continue
        own = [each for each in writers if each.site.run == last.site.run]
        first = next((each for each in own if undo.scope in outwards(each.site.scope)), None)
        others = [each for each in writers if each.site.run != last.site.run and each.index < last.index]
        between = [each for each in others if first is None or each.index > first.index]
        if between and net(trial, own, path):
            problem = f"wipes out what run {between[-1].site.run} did to {shown_path(path)}"
            return Blame(
                last.name, problem, "Make it reverse only its own run's change, and not put back an old value."
            )
        if between or reference is None or not same(at(reference.final, path), at(trial.snapshots[last.index], path)):
            continue
        if users := [each for each in trial.deliveries[: last.index] if each.site.run in reference.plan.only]:
            problem = f"takes away {shown_path(path)}, which run {users[-1].site.run} has come to rely on"
            return Blame(last.name, problem, "Count who uses it, and remove it only when nobody does.")
    return None


def _misled(trial: Trial, reference: Trial | None, path: Path | None) -> Blame | None:
    """The step that sees, or does, something else than when the runs take their turns."""
    if reference is None:
        return None
    twin = {(each.site.position, each.name): each for each in reference.deliveries if each.heard}
    ours = [each for each in trial.deliveries if each.heard and each.site.run in reference.plan.only]
    pairs = [(each, twin.get((each.site.position, each.name))) for each in ours]
    acted = next(
        (
            one
            for one, two in pairs
            if path is not None and net(trial, [one], path) != net(reference, [two] if two else [], path)
        ),
        None,
    )
    seen = [one for one, two in pairs if two and not _answer_alike(one, two)]
    saw = next(
        (each for each in seen if not acted or (each.site.run == acted.site.run and each.index <= acted.index)), None
    )
    if (culprit := acted or saw) is None:
        return None
    began = trial.of_run(culprit.site.run)[0].index
    undone = [story for story in trial.stories if story.letter not in reference.plan.only]
    undone = [
        story for story in undone if any(each.done for each in trial.of_run(story.letter) if each.index < culprit.index)
    ]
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
    return Blame(
        culprit.name, problem, "Check and write in one step, or write only if the value is still what was read."
    )


def _answer_alike(one: Delivery, other: Delivery) -> bool:
    if one.reply.verdict is not other.reply.verdict:
        return False
    return not one.done or same(plain_data(one.reply.payload), plain_data(other.reply.payload))
