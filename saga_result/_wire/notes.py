"""What Pydantic's JSON loses of a value, found by reading it back and comparing. Notes put it right.

zone, offset, fold   A time's zone. With only its offset, adding a day across a clock change is an hour out.
set      The fields that a model was given. With all of them set, `exclude_unset=True` would overwrite the rest.
order    The keys of a dict, because an engine may sort those of a JSON object.
is       The whole of a part, as tagged data: a tuple that came back as a list, say, or a subclass as its base.
in       The notes on its parts, by attribute, index or key.

`==` is no judge of what was lost. It takes two named tuples or two `IntEnum`s for the same, and may skip fields.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from itertools import count
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from saga_result._wire.state import has_fields, origin_of, state_of

Notes = dict[str, Any]
Convert = Callable[[Any], Any]  # To tagged data, or from it.

_PLAIN = frozenset({NoneType, bool, int, float, str, bytes})
_ABSENT = object()


def notes_on(sent: Any, back: Any, encode: Convert) -> Notes | None:
    """The notes that turn `back` into `sent`, or None if it is too different for that."""
    cls: Any = type(sent)
    if sent is back:
        return {}
    if cls is not type(back) and origin_of(cls) is not origin_of(type(back)):
        return None
    return _comparer(cls)(sent, back, encode)


@lru_cache(maxsize=512)
def _comparer(cls: type) -> Callable[[Any, Any, Convert], Notes | None]:
    if issubclass(cls, BaseException):  # Pydantic sees only the fields of one that is a dataclass.
        return lambda *_: None
    if has_fields(cls):
        return _on_record
    if issubclass(cls, list | tuple | deque):
        return _on_sequence
    if issubclass(cls, dict):
        return _on_dict
    if issubclass(cls, set | frozenset):
        return _on_set
    if issubclass(cls, datetime | time):
        return _on_time
    if issubclass(cls, float | Decimal):  # A NaN equals nothing, and 1.0 equals 1.00.
        return lambda sent, back, _: {} if str(sent) == str(back) else None
    return lambda sent, back, _: {} if sent == back else None


def _on_parts(parts: Iterable[tuple[object, Any, Any]], encode: Convert) -> Notes:
    inner = {}
    for at, sent, back in parts:
        if type(sent) in _PLAIN and type(sent) is type(back) and sent == back:
            continue
        if (notes := notes_on(sent, back, encode)) != {}:
            inner[str(at)] = notes or {"is": encode(sent)}
    return {"in": inner} if inner else {}


def _on_sequence(sent: Any, back: Any, encode: Convert) -> Notes | None:
    if len(sent) != len(back) or (type(sent) is deque and sent.maxlen != back.maxlen):
        return None
    return _on_parts(zip(count(), sent, back), encode)


def _on_set(sent: Any, back: Any, encode: Convert) -> Notes | None:
    twins = {item: item for item in back}
    return {} if sent == back and not _on_parts(((0, item, twins[item]) for item in sent), encode) else None


def _on_dict(sent: Any, back: Any, encode: Convert) -> Notes | None:
    keys = list(map(str, sent))
    if not len(sent) == len(back) == len(set(keys)) or _on_parts(zip(keys, sent, back, strict=True), encode):
        return None
    if getattr(sent, "default_factory", None) is not getattr(back, "default_factory", None):
        return None
    notes = _on_parts(zip(keys, sent.values(), back.values(), strict=True), encode)
    is_sorted = len(keys) < 2 or (keys == sorted(keys) and set(map(type, sent)) == {str})
    return notes if is_sorted else {**notes, "order": keys}


def _on_time(sent: Any, back: Any, encode: Convert) -> Notes | None:
    zone = sent.tzinfo
    notes: Notes = {"fold": 1} if sent.fold else {}
    if isinstance(zone, ZoneInfo) and zone.key:
        notes["zone"] = zone.key
    elif type(zone) is timezone or type(zone) is not type(back.tzinfo):
        if (offset := sent.utcoffset()) is None:
            return None
        notes["offset"] = [offset.total_seconds()]
        if (name := sent.tzname()) and name != timezone(offset).tzname(None):
            notes["offset"].append(name)
    else:
        return notes if sent == back and sent.utcoffset() == back.utcoffset() else None
    return notes if sent.replace(tzinfo=back.tzinfo) == back else None


def _on_record(sent: Any, back: Any, encode: Convert) -> Notes | None:
    cls: Any = type(sent)
    state, rebuilt, written = state_of(sent), state_of(back), _written(cls)
    given, assumed = state.pop("__pydantic_fields_set__", None), rebuilt.pop("__pydantic_fields_set__", None)
    if not rebuilt.keys() <= state.keys():
        return None
    notes = _on_parts([(name, state[name], rebuilt.get(name, _ABSENT)) for name in state if name in written], encode)
    for name in state.keys() - written:
        # It was made anew, perhaps from the clock, so it may be right now and wrong at the next reading.
        try:
            if state[name] is not None or rebuilt.get(name, _ABSENT) is not None:
                notes.setdefault("in", {})[name] = {"is": encode(state[name])}
        except TypeError:
            if notes_on(state[name], rebuilt.get(name, _ABSENT), encode) != {}:
                raise
    return notes if given == assumed else {**notes, "set": sorted(given)}


@lru_cache(maxsize=512)
def _written(cls: Any) -> frozenset[str]:
    """The attributes that Pydantic both writes and reads."""
    infos = getattr(cls, "__pydantic_fields__", {})
    excluded = {name for name, info in infos.items() if info.exclude or getattr(info, "exclude_if", None)}
    if issubclass(cls, BaseModel):
        return frozenset({*infos, "__pydantic_extra__"} - excluded)
    return frozenset({field.name for field in dataclasses.fields(cls) if field.init} - excluded)


def amended(value: Any, notes: Notes, decode: Convert) -> Any:
    """Put the notes back on a value that Pydantic has just read."""
    if not notes:
        return value
    if "is" in notes:
        return decode(notes["is"])
    if isinstance(value, datetime | time):
        zone = ZoneInfo(notes["zone"]) if "zone" in notes else value.tzinfo
        if "offset" in notes:
            zone = timezone(timedelta(seconds=notes["offset"][0]), *notes["offset"][1:])
        return value.replace(tzinfo=zone, fold=notes.get("fold", 0))
    inner = notes.get("in", {})
    if has_fields(type(value)):
        return _amended_record(value, notes, decode)
    if isinstance(value, tuple):
        parts = [amended(part, inner.get(str(at)), decode) for at, part in enumerate(value)]
        return tuple.__new__(type(value), parts)
    if isinstance(value, list | deque):
        for at in range(len(value)):
            value[at] = amended(value[at], inner.get(str(at)), decode)
    elif isinstance(value, dict):
        places = {key: place for place, key in enumerate(notes.get("order", ()))}
        for key in sorted(value, key=lambda key: places.get(str(key), 0)):
            value[key] = amended(value.pop(key), inner.get(str(key)), decode)
    return value


def _amended_record(record: object, notes: Notes, decode: Convert) -> object:
    if any("is" in inner for inner in notes.get("in", {}).values()):
        record = copy(record)  # A validator may have given one that is shared.
    if "set" in notes and isinstance(record, BaseModel):
        object.__setattr__(record, "__pydantic_fields_set__", set(notes["set"]))
    for name, inner in notes.get("in", {}).items():
        part = getattr(record, name, _ABSENT)
        if (better := amended(part, inner, decode)) is not part:
            with suppress(AttributeError):  # The class may have lost the field since.
                object.__setattr__(record, name, better)
    return record
