"""A snapshot as a plain tree, and the differences between two of them.

A tree is a dict, a list or a leaf. Objects become dicts keyed by `Field`, and sets dicts keyed by `Member`, so that a
difference has a path, and a class with no `__eq__` is compared by what it holds.
"""

import dataclasses
import math
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple

from saga_result._model.text import printable, type_name

Path = tuple[object, ...]

NUMBERS = (int, float, Decimal, Fraction)
_LONGEST = 100


@dataclasses.dataclass(frozen=True)
class Field:
    name: str


@dataclasses.dataclass(frozen=True)
class Member:
    value: object


class Mark(Enum):
    ABSENT = "nothing"
    PRESENT = "present"
    CYCLE = "..."
    IGNORED = "ignored"

    def __repr__(self) -> str:
        return self.value


class Record(dict[object, object]):
    """An object's fields. Its class is one of them, so that objects of two classes differ."""

    def __repr__(self) -> str:
        fields = (f"{key.name}={value!r}" for key, value in self.items() if type(key) is Field and key != CLASS)
        return f"{self[CLASS]}({', '.join(fields)})"


class Members(dict[object, object]):
    def __repr__(self) -> str:
        return "{" + ", ".join(sorted(repr(key.value) for key in self if type(key) is Member)) + "}"


class Counts(dict[object, object]):
    """Numbers by key, where a key that is absent stands for zero."""


CLASS = Field("__class__")


class Difference(NamedTuple):
    path: Path
    expected: object
    found: object


def same(first: Any, second: Any) -> bool:
    try:
        if first == second:
            return True
    except ValueError as error:
        raise TypeError(f"the snapshot holds a value that == cannot compare ({error}): give plain data") from error
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(each, second[key]) for key, each in first.items())
    if type(first) is list and type(second) is list:
        return len(first) == len(second) and all(map(same, first, second))
    if float in (type(first), type(second)) and {type(first), type(second)} <= {int, float}:
        # Adding an amount and taking it away again may leave a rounding error.
        return math.isclose(first, second, rel_tol=1e-12, abs_tol=1e-9) or (math.isnan(first) and math.isnan(second))
    return False


def children(trees: Sequence[Any]) -> list[object] | None:
    """The keys under which these trees can be compared part by part, if they can."""
    if all(isinstance(tree, dict) for tree in trees):
        return list({key: None for tree in trees for key in tree})
    if all(type(tree) is list and len(tree) == len(trees[0]) for tree in trees):
        return list(range(len(trees[0])))
    return None


def at(tree: Any, path: Path) -> Any:
    for key in path:
        if type(tree) is list and type(key) is int and key < len(tree):
            tree = tree[key]
        else:
            tree = tree.get(key, Mark.ABSENT) if isinstance(tree, dict) else Mark.ABSENT
    return tree


def differences(expected: Any, found: Any, path: Path = ()) -> list[Difference]:
    if same(expected, found):
        return []
    if (keys := children((expected, found))) is None:
        return [Difference(path, expected, found)]
    return [each for key in keys for each in differences(at(expected, (key,)), at(found, (key,)), (*path, key))]


def unordered(tree: Any) -> Any:
    """The same tree with its lists sorted, for where the order of rows is a matter of timing."""
    if isinstance(tree, dict):
        return type(tree)({key: unordered(each) for key, each in tree.items()})
    return sorted(map(unordered, tree), key=repr) if type(tree) is list else tree


def shown(value: object) -> str:
    try:
        text = printable(repr(value))
    except Exception:  # It was made without its constructor.
        text = f"{type_name(value)}(...)"
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"


def shown_path(path: Path) -> str:
    parts = []
    for key in path:
        name = key.name if type(key) is Field else key
        if type(key) is Member:
            parts.append(f"{{{shown(key.value)}}}")
        else:
            parts.append(f".{name}" if type(name) is str and name.isidentifier() else f"[{shown(name)}]")
    text = "".join(parts)
    return text[1:] if text.startswith(".") else f"snapshot{text}"
