"""Hypothesis strategies for annotations, each with a strategy for values that match it."""

import dataclasses
import itertools
import re
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag, IntEnum, StrEnum
from fractions import Fraction
from http import HTTPMethod, HTTPStatus
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import typing_extensions
from hypothesis import strategies as st
from pydantic.alias_generators import to_pascal

T = TypeVar("T")


class Typed(NamedTuple):
    hint: Any
    values: st.SearchStrategy
    hashable: bool = True
    storable: bool = True


class Colour(StrEnum):
    RED = "red"


class Size(IntEnum):
    ONE = 1


class Corner(Enum):
    ORIGIN = (0, 0)
    FEE = Decimal("0.30")
    OPAQUE = object()
    TEXT = "0.30"


class Access(Flag):
    READ = 1
    WRITE = 2


class Sku(str):
    pass


class Money(Decimal):
    pass


class Lines(list):
    pass


class Opaque:
    pass


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


_numbers = itertools.count()


def _published(make: Callable[[str], type]) -> type:
    """A class with a name of its own in this module, as a user's would have."""
    cls = make(name := f"Made{next(_numbers)}")
    cls.__module__, globals()[name] = __name__, cls
    return cls


ZONES = st.sampled_from(
    [
        *(None, UTC, ZoneInfo("UTC"), ZoneInfo("Europe/London"), ZoneInfo("Asia/Kolkata")),
        *(timezone(timedelta(hours=-5), "EST"), timezone(timedelta(seconds=3661, microseconds=5))),
    ]
)
TEXT = st.text(max_size=4) | st.sampled_from(["1", "1.5", "NaN", "2020-01-01", "type", "$fields", "$bases", "\ud800"])
INTEGERS = st.integers() | st.sampled_from([True, Size.ONE, HTTPStatus.OK, 10**30])
DECIMALS = st.decimals().filter(lambda number: not number.is_snan())

LEAVES = [
    Typed(None, st.none()),
    Typed(bool, st.booleans()),
    Typed(int, INTEGERS),
    Typed(float, st.floats() | st.integers()),
    Typed(complex, st.complex_numbers()),
    Typed(str, TEXT | TEXT.map(Sku) | st.sampled_from([Colour.RED, HTTPMethod.GET])),
    Typed(bytes, st.binary(max_size=4)),
    Typed(Decimal, DECIMALS | st.just(Money("1.50"))),
    Typed(Fraction, st.fractions()),
    Typed(UUID, st.uuids()),
    Typed(datetime, st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=ZONES)),
    Typed(date, st.dates() | st.datetimes()),
    Typed(time, st.times(timezones=ZONES)),
    Typed(timedelta, st.timedeltas()),
    Typed(ZoneInfo, st.just(ZoneInfo("Europe/London"))),
    Typed(Path, st.text("a./é", max_size=4).map(Path) | st.just(Path("\udcff"))),
    Typed(PurePosixPath, st.text("a./", max_size=4).map(PurePosixPath)),
    Typed(IPv4Address, st.ip_addresses(v=4)),
    Typed(IPv6Address, st.ip_addresses(v=6)),
    Typed(IPv4Network, st.just(IPv4Network("10.0.0.0/8"))),
    Typed(re.Pattern[str], st.sampled_from([re.compile("a+"), re.compile("a+", re.IGNORECASE)])),
    Typed(pydantic.HttpUrl, st.just(pydantic.HttpUrl("https://example.com/a?b=1"))),
    Typed(Literal[1, "1", Colour.RED], st.sampled_from([1, "1", Colour.RED])),
    Typed(Access, st.integers(0, 3).map(Access)),
    *(Typed(cls, st.sampled_from(cls)) for cls in (Colour, Size, Corner)),
    Typed(Sequence[int], st.builds(range, st.integers(0, 3)) | st.binary(max_size=2).map(bytearray), hashable=False),
    Typed(Exception, st.builds(KeyError, TEXT), hashable=False),
]
UNSTORABLE = [
    Typed(hint, st.none(), storable=False)
    for hint in (Opaque, pydantic.SecretStr, Iterable[int], Callable[[], int], type[int])
]


def _made_of(parts: Iterable[Typed], hint: Any, values: st.SearchStrategy, hashable: bool = False) -> Typed:
    return Typed(hint, values, hashable and all(p.hashable for p in parts), all(p.storable for p in parts))


def _as(values: st.SearchStrategy, *classes: Callable[[Any], Any]) -> st.SearchStrategy:
    return st.builds(lambda make, value: make(value), st.sampled_from(classes), values)


