"""Running the trials of one check: each run alone, and then all of them together.

The search is breadth first, so the shortest case comes first. When the budget will not last, it picks at random.
"""

from collections import Counter, deque
from itertools import pairwise
from random import Random
from typing import NamedTuple

from saga_result.testing._judging.blame import unseen
from saga_result.testing._judging.judge import Judge
from saga_result.testing._judging.problems import Problem, forgotten, unreached
from saga_result.testing._judging.twins import Twins, Unsteady, check_fresh, check_steady
from saga_result.testing._reporting.progress import Progress
from saga_result.testing._reporting.tally import Tally
from saga_result.testing._trying.frontier import Frontier, Lead, after_strikes
from saga_result.testing._trying.lab import Lab
from saga_result.testing._trying.orders import in_each_order
from saga_result.testing._trying.plans import Fault, FaultPlan, Plan, run_at
from saga_result.testing._trying.records import Trial
from saga_result.testing._trying.turns import interleavings, serial_orders

_ABOUT_BRANCHES = (Fault.REFUSAL, Fault.CRASH, Fault.CANCELLATION)
_FEWER_ORDERS = 6  # For faults that are about one step, and not about how branches meet.


class Settings(NamedTuple):
    kinds: frozenset[Fault]
    orders: int
    seed: int
    budget: int
    durable: bool
    require_undos: bool


