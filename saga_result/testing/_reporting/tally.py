"""What the trials of one check add up to."""

import warnings
from collections import Counter
from collections.abc import Iterator

from saga_result._model.text import listing, printable
from saga_result.testing._judging.problems import Problem
from saga_result.testing._reporting.report import Report, counted
from saga_result.testing._trying.menu import Menu, name_of_key
from saga_result.testing._trying.plans import Fault
from saga_result.testing._trying.records import Trial
from saga_result.testing._trying.snapshots import same

_NO_STEPS = ("succeed", "fail", "parallel", "graph")

Pair = tuple[str, str]  # The names of an undo and of its action.


class Tally:
    def __init__(self, notes: dict[str, None], never_refused: dict[str, None]) -> None:
        self.name = ""
        self.trials = 0
        self.untried = 0  # The plans that were left when the budget ran out.
        self.problems: list[Problem] = []
        self._notes, self._never_refused = notes, never_refused
        self._faults: Counter[Fault] = Counter()
        self._steps: dict[str, None] = {}
        self._undos: dict[str, None] = {}
        self._reached: set[Pair] = set()
        self._witnesses: dict[Pair, Trial] = {}  # For each, the longest trial in which both succeeded.
        self._unseen: dict[Pair, bool] = {}
        self._dropped: dict[Pair, Trial] = {}
        self._bodies: set[str] = set()
        self._drops: dict[str, Trial] = {}
        self._changed = self._succeeded = False

    def observe(self, trial: Trial) -> None:
        self.name = self.name or " alongside ".join(story.name for story in trial.stories)
        is_plain = len(trial.stories) == 1 and not trial.plan.durable
        for each in trial.deliveries:
            undo = each.site.undo
            (self._undos if undo else self._steps)[each.name] = None
            if undo:
                self._reached.add(pair := (undo.name, undo.action))
                best = self._witnesses.get(pair)
                if is_plain and not undo.in_doubt and (best is None or _rank(trial) > _rank(best)):
                    self._witnesses[pair] = trial
        for pair in trial.atlas.dropped:
            self._dropped.setdefault(pair, trial)
        self._bodies |= trial.atlas.bodies
        self._changed = self._changed or not trial.has_snapshot or not same(trial.snapshots[0], trial.final)
        self._succeeded |= trial.succeeded
        if trial.drops and is_plain and trial.succeeded and all(each.done or each.strike for each in trial.deliveries):
            for drop in trial.drops:
                self._drops.setdefault(drop, trial)

    def count(self, trial: Trial, problem: Problem | None, kind: Fault | None) -> None:
        self.trials += 1
        self._faults.update([kind] if kind else [strike.kind for strike in trial.plan.strikes[-1:]])
        if trial.plan.order or len(trial.plan.turns) > 1:
            self._faults[Fault.ORDER] += 1
        if problem is not None:
            self.problems.append(problem)

    def witnesses(self) -> list[Trial]:
        """A few trials that between them run every undo that was reached."""
        return list(dict.fromkeys(self._witnesses.values()))

    def note_pairs(self, unseen: dict[Pair, bool]) -> None:
        self._unseen.update({pair: missed and self._unseen.get(pair, True) for pair, missed in unseen.items()})

    def unreached(self) -> dict[str, Trial]:
        """The undos that were pushed and never run, each with a trial that pushed it."""
        left = ((pair[0], trial) for pair, trial in self._dropped.items() if pair not in self._reached)
        return {name: trial for name, trial in left if name != "succeed"}

    def never_run(self) -> list[tuple[str, Trial]]:
        """Sagas that a body kept and let go of, and that no trial ran."""
        ran = {*self._steps, *self._undos, *_NO_STEPS, *self._bodies}
        ran.update(name for name, _ in self._reached)
        return [(name, trial) for name, trial in self._drops.items() if name not in ran]

    def report(self, menu: Menu, seed: int, whole: bool) -> Report:
        """`whole` says that this was a full search, in which what is missing is worth a note."""
        return Report(
            self.name,
            self.trials,
            {kind: self._faults[kind] for kind in Fault if self._faults[kind]},
            tuple(self._steps),
            tuple(self._undos),
            tuple(self.unreached()),
            tuple(map(printable, [*self._notes, *(self._gaps(menu, seed) if whole else ())])),
        )

    def _gaps(self, menu: Menu, seed: int) -> Iterator[str]:
        if self.untried:
            yield f"a sample, with seed={seed}: the budget ran out with at least {counted(self.untried, 'trial')} to go"
        if self._never_refused:
            yield f"never refused, for want of a declared error: {listing(list(self._never_refused))}"
        if menu.unbuilt:
            yield f"errors that could not be built, so list them in failures=: {listing(list(menu.unbuilt))}"
        if unused := [name for name in map(name_of_key, menu.given) if name not in {**self._steps, **self._undos}]:
            yield f"in failures, but never called: {listing(unused)}"
        if self._changed:
            for undo, action in (pair for pair, missed in self._unseen.items() if missed):
                yield f"{action} and its undo {undo} changed nothing that the snapshot sees"
            return
        yield (note := "every trial ended with the snapshot that it began with: does the snapshot see the steps?")
        if self._succeeded:  # Then the check has proved nothing, and a test seldom reads the report.
            warnings.warn(note, stacklevel=1)


def _rank(trial: Trial) -> tuple[int, int]:
    return -len(trial.plan.strikes), len(trial.deliveries)