@st.composite
def containers(draw, inner):
    item, key = draw(inner), draw(inner)
    key = key if key.hashable else Typed(str, TEXT)
    items, keys = st.lists(item.values, max_size=3), st.lists(key.values, max_size=3)
    pairs = st.lists(st.tuples(key.values, item.values), max_size=3).map(dict)
    dicts = (dict, OrderedDict, lambda given: defaultdict(list, given))
    choices = [
        ([item], list[item.hint], _as(items, list, Lines)),
        ([item], tuple[item.hint, ...], items.map(tuple), True),
        ([item, key], tuple[item.hint, key.hint], st.tuples(item.values, key.values), True),
        ([item], Sequence[item.hint], _as(items, list, tuple, deque)),
        ([item], Collection[item.hint], _as(items, list, tuple, lambda given: dict(enumerate(given)).values())),
        ([item], deque[item.hint], _as(items, deque, lambda given: deque(given, 5))),
        ([key], set[key.hint], keys.map(set)),
        ([key], frozenset[key.hint], keys.map(frozenset), True),
        ([key], Set[key.hint], _as(keys, set, frozenset, lambda given: dict.fromkeys(given).keys())),
        ([key], dict[key.hint, int], keys.map(Counter)),
        ([key], Counter[key.hint], keys.map(Counter)),
        ([item, key], dict[key.hint, item.hint], _as(pairs, *dicts)),
        ([item, key], OrderedDict[key.hint, item.hint], pairs.map(OrderedDict)),
        ([item, key], defaultdict[key.hint, item.hint], pairs.map(dicts[-1])),
        ([item, key], Mapping[key.hint, item.hint], _as(pairs, *dicts, MappingProxyType)),
        ([item, key], typing.Union[item.hint, key.hint], item.values | key.values, True),  # noqa: UP007
        ([item], Annotated[item.hint, "a note"], item.values, True),
        ([item], NewType("New", item.hint), item.values, True),
        ([item], typing_extensions.TypeAliasType("Alias", item.hint), item.values, True),
        ([item], Box[item.hint], item.values.map(Box)),
        ([item], Any, item.values, True) if item.storable else ([item], item.hint, item.values),
    ]
    return _made_of(*draw(st.sampled_from(choices)))


def _dataclass(draw, hints):
    fields, body = list(hints.items()), {}
    extra = draw(st.sampled_from([None, "generated", "init_var", "changed"]))
    if extra == "generated":
        fields.append(("serial", int, dataclasses.field(init=False, default_factory=_numbers.__next__)))
    elif extra:
        fields.append(("serial", int, 0))
        if extra == "init_var":
            fields.insert(-1, ("seed", dataclasses.InitVar[int]))
        body["__post_init__"] = lambda self, seed=1: object.__setattr__(self, "serial", self.serial + seed)
    options = {"namespace": body, "frozen": True, "slots": draw(st.booleans())}
    cls = made = _published(lambda name: dataclasses.make_dataclass(name, fields, **options))
    if draw(st.booleans()):
        more = [("more", Path, Path("more"))]
        made = _published(lambda name: dataclasses.make_dataclass(name, more, bases=(cls,), frozen=True))
    return cls, lambda given: made(**given, **({"seed": 7} if extra == "init_var" else {})), True


def _model(draw, hints):
    options = [{}, {"default": None}, {"exclude": True}, {"serialization_alias": "Out"}, {"alias": "In"}]
    fields = {name: (hint, pydantic.Field(**draw(st.sampled_from(options)))) for name, hint in hints.items()}
    configs = [{}, {"strict": True}, {"alias_generator": to_pascal}, {"extra": "allow"}, {"extra": "forbid"}]
    config = {**draw(st.sampled_from(configs)), "arbitrary_types_allowed": True}
    fields["unset"] = (int, 0)
    try:
        cls = _published(lambda name: pydantic.create_model(name, __config__=config, **fields))
    except pydantic.PydanticUserError:  # Pydantic itself takes no such field.
        return _dataclass(draw, hints)

    def make(given):
        model = cls.model_construct(set(given), **given)  # Validation would convert away what is hard to store.
        if config.get("extra") == "allow":
            model.z, model.y = (1, 2), Decimal(1)
        return model

    return cls, make, False


def _named_tuple(draw, hints):
    cls = _published(lambda name: NamedTuple(name, list(hints.items())))
    return cls, lambda given: cls(**given), True


def _typed_dict(draw, hints):
    make = draw(st.sampled_from([typing.TypedDict, typing_extensions.TypedDict]))
    return _published(lambda name: make(name, hints)), dict, False


@st.composite
def records(draw, inner):
    parts = dict(zip("cba", draw(st.lists(inner, min_size=1, max_size=3)), strict=False))
    kind = draw(st.sampled_from([_dataclass, _model, _named_tuple, _typed_dict]))
    cls, make, hashable = kind(draw, {name: part.hint for name, part in parts.items()})
    values = st.tuples(*(part.values for part in parts.values())).map(lambda row: dict(zip(parts, row, strict=True)))
    return _made_of(parts.values(), cls, values.map(make), hashable)


def types(leaves: Sequence[Typed], depth: int = 3) -> st.SearchStrategy[Typed]:
    if not depth:
        return st.sampled_from(leaves)
    inner = types(leaves, depth - 1)
    return st.sampled_from(leaves) | containers(inner) | records(inner)
