"""Running the other trials that a verdict needs, and noticing when one plan gives two courses."""

from collections.abc import Container
from typing import NamedTuple

from saga_result._model.step import Verdict
from saga_result.testing._judging.problems import Blame, Problem
from saga_result.testing._trying.lab import Lab
from saga_result.testing._trying.plans import Plan
from saga_result.testing._trying.records import Trial
from saga_result.testing._trying.snapshots import differences

_UNSTEADY = (
    "Make setup build everything anew, draw ids and read the clock only in steps, and leave them out of the "
    "snapshot with ignore=[...]."
)

Move = tuple[str, str, Verdict]


class Unsteady(Exception):
    """One plan gave two courses, so no verdict can be trusted."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class Summary(NamedTuple):
    """As much of a trial as is kept. The trial itself holds its whole world."""

    outcomes: list[str]
    course: list[Move]
    final: object


class Twins:
    def __init__(self, lab: Lab) -> None:
        self.run = lab.run
        self.passed: set[Plan] = set()
        self._summaries: dict[Plan, Summary] = {}
        self._moves: dict[Move, Move] = {}  # Trials mostly make the same ones, so each is kept once.

    def remember(self, trial: Trial) -> None:
        """It has passed."""
        self.passed.add(trial.plan)
        self._summaries[trial.plan] = self._summary_of(trial)

    async def summary(self, plan: Plan) -> Summary:
        if plan not in self._summaries:
            self._summaries[plan] = self._summary_of(await self.run(plan))
        return self._summaries[plan]

    def _summary_of(self, trial: Trial) -> Summary:
        return Summary(trial.outcomes, [self._moves.setdefault(move, move) for move in trial.course], trial.final)

    async def closer(self, trial: Trial, snapshots: Container[int] | None = None) -> Trial:
        """Run a trial again with more snapshots. To take them all every time would cost a factor of its length."""
        again = await self.run(trial.plan, range(len(trial.deliveries)) if snapshots is None else snapshots)
        if again.course != trial.course:
            check_steady(trial, again)
        return again


def check_fresh(first: Trial, second: Trial) -> None:
    if found := differences(first.snapshots[0], second.snapshots[0]):
        blame = Blame(first.name, "starts from another snapshot each time", _UNSTEADY)
        raise Unsteady(Problem(blame, second, found, "at the start, against the first run"))


def check_steady(first: Trial, second: Trial) -> None:
    """Compare two runs of one plan."""
    check_fresh(first, second)
    found = differences(first.final, second.final)
    if found or first.course != second.course or first.outcomes != second.outcomes:
        strays = [two[1] for one, two in zip(first.course, second.course, strict=False) if one != two]
        blame = Blame((*strays, first.name)[0], "runs differently on two runs that should be alike", _UNSTEADY)
        raise Unsteady(Problem(blame, second, found, "against the first run"))
