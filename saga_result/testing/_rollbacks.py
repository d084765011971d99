"""What a rollback must restore.

A `Window` is a stretch of a trial that ends in a rollback: the whole of a run that failed, or a `lash` that met a
refusal. What the steps in it did must be gone at its end, except for what a `commit` kept and what other branches did
meanwhile. Where kept and reversed steps change the same place in turn, no one value is right, so that place is left
to the trials that fail before the commit.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from saga_result._core.scopes import Committing, Compensating, Precompensating
from saga_result._model.saga import Commit
from saga_result.testing._records import Delivery, Trial
from saga_result.testing._scopes import Probe, outwards
from saga_result.testing._snapshots import Difference, Path, at, children, differences, same


class Fate(Enum):
    REVERSED = auto()
    KEPT = auto()
    OPEN = auto()  # Either is sound.


class Window(NamedTuple):
    fates: list[tuple[Delivery, Fate]]  # Of the deliveries that ran.

    @property
    def reversed(self) -> list[Delivery]:
        return [delivery for delivery, fate in self.fates if fate is Fate.REVERSED]

    def stretches(self) -> list[tuple[Fate, int, int]]:
        """Each run of like fates, with the snapshots before and after it."""
        runs = [(fate, [pair[0].index for pair in run]) for fate, run in groupby(self.fates, lambda pair: pair[1])]
        return [(fate, indices[0], indices[-1] + 1) for fate, indices in runs]


def windows(trial: Trial, harmless: bool) -> list[Window]:
    """`harmless` says that the trial ended just as it does when no reply is lost."""
    found = []
    if trial.atlas.recoveries and not trial.rollback_errors:
        inside: dict[Probe, list[int]] = {scope: [] for scope in trial.atlas.recoveries}
        for each in trial.deliveries:
            for scope in outwards(each.site.scope) if each.ran else ():
                if scope in inside:
                    inside[scope].append(each.index)
        for scope, indices in inside.items():
            if indices:
                found.append(_window(trial, trial.deliveries[indices[0] : indices[-1] + 1], scope, harmless))
    if not trial.succeeded and not trial.adrift:
        found.append(_window(trial, trial.deliveries, None, trial.end.raised))
    return [window for window in found if window.reversed]


def _window(trial: Trial, deliveries: Sequence[Delivery], scope: Probe | None, lenient: bool) -> Window:
    fates = {each: _fate(each, scope) for each in deliveries if each.ran}
    if Fate.OPEN in fates.values():
        # The undo of `commit(step)` cannot reverse it, and makes amends in some other way.
        around = {
            each for delivery, fate in fates.items() if fate is Fate.OPEN for each in outwards(delivery.site.scope)
        }
        amending = {each for each in around if each.node is not None and type(each.node.source) is Commit}
        fates.update({each: Fate.OPEN for each in fates if each.site.undo and each.site.undo.scope in amending})
    if trial.doubts and not any(each.site.undo and fate is Fate.REVERSED for each, fate in fates.items()):
        # Nothing was undone around them, so steps that were never meant to be undone may stand.
        for doubt in trial.doubts:
            kinds = {each.kind for each in outwards(doubt.site.scope)}
            if fates.get(doubt) is Fate.REVERSED and kinds.isdisjoint((Compensating, Precompensating)):
                earlier = (_fate(each, None) for each in trial.deliveries[: doubt.index])
                if lenient or Committing in kinds or Fate.KEPT in earlier:
                    fates[doubt] = Fate.OPEN
    return Window(list(fates.items()))


def _fate(delivery: Delivery, window: Probe | None) -> Fate:
    fate, scope, commit = Fate.REVERSED, delivery.site.scope, None
    while scope is not window:
        if scope is None:
            return Fate.KEPT
        if scope.committed:
            fate, commit = Fate.KEPT, scope
        elif commit and fate is Fate.KEPT and scope.pushed:
            # `with_compensation(commit(steps), undo)` trades many undos for one. Any other undo may mean anything.
            traded = commit.dropped and scope.node is not None and scope.node.source is commit.node
            fate = Fate.REVERSED if traded else Fate.OPEN
        scope = scope.outer
    return fate


def needed_snapshots(trial: Trial, window: Window) -> list[int]:
    """Those at the window's start and after each stretch. The trial's own first and last serve where they can."""
    stretches = window.stretches()
    marks = [stretches[0][1], *(end for _, _, end in stretches)]
    if not any(each.ran for each in trial.deliveries[: marks[0]]):
        marks[0] = 0
    if not any(trial.deliveries[index].ran for index in range(marks[-1], len(trial.deliveries))):
        marks[-1] = len(trial.deliveries)
    return marks


def unrestored(window: Window, states: Sequence[object]) -> list[Difference]:
    """`states` are the window's `needed_snapshots`."""
    fates = [fate for fate, _, _ in window.stretches()]
    if fates in ([Fate.REVERSED], [Fate.KEPT, Fate.REVERSED]):
        return differences(states[-2], states[-1])
    return _unrestored(fates, states, ())


def _unrestored(fates: Sequence[Fate], states: Sequence[object], path: Path) -> list[Difference]:
    changes = [index for index in range(len(fates)) if not same(states[index], states[index + 1])]
    kept = [index for index in changes if fates[index] is not Fate.REVERSED]
    if not kept:
        return differences(states[0], states[-1], path)
    if (keys := children(states)) is not None:
        parts = ((key, [at(state, (key,)) for state in states]) for key in keys)
        return [each for key, part in parts for each in _unrestored(fates, part, (*path, key))]
    if any(fates[index] is not Fate.KEPT for index in changes if index <= kept[-1]):
        return []
    if same(states[0], states[-1]) and Fate.REVERSED in fates[: kept[-1]]:
        return []  # An earlier step's undo took along what the kept step had built on it.
    return differences(states[kept[-1] + 1], states[-1], path)
