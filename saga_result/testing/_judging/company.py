"""Several runs on one world.

A run that rolled back should leave no trace, and those that succeeded should add up. So the world must have moved as
far as it does when only those run, one after another, in some order. A saga has no isolation, though: a run may rightly
be refused, or take another way, for something that another holds for a while. The checker cannot tell that from a
bug, and leaves it to the invariant.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, permutations

from saga_result.testing._judging.footprints import footprint
from saga_result.testing._judging.meddling import misled, stuck_undo, undo_of_another, writers
from saga_result.testing._judging.problems import Blame, Problem, broken_invariant
from saga_result.testing._judging.twins import Summary, Twins
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.plans import Plan, run_at
from saga_result.testing._trying.records import Story, Trial
from saga_result.testing._trying.snapshots import NUMBERS, Mark, Path, at, differences, same, unordered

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
    if trial.breach or stuck_undo(trial, raising=True) or not await _adds_up(twins, trial, kept, serial, alike):
        undone = [_serial_plans(trial, [story])[0] for story in reversed(by_ending) if story not in kept]
        return await _explained(twins, trial, next(iter(alike or serial), None), undone)
    for story in _after_rollbacks(trial, by_ending, kept):
        if (await twins.summary(alone := Plan(only=story.letter))).outcomes == ["committed"]:
            return await _explained(twins, trial, alone, [])
    return None


async def _explained(twins: Twins, trial: Trial, plan: Plan | None, undone: Sequence[Plan]) -> Problem:
    """`plan` gives what the world should be, unless that is as it began. `undone` has each other run by itself."""
    trial = await twins.closer(trial)
    reference = plan and await twins.closer(await twins.run(plan))
    start = trial.snapshots[0]
    found = differences(reference.final if reference else start, trial.final)
    found.sort(key=lambda each: at(start, each.path) is Mark.ABSENT)  # A new row may differ only in its id.
    path = found[0].path if found else None
    culprit = stuck_undo(trial) or undo_of_another(trial, reference, path) or misled(trial, reference, path)
    for alone in undone if found else ():
        culprit = culprit or misled(trial, await twins.closer(await twins.run(alone)), path)
    if culprit is None and (problem := broken_invariant(trial)):
        return problem
    culprit = culprit or Blame(trial.name, "races with another run: the result depends on their order")
    if plan is None:
        return Problem(culprit, trial, found, "after the rollbacks")
    runs = " and then ".join(f"run {letter}" for letter in plan.only)
    return Problem(culprit, trial, found, f"against {runs}{' alone' * (len(plan.only) == 1)}")


def _after_rollbacks(trial: Trial, by_ending: Sequence[Story], kept: Sequence[Story]) -> Iterator[Story]:
    """The runs that failed with no fault, in a world that nothing but finished rollbacks had touched."""
    for story in by_ending:
        own = trial.of_run(story.letter)
        if story.succeeded or not own or any(each.strike for each in own):
            continue
        met = {each.site.run for each in trial.deliveries[: story.ended_at[0]]} - {story.letter}
        others = [other for other in by_ending if other.letter in met]
        if others and all(other not in kept and other.ended_at[-1] <= own[0].index for other in others):
            yield story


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
    if matching := [serial[plan].final for plan in as_far if plan in alike]:
        return await _shared_numbers_agree(twins, trial, matching)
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
    return len(writers(together, ())) <= len(writers(apart, ()))


async def _shared_numbers_agree(twins: Twins, trial: Trial, expected: Sequence[object]) -> bool:
    """A number in a new row may be an id, which can differ. It is not one if two runs have changed it."""
    disputed = [
        {
            path
            for path, one, other in differences(final, trial.final)
            if type(one) in NUMBERS and type(other) in NUMBERS
        }
        for final in expected
    ]
    disputed = [{path for path in paths if at(trial.snapshots[0], path) is Mark.ABSENT} for paths in disputed]
    if not all(disputed) or any(same(unordered(final), unordered(trial.final)) for final in expected):
        return True
    trial = await twins.closer(trial)
    shared = {path for path in set().union(*disputed) if _is_shared(trial, path)}
    return any(shared.isdisjoint(paths) for paths in disputed)


def _is_shared(trial: Trial, path: Path) -> bool:
    for one, other in pairwise(writers(trial, path)):
        edits = differences(trial.snapshots[other.index], trial.snapshots[other.index + 1])
        if one.site.run != other.site.run and any(
            each.path == path and type(each.expected) in NUMBERS for each in edits
        ):
            return True
    return False
