"""The rules that a trial must meet. Each gives a `Problem`, or None."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from os.path import basename
from typing import Any, NamedTuple

from saga_result._errors import DeadlineExceeded, RollbackError
from saga_result._model.text import type_name
from saga_result.testing import _blame
from saga_result.testing._blame import Blame
from saga_result.testing._plans import Fault, Plan, Strike
from saga_result.testing._records import Delivery, Trial
from saga_result.testing._rollbacks import needed_snapshots, spans, unrestored
from saga_result.testing._snapshots import Difference, Path, at, differences, same, shown
from saga_result.testing._trials import Lab

_SLIPS = (AssertionError, AttributeError, NameError, TypeError)  # No state of the world excuses these.
_UNSTEADY = "Make setup build everything anew, and keep clocks and random ids out of the saga and the snapshot."


class Problem(NamedTuple):
    blame: Blame
    trial: Trial
    differences: Sequence[Difference] = ()
    expectation: str = ""  # What the snapshot was compared with.
    error: object = None


class Unsteady(Exception):
    """One plan gave two courses, so no verdict can be trusted."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def unsteady(first: Trial, second: Trial) -> Problem | None:
    """Compare two runs of one plan."""
    if found := differences(first.snapshots[0], second.snapshots[0]):
        blame = Blame(first.name, "starts from another snapshot each time", _UNSTEADY)
        return Problem(blame, second, found, "at the start, against the first run")
    found = differences(first.final, second.final)
    if found or first.course != second.course or first.end.outcome != second.end.outcome:
        strays = [two[1] for one, two in zip(first.course, second.course, strict=False) if one != two]
        blame = Blame((*strays, first.name)[0], "runs differently on two runs that should be alike", _UNSTEADY)
        return Problem(blame, second, found, "against the first run")
    return None


def forgotten(name: str, trial: Trial, where: str = "") -> Problem:
    return Problem(Blame(name, f"is built and never run{where}", "Put `yield from` before it."), trial)


