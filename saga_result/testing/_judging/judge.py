"""The rules that a trial must meet. Each gives a `Problem`, or None."""

from collections import Counter
from collections.abc import Iterator
from os.path import basename
from typing import Any

from saga_result._errors import DeadlineExceeded, RollbackError
from saga_result._model.dropped import ForgottenYield
from saga_result._model.text import type_name
from saga_result.testing._judging import blame, repeats
from saga_result.testing._judging.company import interfered
from saga_result.testing._judging.durability import replay_differs
from saga_result.testing._judging.problems import Blame, Problem, broken_invariant, forgotten
from saga_result.testing._judging.rollbacks import needed_snapshots, spans, unrestored
from saga_result.testing._judging.twins import Twins
from saga_result.testing._trying.plans import Fault, Plan, Strike
from saga_result.testing._trying.records import Delivery, Story, Trial
from saga_result.testing._trying.snapshots import NUMBERS, Path, at, differences, same, shown, unordered

_SLIPS = (AssertionError, AttributeError, NameError, TypeError)  # No state of the world excuses these.


class Judge:
    def __init__(self, twins: Twins) -> None:
        self._twins = twins
        self.notes: dict[str, None] = {}

    async def verdict(self, trial: Trial) -> Problem | None:
        for error in trial.atlas.exceptions:
            if isinstance(error, ForgottenYield):
                return forgotten(error.dropped.name, trial, f", at {basename(error.dropped.file)}:{error.dropped.line}")
        if trial.plan.durable:
            return await replay_differs(self._twins, trial)
        if any(strike.kind is Fault.LATE for strike in trial.plan.strikes):
            return await self._lateness_shows(trial)
        problem = next(filter(None, (self._raised_unprovoked(trial, story) for story in trial.stories)), None)
        problem = problem or await (interfered(self._twins, trial) if len(trial.stories) > 1 else self._alone(trial))
        return problem and await self._traced_back(problem)

    async def _alone(self, trial: Trial) -> Problem | None:
        problem = (
            await repeats.repeat_shows(self._twins, trial)
            or await self._undo_fails(trial)
            or await self._not_restored(trial)
            or _held_for_good(trial)
            or broken_invariant(trial)
        )
        if problem is None and not trial.deliveries and len(trial.cast) == 1:
            return Problem(Blame(trial.name, "runs no step, so there is nothing to check"), trial)
        return problem

    async def _problem_of(self, plan: Plan) -> Problem | None:
        return None if plan in self._twins.passed else await self.verdict(await self._twins.run(plan))

    async def _traced_back(self, problem: Problem) -> Problem:
        """Blame a step that met its fault badly, if all is well without that fault."""
        for culprit, spared in repeats.suspects(problem.trial):
            is_plainer = problem.blame == blame.not_idempotent(culprit.step) and not any(
                strike.halfway for strike in problem.trial.plan.strikes
            )
            if not is_plainer and await self._problem_of(spared) is None:
                return problem._replace(blame=culprit)
        return problem

    async def _lateness_shows(self, trial: Trial) -> Problem | None:
        """A late request must leave the world as one that never lands does, or as one that lands at once."""
        if trial.adrift:
            return None
        for plan in repeats.on_time(trial.plan):
            final = (await self._twins.summary(plan)).final
            if same(final, trial.final) or same(unordered(final), unordered(trial.final)):
                if (problem := await self._problem_of(plan)) or trial.breach is None:
                    return problem
                break
        return await repeats.landed_late(self._twins, trial)

    async def race(self, trial: Trial, other: Trial) -> Problem | None:
        """Compare a clean run with one in another order, in what no sound saga leaves to timing.

        Ids and the order of rows may differ. The outcome, the invariant and the quantities that were there at the
        start may not, unless a branch was refused and took another way.
        """
        found = differences(other.final, trial.final)
        if not other.succeeded or other.breach:
            return None
        if trial.succeeded and not trial.breach:
            counted = set(_quantities(trial.snapshots[0], ()))
            found = [each for each in found if each.path in counted]
            swapped = Counter(repr(each.expected) for each in found) == Counter(repr(each.found) for each in found)
            if swapped or Counter(trial.course) != Counter(other.course):
                return None
        trial, other = await self._twins.closer(trial), await self._twins.closer(other)
        culprit = blame.for_race(trial, other, [each.path for each in found])
        return Problem(culprit, trial, found, f'against replay="{other.plan}"', trial.end.error)

    def _raised_unprovoked(self, trial: Trial, story: Story) -> Problem | None:
        error = story.ends[0].error
        if not story.ends[0].raised or not isinstance(error, Exception):
            return None
        expected = tuple(kind for kind in trial.policy.compensate_on if kind is not Exception)
        if isinstance(error, (RollbackError, DeadlineExceeded, *expected)):
            return None
        own = trial.of_run(story.letter)
        struck = [each for each in own if each.strike and each.heard and not each.echo]
        raisers = [each for each in own if each.reply.payload is error]
        if raised := [each for each in struck if not (each.done or each.refused)]:
            if isinstance(error, _SLIPS) and not raisers:  # It may have read what a made-up exception lacks.
                made_up = type_name(raised[-1].reply.payload)
                self.notes[f"{story.name} raised {type_name(error)} on a made-up {made_up}: that path is untested"] = (
                    None
                )
            return None
        trips = raisers and trial.at_position(raisers[0].site.position)[0].done
        if raisers and not trips and any(each.refused for each in struck) and not isinstance(error, _SLIPS):
            # The step may have looked for what a made-up "already exists" promised.
            self.notes[f"{raisers[0].name} raised {type_name(error)} after {struck[-1].name} was refused"] = None
            return None
        problem = f"raises {shown(error)}{' when it meets another run' if len(trial.stories) > 1 else ''}"
        return Problem(Blame(raisers[0].name if raisers else story.name, problem), trial, error=error)

    async def _undo_fails(self, trial: Trial) -> Problem | None:
        """An undo may fail because another did, and may refuse if the snapshot comes right. It may not raise."""
        errors = trial.story.rollback_errors
        provoked = any(each.site.undo and each.strike and not each.done for each in trial.deliveries)
        if not errors or (provoked and not trial.story.ends[-1].pending):
            return None
        for name, error in errors[-1 if provoked else 0].failures:
            failed = next((each for each in trial.deliveries if each.reply.payload is error and not each.done), None)
            if failed is None or not failed.refused:
                return Problem(_raising_undo(trial, name, error, failed), trial, error=error)
            if trial.story.ends[-1].pending:
                self.notes[f"{name} refused with {type_name(error)} when there was nothing left to undo"] = None
            elif (second := await self._second_answer(trial, failed)) and second.refused:
                problem = f"refuses with {shown(error)} until a later undo has run: the undos are in the wrong order"
                return Problem(Blame(name, problem), trial)
        return None

    async def _not_restored(self, trial: Trial) -> Problem | None:
        harmless = False
        if trial.doubts and trial.atlas.recoveries:
            calm = await self._twins.summary(trial.plan.without(each.site.position for each in trial.doubts))
            harmless = calm.outcomes == trial.outcomes and same(calm.final, trial.final)
        marked = [(span, needed_snapshots(trial, span)) for span in spans(trial, harmless)]
        needed = {mark for _, marks in marked for mark in marks}
        states = (trial if needed <= trial.snapshots.keys() else await self._twins.closer(trial, needed)).snapshots
        for span, marks in marked:
            if found := unrestored(span, [states[mark] for mark in marks]):
                if await self._undo_went_another_way(trial):
                    return None
                trial = await self._twins.closer(trial)
                suspects = [trial.deliveries[each.index] for each in span.reversed]
                return Problem(blame.for_rollback(trial, suspects, found[0].path), trial, found, "after the rollback")
        return None

    async def _undo_went_another_way(self, trial: Trial) -> bool:
        """Whether an undo met a made-up failure with a fallback, or rightly took a refusal to mean "already gone"."""
        for struck in trial.struck:
            undo = struck.site.undo
            if undo is None or struck.done:
                continue
            own = [
                each
                for each in trial.deliveries[struck.index :]
                if each.site.undo and each.site.undo.identity == undo.identity
            ]
            if any(each.site.position == struck.site.position and each.strike is None for each in own):
                continue  # It was tried again.
            if any(each.site.position != struck.site.position for each in own):
                return True
            second = await self._second_answer(trial, struck) if struck.refused else None
            if second and second.refused and type(second.reply.payload) is type(struck.reply.payload):
                return True
        return False

    async def _second_answer(self, trial: Trial, delivery: Delivery) -> Delivery | None:
        position = delivery.site.position
        twice = await self._twins.run(trial.plan.without([position]).plus(Strike(Fault.DUPLICATE, position)))
        return next((each for each in twice.deliveries if each.echo and each.site.position == position), None)


