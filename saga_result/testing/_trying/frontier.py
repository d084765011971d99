"""Which faults to try next, given a trial that has passed.

Each such trial is searched for spots that no earlier one reached, and each of those gets every fault. A spot is a call
together with the one before it in its lane, and whether that succeeded. So a fallback is new, and so is the step after
it, but the rest of the saga is not tried again after every fallback, and trials grow with the number of steps.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from saga_result.testing._trying.menu import Menu
from saga_result.testing._trying.plans import Fault, Plan, Strike, run_at
from saga_result.testing._trying.records import Delivery, Trial

_STOPPING = (Fault.REFUSAL, Fault.CRASH)
_AFTER_A_STOP = frozenset({Fault.DUPLICATE, Fault.LOST_REPLY, Fault.LATE, Fault.UNDO_FAILURE})
_MOST_STRIKES = 12
_MOST_ON_ONE_STEP = 3  # A saga may try again for as long as it is refused.


class Lead(NamedTuple):
    """A plan that is worth a trial."""

    plan: Plan
    kind: Fault | None  # The fault that it is about.
    is_pair: bool = False  # Whether its last fault is there only to have the one before it undone.
    switches: int = 0  # For several runs, how thoroughly to interleave it: see `turns.interleavings`.


class Frontier:
    def __init__(self, menu: Menu, wanted: frozenset[Fault]) -> None:
        self.never_refused: dict[str, None] = {}
        self._menu = menu
        # Undos run only after a failure, so some are needed even if they are not what is being checked.
        needs_stops = wanted.isdisjoint(_STOPPING) and wanted & _AFTER_A_STOP
        self._kinds = [kind for kind in Fault if kind in wanted or (needs_stops and kind in _STOPPING)]
        self._seen: set[object] = set()

    def after(self, trial: Trial, kind: Fault | None) -> Iterator[Lead]:
        """For a trial of one run. `kind` is what it was about."""
        strikes, open_to = trial.plan.strikes, after_strikes(trial)
        last = strikes[-1] if strikes else None
        if len(strikes) >= _MOST_STRIKES:
            return
        if last and (kind in (Fault.DUPLICATE, Fault.LOST_REPLY, Fault.LATE) or last.halfway):
            stops = self._stops_after_a_repeat(trial, open_to, last)
            yield from (Lead(trial.plan.plus(strike), kind, is_pair=True) for strike in stops)
            if kind is not Fault.LOST_REPLY:
                return
        yield from (Lead(trial.plan.plus(strike), strike.kind) for strike in self._fresh(trial, open_to, kind))

    def _stops_after_a_repeat(self, trial: Trial, open_to: Sequence[Delivery], repeat: Strike) -> list[Strike]:
        """What a repeat has spoiled may show only when the step is undone: so fail the next step, and the last."""
        steps = [each for each in open_to if each.site.undo is None]
        landed = any(each.heard and each.done and not each.site.undo for each in trial.at_position(repeat.position))
        if not landed or (repeat.kind is Fault.LATE and repeat.moment):
            return []
        return [stop for each in dict.fromkeys(steps[:1] + steps[-1:]) for stop in self._a_stop(trial, each)]

    def _a_stop(self, trial: Trial, delivery: Delivery) -> list[Strike]:
        return list(islice(self.strikes(trial, [delivery], [kind for kind in _STOPPING if kind in self._kinds]), 1))

    def _fresh(self, trial: Trial, open_to: Sequence[Delivery], kind: Fault | None) -> Iterator[Strike]:
        hits = Counter(each.name for each in trial.struck)
        open_to = [each for each in open_to if hits[each.name] < _MOST_ON_ONE_STEP]
        if kind is Fault.LOST_REPLY:  # It goes the way of a crash, but a precompensation now has work to do.
            open_to = [each for each in open_to if each.site.undo and each.site.undo.in_doubt]
        spots = _spots(trial, kind is Fault.LOST_REPLY) if open_to else {}
        fresh = [each for each in open_to if spots[each.site.position] not in self._seen]
        self._seen.update(spots[each.site.position] for each in fresh)
        yield from self.strikes(trial, fresh, self._kinds)
        steps = [each for each in open_to if each.site.undo is None]
        if steps and steps[-1] not in fresh and not set(fresh).isdisjoint(steps):
            # A failure at the very end runs every undo of the new path.
            yield from self.strikes(trial, steps[-1:], [kind for kind in self._kinds if kind in _STOPPING])

    def in_company(self, serial: Sequence[Trial]) -> Iterator[Lead]:
        """For several runs, from trials with no fault. Each run has had every fault alone, so these are fewer.

        Each step fails in one way, and in all ways if the saga handles its exceptions. Then two runs fail together.
        """
        seen: set[tuple[str, str]] = set()
        last_stops: dict[str, list[Strike]] = {}
        for trial in serial:
            steps = [each for each in after_strikes(trial) if each.site.undo is None]
            lasts = {each.site.run: each for each in steps}
            for each in (each for each in steps if (each.site.position, each.name) not in seen):
                seen.add((each.site.position, each.name))
                site, stop = each.site, self._a_stop(trial, each)
                if each is lasts[site.run]:
                    last_stops[site.run] = stop
                kinds = [kind for kind in self._kinds if kind in (*_STOPPING, Fault.LOST_REPLY, Fault.LATE)]
                is_handled = site.retry or site.precompensation or site.catches
                others = self.strikes(
                    trial, [each], kinds if is_handled else [Fault.REFUSAL] * (Fault.REFUSAL in kinds)
                )
                for strike in dict.fromkeys((*stop, *(strike for strike in others if not strike.moment))):
                    thorough = each is lasts[site.run] and strike in stop
                    yield Lead(trial.plan.plus(strike), strike.kind, switches=2 if thorough else 1)
        for one, other in combinations([strike for stops in last_stops.values() for strike in stops], 2):
            yield Lead(Plan((one, other), turns=run_at(one.position)), one.kind, switches=2)

    def strikes(self, trial: Trial, deliveries: Iterable[Delivery], kinds: Sequence[Fault]) -> Iterator[Strike]:
        for each in deliveries:
            for kind in kinds:
                strikes = list(self._menu.strikes(kind, each, trial.policy))
                if kind is Fault.REFUSAL and not strikes and each.site.undo is None and not each.site.step.waits:
                    self.never_refused[each.name] = None
                yield from strikes


def after_strikes(trial: Trial) -> list[Delivery]:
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
            what = (site.run, lane and re.sub(r"\d+b", "b", lane), each.name)
            counts[what] += 1
            calls[site.position] = (what, counts[what])
            undone = site.undo and (site.undo.action, site.undo.in_doubt, lost)
            spots[site.position] = (calls[site.position], latest.get(lane), undone)
        latest[lane] = (calls[site.position], each.done or (each.refused and type(each.reply.payload).__name__))
    return spots