class Judge:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._endings: dict[Plan, tuple[str, object]] = {}
        self.notes: dict[str, None] = {}

    async def verdict(self, trial: Trial) -> Problem | None:
        if dropped := trial.atlas.forgotten:
            return forgotten(dropped.name, trial, f", at {basename(dropped.file)}:{dropped.line}")
        return (
            self._raised_unprovoked(trial)
            or await self._repeat_shows(trial)
            or await self._undo_fails(trial)
            or await self._not_restored(trial)
            or _held_for_good(trial)
            or _broken_invariant(trial)
        )

    async def race(self, trial: Trial, other: Trial) -> Problem | None:
        """Compare a clean run with one in another order, in what no sound saga leaves to timing.

        Ids and the order of rows may differ. The outcome, the invariant and the quantities that were there at the
        start may not, unless a branch was refused and took another way.
        """
        found = differences(other.final, trial.final)
        if not other.succeeded or other.broken_invariant:
            return None
        if trial.succeeded and not trial.broken_invariant:
            counted = set(_quantities(trial.snapshots[0], ()))
            found = [each for each in found if each.path in counted]
            swapped = Counter(repr(each.expected) for each in found) == Counter(repr(each.found) for each in found)
            if swapped or Counter(trial.course) != Counter(other.course):
                return None
        trial, other = await self._closer(trial), await self._closer(other)
        blame = _blame.for_race(trial, other, [each.path for each in found])
        return Problem(blame, trial, found, f'against replay="{other.plan}"', trial.end.error)

    def _raised_unprovoked(self, trial: Trial) -> Problem | None:
        error = trial.end.error
        if not trial.end.raised or isinstance(error, RollbackError | DeadlineExceeded):
            return None
        if not isinstance(error, Exception) or any(not (each.done or each.refused) for each in trial.struck):
            return None
        if isinstance(error, tuple(kind for kind in trial.policy.compensate_on if kind is not Exception)):
            return None
        raisers = [each.name for each in trial.deliveries if each.reply.payload is error]
        if raisers and any(each.refused for each in trial.struck) and not isinstance(error, _SLIPS):
            # The step may have looked for what a made-up "already exists" promised.
            self.notes[f"{raisers[0]} raised {type_name(error)} after {trial.struck[-1].name} was refused"] = None
            return None
        return Problem(Blame((*raisers, trial.name)[0], f"raises {shown(error)}"), trial, error=error)

    async def _repeat_shows(self, trial: Trial) -> Problem | None:
        """A duplicate, or a lost reply that is made good by another try, must leave no trace."""
        repeats = [each for each in trial.struck if await self._is_repeated(trial, each)]
        if not repeats:
            return None
        plan = trial.plan.without(each.site.position for each in repeats)
        for strike in (each.strike for each in repeats):
            if strike and strike.kind is Fault.LOST_REPLY:
                plan = plan.plus(strike._replace(kind=Fault.CRASH))
        if not (found := differences((await self._ending(plan))[1], trial.final)):
            return None
        by_hand = [each.name for each in repeats if each in trial.doubts]
        trial = await self._closer(trial)
        blame = _blame.repeated(trial, trial.deliveries, ())
        if blame is None and by_hand:
            advice = "Use Retry, which keeps the key, or give it with_precompensation."
            blame = Blame(by_hand[0], "is called again under a new key, and takes effect twice", advice)
        if blame is None and trial.choices:
            return None  # The effect only came sooner, ahead of another branch's.
        return Problem(blame or _blame.not_idempotent(repeats[0].name), trial, found, "against a single delivery")

    async def _is_repeated(self, trial: Trial, struck: Delivery) -> bool:
        if struck.strike is None or struck.strike.kind is not Fault.LOST_REPLY or struck.site.undo:
            return struck.strike is not None and struck.strike.kind is Fault.DUPLICATE
        if struck not in trial.doubts:
            return True
        again = [each for each in trial.deliveries[struck.index :] if each.done and each.name == struck.name]
        if not again or not trial.succeeded or any(each.site.undo for each in trial.deliveries):
            return False
        # A body's own retry makes up the number of successes. A loop that goes on to its next item does not.
        calm = await self._lab.run(trial.plan.without([struck.site.position]))
        return _successes(calm, struck.name) == _successes(trial, struck.name)

    async def _undo_fails(self, trial: Trial) -> Problem | None:
        """An undo may fail because another did, and may refuse if the snapshot comes right. It may not raise."""
        errors = trial.rollback_errors
        provoked = any(each.site.undo and not each.done for each in trial.struck)
        if not errors or (provoked and not trial.ends[-1].pending):
            return None
        for name, error in errors[-1 if provoked else 0].failures:
            failed = next((each for each in trial.deliveries if each.reply.payload is error and not each.done), None)
            if failed is None or not failed.refused:
                return Problem(_raising_undo(trial, name, error, failed), trial, error=error)
            if trial.ends[-1].pending:
                self.notes[f"{name} refused with {type_name(error)} when there was nothing left to undo"] = None
            elif (second := await self._second_answer(trial, failed)) and second.refused:
                problem = f"refuses with {shown(error)} until a later undo has run: the undos are in the wrong order"
                return Problem(Blame(name, problem), trial)
        return None

    async def _not_restored(self, trial: Trial) -> Problem | None:
        harmless = False
        if trial.doubts and trial.atlas.recoveries:
            outcome, final = await self._ending(trial.plan.without(each.site.position for each in trial.doubts))
            harmless = outcome == trial.end.outcome and same(final, trial.final)
        marked = [(span, needed_snapshots(trial, span)) for span in spans(trial, harmless)]
        needed = {mark for _, marks in marked for mark in marks}
        states = (trial if needed <= trial.snapshots.keys() else await self._closer(trial, needed)).snapshots
        for span, marks in marked:
            if found := unrestored(span, [states[mark] for mark in marks]):
                if await self._undo_went_another_way(trial):
                    return None
                trial = await self._closer(trial)
                suspects = [trial.deliveries[each.index] for each in span.reversed]
                return Problem(_blame.for_rollback(trial, suspects, found[0].path), trial, found, "after the rollback")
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
        twice = await self._lab.run(trial.plan.without([position]).plus(Strike(Fault.DUPLICATE, position)))
        return next((each for each in twice.deliveries if each.echo and each.site.position == position), None)

    def remember(self, trial: Trial) -> None:
        self._endings[trial.plan] = (trial.end.outcome, trial.final)

    async def _ending(self, plan: Plan) -> tuple[str, object]:
        if plan not in self._endings:
            trial = await self._lab.run(plan)
            self._endings[plan] = (trial.end.outcome, trial.final)
        return self._endings[plan]

    async def _closer(self, trial: Trial, snapshots: Container[int] | None = None) -> Trial:
        """Run a trial again with more snapshots. To take them all every time would cost a factor of its length."""
        again = await self._lab.run(trial.plan, range(len(trial.deliveries)) if snapshots is None else snapshots)
        if again.course != trial.course and (problem := unsteady(trial, again)):
            raise Unsteady(problem)
        return again


def _successes(trial: Trial, name: str) -> int:
    return sum(each.done and not each.echo and each.name == name for each in trial.deliveries)


def _raising_undo(trial: Trial, name: str, error: object, failed: Delivery | None) -> Blame:
    problem = f"{'raises' if isinstance(error, BaseException) else 'fails with'} {shown(error)}"
    undo = failed and failed.site.undo
    if failed and any(each.ran and each.site.position == failed.site.position for each in trial.struck):
        return Blame(name, f"is not idempotent: run again, it {problem}", "Make it succeed when its work is done.")
    if not trial.ends[-1].pending:
        return Blame(name, f"{problem}, and succeeds once the later undos have run", "Check the order of the undos.")
    if undo and undo.in_doubt:
        return Blame(name, problem, f"A precompensation must cope with {undo.action} never having taken effect.")
    return Blame(name, f"{problem} while undoing {undo.action}" if undo else problem)


def _held_for_good(trial: Trial) -> Problem | None:
    if trial.holdup is None:
        return None
    name, error = trial.holdup.failures[0]
    problem = f"keeps failing with {shown(error)}, and so holds back the earlier undos for good"
    return Problem(Blame(name, problem, "Make it succeed when there is nothing left to undo."), trial)


def _broken_invariant(trial: Trial) -> Problem | None:
    if trial.broken_invariant is None:
        return None
    name = trial.struck[-1].name if trial.struck else trial.name
    return Problem(
        Blame(name, "is where a fault breaks the invariant" if trial.struck else "breaks the invariant"), trial
    )


def _quantities(tree: Any, path: Path) -> Iterator[Path]:
    if type(tree) in _blame.NUMBERS:
        yield path
    elif isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _quantities(at(tree, (key,)), (*path, key))
