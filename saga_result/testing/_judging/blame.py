"""Naming the step or undo most likely at fault. Every trial here has a snapshot after each delivery."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from saga_result.testing._judging.problems import Blame
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.records import Delivery, Trial
from saga_result.testing._trying.snapshots import NUMBERS, Mark, Path, at, same, shown_path


@dataclass
class _Pair:
    """An action and its undo, which should cancel out."""

    actions: list[Delivery] = field(default_factory=list)
    undos: list[Delivery] = field(default_factory=list)


def change(trial: Trial, delivery: Delivery, path: Path = ()) -> tuple[Any, Any] | None:
    before, after = (at(trial.snapshots[delivery.index + offset], path) for offset in (0, 1))
    return None if same(before, after) else (before, after)


def net(trial: Trial, deliveries: Iterable[Delivery], path: Path) -> dict[object, float]:
    """What these deliveries together add at `path` and take from it, whatever others do between them."""
    total: Counter[object] = Counter()
    amount = 0.0
    for before, after in filter(None, (change(trial, each, path) for each in deliveries)):
        if type(before) in NUMBERS and type(after) in NUMBERS:
            amount += float(after) - float(before)
        else:
            total.update(map(repr, after if type(after) is list else [after]))
            total.subtract(map(repr, before if type(before) is list else [before]))
    return {key: count for key, count in (*total.items(), (None, round(amount, 9))) if count}


def not_idempotent(name: str) -> Blame:
    return Blame(
        name, "is not idempotent: it takes effect again", "Make it do nothing for a step_info().key it has seen."
    )


def repeated(trial: Trial, deliveries: Sequence[Delivery], path: Path) -> Blame | None:
    changed = set()
    for each in deliveries:
        if change(trial, each, path):
            if each.site.position in changed:
                return not_idempotent(each.name)
            changed.add(each.site.position)
    return None


def for_rollback(trial: Trial, deliveries: Sequence[Delivery], path: Path) -> Blame:
    """Who left `path` wrong, among the deliveries that should have cancelled out."""
    if blame := repeated(trial, deliveries, path):
        return blame
    pairs = _pairs(trial, deliveries)
    bare = [each for pair in pairs if not pair.undos for each in pair.actions if change(trial, each, path)]
    if net(trial, bare, path):
        return _not_undone(trial, next((each for each in bare if not each.done), bare[-1]))
    touching = [
        pair for pair in pairs if pair.undos and any(change(trial, each, path) for each in pair.actions + pair.undos)
    ]
    suspects = [pair for pair in touching if net(trial, pair.actions + pair.undos, path)] or touching
    if not suspects:
        return _not_undone(trial, (bare or deliveries)[-1])
    return _wrong_undo(trial, max(suspects, key=lambda pair: pair.undos[-1].index), touching, path)


def _pairs(trial: Trial, deliveries: Sequence[Delivery]) -> list[_Pair]:
    pairs: defaultdict[object, _Pair] = defaultdict(_Pair)
    for each in trial.deliveries:
        if (undo := each.site.undo) and deliveries[0].index <= each.index:
            pairs[undo.scope or undo.identity].undos.append(each)
    for each in deliveries:
        if each.site.undo is None:
            pairs[next((scope for scope in outwards(each.site.scope) if scope in pairs), each)].actions.append(each)
    return list(pairs.values())


def _not_undone(trial: Trial, culprit: Delivery) -> Blame:
    if culprit.refused:
        return Blame(culprit.name, "takes effect and then refuses", "A Failure promises that the step did nothing.")
    if culprit in trial.doubts:
        return Blame(
            culprit.name,
            "can take effect and then raise, and the saga goes on as if it had not",
            "Give it with_precompensation. If the exception means that nothing happened, return a Failure instead.",
        )
    if not trial.atlas.pushers.isdisjoint(outwards(culprit.site.scope)):
        return Blame(culprit.name, "has an undo that runs no step", "Make the undo return or yield its steps.")
    return Blame(
        culprit.name,
        "takes effect, and nothing undoes it",
        "Give it an undo with with_compensation. If it is meant to stand, wrap it in commit, together with the "
        "earlier steps that must stand with it.",
    )


def _wrong_undo(trial: Trial, pair: _Pair, others: Sequence[_Pair], path: Path) -> Blame:
    acting = [each for each in pair.actions if change(trial, each, path)]
    writing = [each for each in pair.undos if change(trial, each, path)]
    failed = [each for each in pair.undos if not each.done and each.round == pair.undos[-1].round]
    name, place = (writing or failed or pair.undos)[-1].name, shown_path(path)
    undo = pair.undos[0].site.undo
    action = acting[0].name if acting else undo.action if undo else ""
    if failed and not writing:
        if failed[-1].strike:
            return Blame(name, f"fails, and the undo of {action} hides it", "Let it fail, so that it stays pending.")
        return Blame(name, f"refuses to reverse {action}")
    for ledger in (path, path[:-1]):
        if _only_appends(trial, pair.actions, ledger) and _only_appends(trial, pair.undos, ledger):
            advice = "If that is a ledger, snapshot what it adds up to, or leave it out with ignore=[...]."
            return Blame(name, f"only appends to {shown_path(ledger)}, where {action} made an entry too", advice)
    if not acting:
        return Blame(name, f"changes {place}, which {action} did not", "Undo only what the action did.")
    if not writing:
        return Blame(name, f"leaves {place} as {action} made it")
    if same(at(trial.snapshots[acting[0].index], path), at(trial.snapshots[writing[-1].index + 1], path)):
        for other in others:
            if other.actions and other.actions[0].index < acting[0].index and other.undos[0].index < writing[-1].index:
                advice = "Undos that can run in either order must each reverse only their own change."
                return Blame(name, f"puts back an old value of {place}, after an earlier step was undone", advice)
    return Blame(name, f"does not reverse what {action} did to {place}")


def _only_appends(trial: Trial, deliveries: Sequence[Delivery], path: Path) -> bool:
    changes = list(filter(None, (change(trial, each, path) for each in deliveries)))
    return bool(changes) and all(_has_grown(before, after) for before, after in changes)


def _has_grown(before: Any, after: Any) -> bool:
    if isinstance(before, dict) and isinstance(after, dict):
        return all(same(each, after.get(key, Mark.ABSENT)) for key, each in before.items())
    return type(before) is list and type(after) is list and Counter(map(repr, before)) <= Counter(map(repr, after))


def unseen(trial: Trial) -> dict[tuple[str, str], bool]:
    """For each undo that ran, with its action: whether the snapshot missed all that the two of them did."""
    found: dict[tuple[str, str], bool] = {}
    for pair in _pairs(trial, trial.deliveries):
        if pair.undos and (undo := pair.undos[0].site.undo) and any(each.done for each in pair.actions):
            missed = not any(change(trial, each) for each in pair.actions + pair.undos)
            found[undo.name, undo.action] = missed and found.get((undo.name, undo.action), True)
    return found


def for_race(trial: Trial, other: Trial, paths: Sequence[Path]) -> Blame:
    """The first step that does something else in `trial` than in another order."""
    twins = {each.site.position: each for each in other.deliveries}
    pairs = [(each, twins[each.site.position]) for each in trial.deliveries if each.site.position in twins]
    suspects = [one for one, two in pairs if one.reply.verdict is not two.reply.verdict] or [
        one for path in paths for one, two in pairs if net(trial, [one], path) != net(other, [two], path)
    ]
    return Blame(
        suspects[0].name if suspects else trial.name,
        "races with another branch: the result depends on their order",
        "Make the change in one step, or order the steps with a Graph.",
    )
