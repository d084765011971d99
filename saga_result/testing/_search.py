"""Choosing the trials.

The search is breadth first, so the shortest case comes first. Each trial that passes is searched for spots that no
earlier one reached, and each such spot gets every fault. A spot is a call together with the one before it in its
lane, and whether that succeeded. So a fallback is new, and so is the step after it, but the rest of the saga is not
tried again after every fallback, and the number of trials grows with the number of steps.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

from saga_result.testing._blame import Blame
from saga_result.testing._judge import Judge, Problem, Unsteady, forgotten, unsteady
from saga_result.testing._orders import in_each_order
from saga_result.testing._plans import Fault, FaultPlan, Plan, Strike
from saga_result.testing._records import Delivery, Trial
from saga_result.testing._tally import Tally
from saga_result.testing._trials import Lab

_STOPPING = frozenset({Fault.REFUSAL, Fault.CRASH})
_REPEATING = frozenset({Fault.DUPLICATE, Fault.LOST_REPLY})
_ON_UNDOS = _REPEATING | {Fault.UNDO_FAILURE}
_FEWER_ORDERS = 6  # For faults that are about one step, and not about how branches meet.
_MOST_STRIKES = 12
_MOST_ON_ONE_STEP = 3  # A saga may try again for as long as it is refused.


class Search:
    def __init__(self, lab: Lab, kinds: frozenset[Fault], orders: int, seed: int) -> None:
        self._lab = lab
        self._judge = Judge(lab)
        self._wanted = kinds
        # Undos run only after a failure, so some are needed even if they are not what is being checked.
        self._kinds = kinds | _STOPPING if kinds.isdisjoint(_STOPPING) and kinds & _ON_UNDOS else kinds
        self._orders = orders if Fault.ORDER in kinds else 1
        self._seed = seed
        self._seen: set[object] = set()
        self._queue: deque[Plan] = deque()
        self.tally = Tally(self._judge.notes)

    async def run(self, only: Plan | FaultPlan | None) -> None:
        try:
            if isinstance(only, FaultPlan):
                await self._one(await self._aimed(only))
            elif only is not None:
                await self._replay(only)
            elif await self._clean(Plan()):
                await self._faulted()
        except Unsteady as error:
            self.tally.problems = [error.problem]

    async def _clean(self, plan: Plan) -> bool:
        """Run with no fault, and say whether there is any point in going on."""
        trials = [trial async for trial in in_each_order(self._lab, plan, self._orders, self._seed)]
        if problem := unsteady(trials[0], await self._lab.run(plan)):
            raise Unsteady(problem)
        sound = min(trials, key=lambda trial: (not trial.succeeded, bool(trial.broken_invariant), _switches(trial)))
        for trial in trials:
            problem = None if trial is sound else await self._judge.race(trial, sound)
            self._take(trial, problem or await self._verdict(trial))
        return not self.tally.problems

    async def _faulted(self) -> None:
        while self._queue:
            plan = self._queue.popleft()
            most = min(self._orders, _FEWER_ORDERS) if plan.strikes[-1].kind in _ON_UNDOS else self._orders
            async for trial in in_each_order(self._lab, plan, most, self._seed):
                self._take(trial, await self._verdict(trial), plan.strikes[-1].kind)
        for drop, trial in self.tally.never_run():
            self.tally.problems.append(forgotten(drop, trial))

    async def _replay(self, plan: Plan) -> None:
        trial = await self._lab.run(plan)
        if missed := [str(strike) for strike in plan.strikes if strike not in trial.plan.strikes]:
            raise ValueError(f"replay has nothing to strike at {missed[0]!r}: the saga or its failures have changed")
        await (self._one(trial) if plan.strikes else self._clean(plan))
        if self.tally.never_run() and not self.tally.problems:  # Only the other trials can tell if it is ever run.
            await self.run(None)

    async def _one(self, trial: Trial) -> None:
        self._take(trial, await self._verdict(trial))

    async def _aimed(self, wish: FaultPlan) -> Trial:
        """Fit a plan to this saga, one fault at a time, since each changes what the next can reach."""
        trial = await self._lab.run(Plan((), wish.order))
        for kind, pick in wish.faults:
            if strikes := list(self._strikes(trial, _after_strikes(trial), [Fault(kind)])):
                trial = await self._lab.run(Plan(trial.plan.strikes, wish.order).plus(strikes[pick % len(strikes)]))
        return trial

    async def _verdict(self, trial: Trial) -> Problem | None:
        problem = await self._judge.verdict(trial)
        if problem is None and not trial.deliveries:
            return Problem(Blame(trial.name, "runs no step, so there is nothing to check"), trial)
        return problem

    def _take(self, trial: Trial, problem: Problem | None, kind: Fault | None = None) -> None:
        self.tally.observe(trial)
        if kind is None or kind in self._wanted:
            self.tally.count(trial, problem)
        if problem is None and kind is not Fault.DUPLICATE:
            self._judge.remember(trial)
            if len(trial.plan.strikes) < _MOST_STRIKES:
                self._queue += (trial.plan.plus(strike) for strike in self._further(trial, kind))

    def _further(self, trial: Trial, kind: Fault | None) -> Iterator[Strike]:
        hits = Counter(each.name for each in trial.struck)
        open_to = [each for each in _after_strikes(trial) if hits[each.name] < _MOST_ON_ONE_STEP]
        if kind is Fault.LOST_REPLY:  # It goes the way of a crash, but a precompensation now has work to do.
            open_to = [each for each in open_to if each.site.undo and each.site.undo.in_doubt]
        spots = _spots(trial, kind is Fault.LOST_REPLY) if open_to else {}
        fresh = [each for each in open_to if spots[each.site.position] not in self._seen]
        self._seen.update(spots[each.site.position] for each in fresh)
        yield from self._strikes(trial, fresh, [kind for kind in Fault if kind in self._kinds])
        steps = [each for each in open_to if each.site.undo is None]
        if steps and steps[-1] not in fresh and not set(fresh).isdisjoint(steps):
            # A failure at the very end runs every undo of the new path.
            yield from self._strikes(trial, steps[-1:], sorted(self._kinds & _STOPPING))

    def _strikes(self, trial: Trial, deliveries: Iterable[Delivery], kinds: list[Fault]) -> Iterator[Strike]:
        for each in deliveries:
            for kind in kinds:
                variants = self._lab.menu.variants(kind, each.site, trial.policy)
                if kind is Fault.REFUSAL and not variants and each.site.undo is None:
                    self.tally.never_refused[each.name] = None
                yield from (Strike(kind, each.site.position, variant) for variant in range(len(variants)))


def _switches(trial: Trial) -> int:
    """The order in which branches interleave least is the one that their author had in mind."""
    return sum(one.site.lane != two.site.lane for one, two in pairwise(trial.deliveries))


def _after_strikes(trial: Trial) -> list[Delivery]:
    """The first attempt at each call that began after the last strike."""
    first: dict[str, Delivery] = {}
    for each in trial.deliveries:
        first.setdefault(each.site.position, each)
    last = trial.struck[-1].index if trial.struck else -1
    return [each for each in first.values() if each.index > last]


def _spots(trial: Trial, lost: bool) -> dict[str, object]:
    """Name each call in a way that survives the shift in positions that a fallback causes."""
    spots: dict[str, object] = {}
    calls: dict[str, object] = {}
    latest: dict[str, object] = {}
    counts: Counter[object] = Counter()
    for each in trial.deliveries:
        site, lane = each.site, each.site.lane
        if site.position not in spots:
            what = (lane and re.sub(r"\d+b", "b", lane), each.name)
            counts[what] += 1
            calls[site.position] = (what, counts[what])
            undone = site.undo and (site.undo.action, site.undo.in_doubt, lost)
            spots[site.position] = (calls[site.position], latest.get(lane), undone)
        latest[lane] = (calls[site.position], each.done or (each.refused and type(each.reply.payload).__name__))
    return spots