class Search:
    def __init__(self, lab: Lab, settings: Settings, progress: Progress) -> None:
        self._lab, self._settings, self._progress = lab, settings, progress
        self._twins = Twins(lab)
        self._judge = Judge(self._twins)
        self._frontier = Frontier(lab.menu, settings.kinds)
        self._orders = settings.orders if Fault.ORDER in settings.kinds else 1
        self._random = Random(settings.seed)
        self._queue: deque[Lead] = deque()
        self._longest: Counter[str] = Counter()  # The most steps that each run has taken with no fault.
        self.tally = Tally(self._judge.notes, self._frontier.never_refused)

    async def run(self, only: Plan | FaultPlan | None) -> None:
        try:
            if isinstance(only, FaultPlan):
                await self._try(await self._aimed(only), None)
            elif only is not None:
                await self._replay(only)
            else:
                await self._everything()
        except Unsteady as error:
            self.tally.problems = [error.problem]

    async def _everything(self) -> None:
        tally, first = self.tally, await self._lab.run(Plan())
        tally.observe(first)
        check_fresh(first, await self._lab.run(Plan(only=first.cast[0])))
        in_company = len(first.cast) > 1
        for number, letter in enumerate(first.cast):
            if await self._clean(Plan(only=letter if in_company else "")):
                await self._drain(parts_left=len(first.cast) - number + in_company)
            self._queue.clear()
        if in_company and not tally.problems:
            await self._together()
        if not any(not problem.trial.plan.strikes for problem in tally.problems):
            tally.problems += (forgotten(name, trial) for name, trial in tally.never_run())
        if self._settings.require_undos and not tally.problems:
            tally.problems += (unreached(name, trial) for name, trial in tally.unreached().items())
        for trial in tally.witnesses() if first.has_snapshot and not tally.problems else ():
            tally.note_pairs(unseen(await self._twins.closer(trial)))

    async def _clean(self, plan: Plan) -> bool:
        """Try one run with no fault, and say whether there is any point in going on."""
        before = len(self.tally.problems)
        if self._settings.durable and not await self._replayed(plan):  # It says best why a body is unsteady.
            return False
        trials = [trial async for trial in in_each_order(self._lab, plan, self._orders, self._settings.seed)]
        check_steady(trials[0], await self._lab.run(plan))
        sound = min(trials, key=lambda trial: (not trial.succeeded, bool(trial.breach), _switches(trial)))
        for trial in trials:
            problem = None if trial is sound else await self._judge.race(trial, sound)
            if self._take(trial, problem or await self._judge.verdict(trial), None):
                self._queue += self._frontier.after(trial, None)
        self._longest[sound.story.letter] = len(sound.deliveries)
        return len(self.tally.problems) == before

    async def _together(self) -> None:
        serial = [await self._lab.run(Plan(turns=turns)) for turns in serial_orders(self._longest)]
        for trial in serial:
            self._longest |= Counter(each.site.run for each in trial.deliveries)
        self._queue.append(Lead(serial[0].plan, None, switches=3))
        await self._drain(parts_left=3)
        if not self.tally.problems:
            self._queue += self._frontier.in_company(serial)
            await self._drain(parts_left=1)

    async def _drain(self, parts_left: int) -> None:
        """Follow the leads in the queue, and those that they give, within a share of the budget that is left."""
        queue, tally, began, followed = self._queue, self.tally, self.tally.trials, 0
        limit = began + max(1, (self._settings.budget - began) // parts_left)
        while queue and tally.trials < limit:
            each = max(1, (tally.trials - began) / max(1, followed))
            if not queue[0].switches and tally.trials + each * len(queue) > limit:
                queue.rotate(self._random.randrange(len(queue)))
            self._progress.show(tally.trials, len(queue))
            await self._follow(queue.popleft())
            followed += 1
        tally.untried += len(queue)
        queue.clear()

    async def _follow(self, lead: Lead) -> None:
        plan, kind = lead.plan, lead.kind
        if plan.turns:
            await self._try(trial := await self._lab.run(plan), kind)
            self._queue += self._interleaved(lead, trial) if lead.switches else ()
            return
        most = 1 if lead.is_pair else self._orders if kind in _ABOUT_BRANCHES else min(self._orders, _FEWER_ORDERS)
        async for trial in in_each_order(self._lab, plan, most, self._settings.seed):
            if await self._try(trial, kind, restarts=trial.plan.order == plan.order) and not lead.is_pair:
                self._queue += self._frontier.after(trial, kind)

    def _interleaved(self, lead: Lead, trial: Trial) -> list[Lead]:
        struck = {run_at(strike.position) for strike in lead.plan.strikes}
        lengths = {
            letter: max(len(trial.of_run(letter)), 0 if letter in struck else longest, 1)
            for letter, longest in self._longest.items()
        }
        switches = lead.switches if Fault.ORDER in self._settings.kinds else 0
        sample = self._orders if lead.kind is None else self._orders // 4
        orders = interleavings(lengths, switches, sample, Random(f"{self._settings.seed} {lead.plan}"))
        return [Lead(lead.plan._replace(turns=turns), lead.kind) for turns in orders if turns != lead.plan.turns]

    async def _try(self, trial: Trial, kind: Fault | None, *, restarts: bool = True) -> bool:
        passed = self._take(trial, await self._judge.verdict(trial), kind)
        plan = trial.plan
        is_plain = all(each.kind in (Fault.REFUSAL, Fault.CRASH) and not each.halfway for each in plan.strikes)
        if passed and restarts and self._settings.durable and is_plain and len(trial.stories) == 1 and not plan.durable:
            await self._replayed(plan, kind)
        return passed

    async def _replayed(self, plan: Plan, kind: Fault | None = None) -> bool:
        trial = await self._lab.run(plan._replace(durable=True))
        return self._take(trial, await self._judge.verdict(trial), kind)

    def _take(self, trial: Trial, problem: Problem | None, kind: Fault | None) -> bool:
        self.tally.observe(trial)
        if kind is None or kind in self._settings.kinds:
            self.tally.count(trial, problem, kind)
        if problem is None:
            self._twins.remember(trial)
        return problem is None

    async def _replay(self, plan: Plan) -> None:
        trial = await self._lab.run(plan)
        missed = [str(strike) for strike in plan.strikes if strike not in trial.plan.strikes]
        if missed and not trial.replays.divergence:
            raise ValueError(f"replay has nothing to strike at {missed[0]!r}: the saga or its failures have changed")
        if plan.strikes or plan.durable or len(trial.stories) > 1:
            await self._try(trial, None)
        else:
            await self._clean(plan)
        self._queue.clear()
        needs_the_rest = self.tally.never_run() or (self._settings.require_undos and not plan.strikes)
        if needs_the_rest and not self.tally.problems:  # Only the other trials can tell what is never run.
            await self._everything()

    async def _aimed(self, wish: FaultPlan) -> Trial:
        """Fit a plan to this saga, one fault at a time, since each changes what the next can reach."""
        trial = await self._lab.run(plan := Plan((), wish.order))
        if len(cast := trial.cast) > 1:
            trial = await self._lab.run(plan := plan._replace(turns="".join(cast[n % len(cast)] for n in wish.order)))
        for kind, pick in wish.faults:
            if strikes := list(self._frontier.strikes(trial, after_strikes(trial), [Fault(kind)])):
                trial = await self._lab.run(plan._replace(strikes=(*trial.plan.strikes, strikes[pick % len(strikes)])))
        return trial


def _switches(trial: Trial) -> int:
    """The order in which branches interleave least is the one that their author had in mind."""
    return sum(one.site.lane != two.site.lane for one, two in pairwise(trial.deliveries))