def _raising_undo(trial: Trial, name: str, error: object, failed: Delivery | None) -> Blame:
    problem = f"{'raises' if isinstance(error, BaseException) else 'fails with'} {shown(error)}"
    undo = failed and failed.site.undo
    if failed and any(each.ran and each.site.position == failed.site.position for each in trial.struck):
        return Blame(name, f"is not idempotent: run again, it {problem}", "Make it succeed when its work is done.")
    if not trial.story.ends[-1].pending:
        return Blame(name, f"{problem}, and succeeds once the later undos have run", "Check the order of the undos.")
    if undo and undo.in_doubt:
        return Blame(name, problem, f"A precompensation must cope with {undo.action} never having taken effect.")
    return Blame(name, f"{problem} while undoing {undo.action}" if undo else problem)


def _held_for_good(trial: Trial) -> Problem | None:
    if trial.story.holdup is None:
        return None
    name, error = trial.story.holdup.failures[0]
    problem = f"keeps failing with {shown(error)}, and so holds back the earlier undos for good"
    return Problem(Blame(name, problem, "Make it succeed when there is nothing left to undo."), trial)


def _quantities(tree: Any, path: Path) -> Iterator[Path]:
    if type(tree) in NUMBERS:
        yield path
    elif isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _quantities(at(tree, (key,)), (*path, key))
