"""How far a trial has moved the world, in terms that do not depend on who got which id, seat or warehouse."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from saga_result.testing._trying.snapshots import NUMBERS, Counts, Mark, children, same, unordered

Footprint = dict[tuple[str, bool], float]


def footprint(start: object, end: object) -> Footprint:
    """The sums of what has gone up and of what has gone down: in amounts, in items, and in other values changed."""
    total: Footprint = {}
    for kind, size in _moves(start, end):
        total[kind, size > 0] = total.get((kind, size > 0), 0) + size
    return total


def _moves(start: Any, end: Any) -> Iterator[tuple[str, float]]:
    if same(start, end):
        return
    if type(start) in NUMBERS and type(end) in NUMBERS:
        yield "amounts", float(end) - float(start)
    elif isinstance(start, dict) and isinstance(end, dict):
        absent = 0 if type(start) is Counts else Mark.ABSENT
        for key in children((start, end)) or ():
            yield from _moves(start.get(key, absent), end.get(key, absent))
    elif type(start) is list and type(end) is list:
        yield from _moves_in_list(start, end)
    elif start is Mark.ABSENT or end is Mark.ABSENT:
        yield "items", _size(end) - _size(start)
    else:
        yield "changes", 1


def _moves_in_list(start: list[object], end: list[object]) -> Iterator[tuple[str, float]]:
    if len(start) != len(end):
        before, after = Counter(map(repr, start)), Counter(map(repr, end))
        yield from (("items", size) for size in ((after - before).total(), -(before - after).total()) if size)
    elif not same(unordered(start), unordered(end)):
        for one, other in zip(start, end, strict=True):
            yield from _moves(one, other)


def _size(tree: object) -> int:
    if tree is Mark.ABSENT:
        return 0
    return 1 + sum(map(_size, tree.values() if isinstance(tree, dict) else tree if type(tree) is list else ()))
