"""What the trials of one check add up to."""

import warnings
from collections import Counter
from collections.abc import Iterable

from saga_result._model.step import Step
from saga_result._model.text import listing, printable
from saga_result.testing._judge import Problem
from saga_result.testing._menu import name_of_key
from saga_result.testing._plans import Fault
from saga_result.testing._records import Trial
from saga_result.testing._report import Report
from saga_result.testing._snapshots import same

_NO_STEPS = ("succeed", "fail", "parallel", "graph")


class Tally:
    def __init__(self, notes: dict[str, None]) -> None:
        self.name = "saga"
        self.trials = 0
        self.problems: list[Problem] = []
        self.never_refused: dict[str, None] = {}
        self._notes = notes
        self._faults: Counter[Fault] = Counter()
        self._steps: dict[str, None] = {}
        self._undos: dict[str, None] = {}
        self._reached: set[tuple[str, str]] = set()
        self._dropped: dict[tuple[str, str], None] = {}
        self._bodies: set[str] = set()
        self._drops: dict[str, Trial] = {}
        self._changed = self._succeeded = False

    def observe(self, trial: Trial) -> None:
        self.name = trial.name
        for each in trial.deliveries:
            undo = each.site.undo
            (self._undos if undo else self._steps)[each.name] = None
            if undo:
                self._reached.add((undo.name, undo.action))
        self._dropped.update(dict.fromkeys(trial.atlas.dropped))
        self._bodies |= trial.atlas.bodies
        self._changed = self._changed or not same(trial.snapshots[0], trial.final)
        self._succeeded |= trial.succeeded
        if trial.drops and trial.succeeded and all(each.done or each.strike for each in trial.deliveries):
            for drop in trial.drops:
                self._drops.setdefault(drop, trial)

    def count(self, trial: Trial, problem: Problem | None) -> None:
        self.trials += 1
        self._faults.update([strike.kind for strike in trial.plan.strikes[-1:]])
        if trial.plan.order:
            self._faults[Fault.ORDER] += 1
        if problem is not None:
            self.problems.append(problem)

    def never_run(self) -> list[tuple[str, Trial]]:
        """Sagas that a body kept and let go of, and that no trial ran."""
        ran = {*self._steps, *self._undos, *_NO_STEPS, *self._bodies}
        ran.update(name for name, _ in self._reached)
        return [(name, trial) for name, trial in self._drops.items() if name not in ran]

    def report(self, given: Iterable[Step | str], whole: bool) -> Report:
        """`whole` says that this was a full search, in which what is missing is worth a note."""
        notes = list(self._notes)
        if whole:
            unused = [name for name in map(name_of_key, given) if name not in {**self._steps, **self._undos}]
            if self.never_refused:
                notes.append(f"never refused, for want of a declared error: {listing(list(self.never_refused))}")
            if unused:
                notes.append(f"in failures, but never called: {listing(unused)}")
            if not self._changed:
                notes.append("every trial ended with the snapshot that it began with: does the snapshot see the steps?")
                if self._succeeded:  # Then the check has proved nothing, and a test seldom reads the report.
                    warnings.warn(notes[-1], stacklevel=1)
        unreached = [name for name, action in self._dropped if (name, action) not in self._reached]
        return Report(
            self.name,
            self.trials,
            {kind: self._faults[kind] for kind in Fault if self._faults[kind]},
            tuple(self._steps),
            tuple(self._undos),
            tuple(name for name in dict.fromkeys(unreached) if name != "succeed"),
            tuple(map(printable, notes)),
        )
