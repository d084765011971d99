"""Copying the user's state into a plain tree.

What is lazy would be read later, or never, and so would seem not to change. It is read here, or else refused.
"""

import dataclasses
import inspect
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from copy import deepcopy
from enum import Enum
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

from saga_result._model.callables import default_name
from saga_result._model.misuse import described
from saga_result._model.text import type_name
from saga_result.testing._trying.snapshots import CLASS, Counts, Field, Mark, Member, Members, Record

_ATOMS = frozenset({int, float, str, bytes, bool, type(None)})
_VALUES = ("datetime", "decimal", "fractions", "uuid", "pathlib")  # Modules whose objects are plain data.
_MOST_ITEMS = 1_000_000
_ITEMS = Field("items")

# Classes of other libraries are known by package and name, so that none is imported.
_QUERIES = {"django.QuerySet", "django.BaseManager"}
_ROWS = {"django.RawQuerySet", "sqlalchemy.Query"}
_HANDLES = {f"sqlalchemy.{name}" for name in ("Session", "AsyncSession", "Engine", "Connection", "InstanceState")}
_STATEMENTS = {"sqlalchemy.Executable"}

Above = tuple[int, ...]  # The ids of the containers around a value.


class Freezer:
    def __init__(self, ignore: Iterable[str | type] = (), *, reads: bool = True) -> None:
        """Unless it `reads`, it touches nothing but containers and records, and takes all else for its type."""
        if isinstance(ignore, str | type) or not isinstance(ignore, Iterable):
            raise TypeError(f"ignore must be a list of names or classes, as in ignore=['id'], got {ignore!r}")
        ignore = list(ignore)
        if wrong := [each for each in ignore if not isinstance(each, str | type)]:
            raise TypeError(f"ignore takes the names of fields and keys, and classes, got {described(wrong[0])}")
        self._names = frozenset(each for each in ignore if isinstance(each, str))
        self._kinds = tuple(each for each in ignore if isinstance(each, type))
        self._atoms = _ATOMS.difference(self._kinds)
        self._reads = reads

    def snapshot(self, state: object) -> object:
        if state is None:
            raise TypeError("snapshot returned None, so nothing could be compared: return the world's state")
        if inspect.isroutine(state) or isinstance(state, partial):
            raise TypeError(f"snapshot returned {described(state)}, which never changes: call it")
        if isinstance(tree := self.freeze(state), _Opaque):
            raise TypeError(f"snapshot returned a {type_name(state)}, which shows no state: read the data out of it")
        return tree

    def freeze(self, value: Any, above: Above = ()) -> Any:
        if type(value) in self._atoms:
            return value
        if isinstance(value, self._kinds):
            return Mark.IGNORED
        if isinstance(value, Enum | type):
            return value
        if inspect.isroutine(value):  # Each world has its own copy of a closure or a bound method.
            return _Opaque(f"<function {default_name(value)}>")
        if id(value) in above:
            return Mark.CYCLE
        above = (*above, id(value))
        if isinstance(value, dict) or (self._reads and isinstance(value, Mapping)):
            return self._mapping(value, above)
        if isinstance(value, set | frozenset) or (self._reads and isinstance(value, Set)):
            return Members({Member(self._key(each, above)): Mark.PRESENT for each in value})
        if type(value) in (list, tuple):
            return self._items(value, above)
        if (names := _declared_fields(value, self._reads)) is not None:
            return self._record(value, names, above)
        if not self._reads:
            return value if type(value).__module__.partition(".")[0] in _VALUES else _Opaque.of(value)
        return self._other(value, above)

    def _other(self, value: Any, above: Above) -> Any:
        kind: Any = type(value)
        lineage = _lineage(kind)
        if lineage & _HANDLES or isinstance(value, io.IOBase | itertools.count | itertools.cycle):
            return value.getvalue() if isinstance(value, io.StringIO | io.BytesIO) else _Opaque.of(value)
        if lineage & _QUERIES:
            return self._items(value.all(), above)  # A new query, since one that has been read keeps its rows.
        if lineage & _ROWS:
            return self._items(getattr(value, "iterator", value.__iter__)(), above)
        _refuse_unread(value, lineage)
        if "sqlite3.Row" in lineage or "sqlalchemy.Row" in lineage:
            names = value.keys() if "sqlite3.Row" in lineage else value._fields
            if len(set(names)) == len(value):
                return self._mapping(dict(zip(names, value, strict=True)), above)
        if isinstance(value, Sequence | ValuesView | Iterator) and not isinstance(value, str | bytes | bytearray):
            return self._items(value, above)
        if kind.__eq__ is object.__eq__:
            return self._plain_object(value, above)
        if isinstance(value, Iterable) and type(value == value) is not bool:  # Its `==` builds an array or a query.
            return self._items(value, above)
        try:
            return deepcopy(value)
        except Exception as error:
            raise TypeError(
                f"the snapshot holds a {type_name(value)}, which cannot be copied: give plain data"
            ) from error

    def _plain_object(self, value: Any, above: Above) -> Any:
        state: Any = object.__getstate__(value) if type(value).__module__ != "builtins" else None
        names = [name for part in (state if isinstance(state, tuple) else (state,)) for name in part or ()]
        if not isinstance(value, Iterable):
            return self._record(value, names, above) if names else _Opaque.of(value)
        items = self._items(value, above)
        return Record({**self._record(value, names, above), _ITEMS: items})

    def _record(self, value: object, names: Iterable[str], above: Above) -> Record:
        fields: dict[object, object] = {
            Field(name): self.freeze(getattr(value, name, Mark.ABSENT), above)
            for name in names
            if name not in self._names
        }
        return Record({CLASS: type(value).__name__, **fields})

    def _items(self, items: Iterable[object], above: Above) -> list[object]:
        if type(items) not in (list, tuple):
            kind, items = type_name(items), list(itertools.islice(items, _MOST_ITEMS))
            if len(items) == _MOST_ITEMS:
                raise TypeError(f"the snapshot holds a {kind} that does not seem to end: leave it out")
        atoms = self._atoms
        return [each if type(each) in atoms else self.freeze(each, above) for each in items]

    def _mapping(self, value: Mapping[object, object], above: Above) -> dict[object, object]:
        atoms = self._atoms
        tree = {
            key if type(key) in _ATOMS else self._key(key, above): (
                each if type(each) in atoms else self.freeze(each, above)
            )
            for key, each in value.items()
            if key not in self._names
        }
        # Merely reading a `defaultdict` adds to it, and a `Counter` keeps its zeros.
        factory = int if isinstance(value, Counter) else isinstance(value, defaultdict) and value.default_factory
        if factory not in (int, float, list, set, dict):
            return tree
        filled = {key: each for key, each in tree.items() if each or each is None}
        return Counts(filled) if factory in (int, float) else filled

    def _key(self, key: object, above: Above) -> object:
        kind: Any = type(key)
        by_identity = kind.__hash__ is object.__hash__ and key is not None
        is_row = not by_identity and "django.Model" in _lineage(kind)  # It is equal to any with the same pk.
        return repr(self.freeze(key, above)) if by_identity or is_row else key


