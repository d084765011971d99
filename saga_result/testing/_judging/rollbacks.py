"""What a rollback must restore.

A `Span` is a stretch of a trial that ends in a rollback: the whole of a run that failed, or a `lash` that met a
refusal. What the steps in it did must be gone at its end, except for what a `commit` or a `pivot` kept and what other
branches did meanwhile. Where kept and reversed steps change the same place in turn, no one value is right, so that
place is left to the trials that fail before the commit.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from saga_result._core.surroundings import Scope
from saga_result._model.saga import Commit, Compensate, Precompensate
from saga_result.testing._trying.atlas import Atlas, outwards
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import Difference, Path, at, children, differences, same


class Fate(Enum):
    REVERSED = auto()
    KEPT = auto()
    OPEN = auto()  # Either is sound.


class Span(NamedTuple):
    fates: list[tuple[Delivery, Fate]]  # Of the deliveries that ran.

    @property
    def reversed(self) -> list[Delivery]:
        return [delivery for delivery, fate in self.fates if fate is Fate.REVERSED]

    def stretches(self) -> list[tuple[Fate, int, int]]:
        """Each run of like fates, with the snapshots before and after it."""
        runs = [(fate, [pair[0].index for pair in run]) for fate, run in groupby(self.fates, lambda pair: pair[1])]
        return [(fate, indices[0], indices[-1] + 1) for fate, indices in runs]


def spans(trial: Trial, harmless: bool) -> list[Span]:
    """`harmless` says that the trial ended just as it does when no reply is lost."""
    found = []
    if trial.atlas.recoveries and not trial.story.rollback_errors:
        inside: dict[Scope, list[int]] = {scope: [] for scope in trial.atlas.recoveries}
        for each in trial.deliveries:
            for scope in outwards(each.site.scope) if each.ran else ():
                if scope in inside:
                    inside[scope].append(each.index)
        for scope, indices in inside.items():
            if indices:
                found.append(_span(trial, trial.deliveries[indices[0] : indices[-1] + 1], scope, harmless))
    if not trial.succeeded and not trial.adrift:
        found.append(_span(trial, trial.deliveries, None, trial.end.raised))
    return [span for span in found if span.reversed]


def _span(trial: Trial, deliveries: Sequence[Delivery], scope: Scope | None, lenient: bool) -> Span:
    fates = {each: _fate(trial.atlas, each, scope) for each in deliveries if each.ran}
    if Fate.OPEN in fates.values():
        # The undo of `commit(step)` cannot reverse it, and makes amends in some other way.
        around = {
            each for delivery, fate in fates.items() if fate is Fate.OPEN for each in outwards(delivery.site.scope)
        }
        amending = {each for each in around if type(each.node.source) is Commit}
        fates.update({each: Fate.OPEN for each in fates if each.site.undo and each.site.undo.scope in amending})
    if trial.doubts and not any(each.site.undo and fate is Fate.REVERSED for each, fate in fates.items()):
        # Nothing was undone around them, so steps that were never meant to be undone may stand.
        for doubt in trial.doubts:
            kinds = {type(each.node) for each in outwards(doubt.site.scope)}
            if fates.get(doubt) is Fate.REVERSED and kinds.isdisjoint((Compensate, Precompensate)):
                earlier = (_fate(trial.atlas, each, None) for each in trial.deliveries[: doubt.index])
                if lenient or Commit in kinds or Fate.KEPT in earlier:
                    fates[doubt] = Fate.OPEN
    return Span(list(fates.items()))


def _fate(atlas: Atlas, delivery: Delivery, span: Scope | None) -> Fate:
    for pivot in atlas.pivots[delivery.site.pivots :]:
        around = outwards(pivot)
        if span is None or span in around:
            inside = around if span is None else around[: around.index(span)]
            return Fate.KEPT if atlas.pushers.isdisjoint(inside) else Fate.OPEN
    fate, scope, commit = Fate.REVERSED, delivery.site.scope, None
    while scope is not span:
        if scope is None:
            return Fate.KEPT
        if scope in atlas.commits:
            fate, commit = Fate.KEPT, scope
        elif commit and fate is Fate.KEPT and scope in atlas.pushers:
            # `with_compensation(commit(steps), undo)` trades many undos for one. Any other undo may mean anything.
            traded = atlas.commits[commit] and scope.node.source is commit.node
            fate = Fate.REVERSED if traded else Fate.OPEN
        scope = scope.outer
    return fate


def needed_snapshots(trial: Trial, span: Span) -> list[int]:
    """Those at the span's start and after each stretch. The trial's own first and last serve where they can."""
    stretches = span.stretches()
    marks = [stretches[0][1], *(end for _, _, end in stretches)]
    if not any(each.ran for each in trial.deliveries[: marks[0]]):
        marks[0] = 0
    if not any(trial.deliveries[index].ran for index in range(marks[-1], len(trial.deliveries))):
        marks[-1] = len(trial.deliveries)
    return marks


def unrestored(span: Span, states: Sequence[object]) -> list[Difference]:
    """`states` are the span's `needed_snapshots`."""
    fates = [fate for fate, _, _ in span.stretches()]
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
