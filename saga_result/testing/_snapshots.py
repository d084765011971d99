"""Copying the user's state into a plain tree, and comparing two such trees.

A tree is a dict, a list or a leaf. Objects become dicts keyed by `Field`, and sets dicts keyed by `Member`, so that a
difference has a path, and a class with no `__eq__` is compared by what it holds.
"""

import dataclasses
import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from copy import deepcopy
from enum import Enum
from typing import Any, NamedTuple

from saga_result._model.text import printable, type_name

Path = tuple[object, ...]

_ATOMS = frozenset({int, float, str, bytes, bool, type(None)})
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

    def __repr__(self) -> str:
        return self.value


class Record(dict[object, object]):
    """An object's fields. Its class is one of them, so that objects of two classes differ."""

    def __repr__(self) -> str:
        fields = (f"{key.name}={value!r}" for key, value in self.items() if type(key) is Field and key != _CLASS)
        return f"{self[_CLASS]}({', '.join(fields)})"


class Members(dict[object, object]):
    def __repr__(self) -> str:
        return "{" + ", ".join(sorted(repr(key.value) for key in self if type(key) is Member)) + "}"


_CLASS = Field("__class__")


class Difference(NamedTuple):
    path: Path
    expected: object
    found: object


def freeze(value: Any, above: tuple[int, ...] = ()) -> Any:
    if type(value) in _ATOMS or isinstance(value, Enum | type) or inspect.isroutine(value):
        return getattr(value, "__func__", value)
    if id(value) in above:
        return Mark.CYCLE
    above = (*above, id(value))
    if isinstance(value, Mapping):
        tree = {
            key if type(key) in _ATOMS else _key(key, above): each if type(each) in _ATOMS else freeze(each, above)
            for key, each in value.items()
        }
        return _without_defaults(value, tree)
    if isinstance(value, Set):
        return Members({Member(_key(each, above)): Mark.PRESENT for each in value})
    if (names := _fields(value)) is not None:
        fields: dict[object, object] = {Field(name): freeze(getattr(value, name, Mark.ABSENT), above) for name in names}
        return Record({_CLASS: type(value).__name__, **fields})
    if isinstance(value, Sequence | ValuesView | Iterator) and not isinstance(value, str | bytes | bytearray):
        return [each if type(each) in _ATOMS else freeze(each, above) for each in value]
    if _has_no_eq(type(value)):
        return f"<{type_name(value)}>"  # A lock or a connection: it shows no state, and equals no copy of itself.
    try:
        return deepcopy(value)
    except Exception as error:
        raise TypeError(f"the snapshot holds a {type_name(value)}, which cannot be copied: give plain data") from error


def _has_no_eq(kind: Any) -> bool:
    return kind.__eq__ is object.__eq__


def _key(key: object, above: tuple[int, ...]) -> object:
    by_identity = type(key).__hash__ is object.__hash__ and key is not None
    return repr(freeze(key, above)) if by_identity else key


def _without_defaults(mapping: object, tree: dict[object, object]) -> dict[object, object]:
    """Merely reading a `defaultdict` adds to it, and a `Counter` keeps its zeros."""
    factory = int if isinstance(mapping, Counter) else isinstance(mapping, defaultdict) and mapping.default_factory
    if factory not in (int, float, list, set, dict):
        return tree
    return {key: each for key, each in tree.items() if each or each is None}


def _fields(value: Any) -> Sequence[str] | None:
    kind = type(value)
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, tuple):
        return getattr(kind, "_fields", None)
    if hasattr(kind, "__pydantic_fields__"):
        return list(kind.__pydantic_fields__)
    if not _has_no_eq(kind) or isinstance(value, Sequence | ValuesView | Iterator):
        return None
    state: Any = object.__getstate__(value) if kind.__module__ != "builtins" else None
    parts = state if isinstance(state, tuple) else (state,)
    return [name for part in parts for name in part or ()] or None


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


def shown(value: object) -> str:
    text = printable(repr(value))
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