class _Opaque(str):
    """Stands for a lock, a connection or the like: it shows no state, and equals no copy of itself."""

    @classmethod
    def of(cls, value: object) -> "_Opaque":
        return cls(f"<{type_name(value)}>")


plain_data = Freezer(reads=False).freeze


@lru_cache(maxsize=1024)
def _lineage(kind: type) -> frozenset[str]:
    return frozenset(f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in kind.__mro__)


def _declared_fields(value: Any, reads: bool) -> Iterable[str] | None:
    kind: Any = type(value)
    if hasattr(kind, "__mapper__"):  # SQLAlchemy's. Reading a column may run a query.
        return [column.key for column in kind.__mapper__.column_attrs] if reads else None
    if reads and "django.Model" in _lineage(kind):
        return [field.attname for field in kind._meta.concrete_fields]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, tuple):
        return getattr(kind, "_fields", None)
    if hasattr(kind, "__attrs_attrs__"):
        return [each.name for each in kind.__attrs_attrs__ if each.eq]
    return list(vars(value)) if kind is SimpleNamespace else getattr(kind, "__pydantic_fields__", None)


def _refuse_unread(value: object, lineage: frozenset[str]) -> None:
    if lineage & _STATEMENTS:
        fix = "execute it, as in session.scalars(statement).all()"
    elif inspect.iscoroutine(value) or (isinstance(value, AsyncIterable) and not isinstance(value, Iterable)):
        fix = "make the snapshot an `async def`, and await or read it there"
    else:
        return
    raise TypeError(f"the snapshot holds {described(value)}, which has not been read: {fix}")
