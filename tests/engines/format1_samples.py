"""The values in `fixtures/values-v1.json`, which format 1 wrote. Neither they nor that file may change."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, Flag, IntEnum
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.error import HTTPError
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, HttpUrl, RootModel, TypeAdapter, ValidationError

T = TypeVar("T")
TWICE = datetime(2030, 10, 27, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London"))


@dataclass(frozen=True)
class Card:
    code: str


@dataclass(frozen=True)
class GoldCard(Card):
    points: int = 0


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Order:
    lines: Sequence[int]
    price: float
    due: dict[int, datetime]
    data: bytes = b"\xff"
    double: float = field(init=False)

    def __post_init__(self):
        self.double = self.price * 2


class Patch(BaseModel, extra="allow"):
    ward: str | None = Field(None, alias="Ward")
    allergy: str | None = None
    until: tuple[datetime, ...] = ()


class Sheet(BaseModel, Generic[T]):
    rows: list[T]


class Headers(RootModel[dict[str, Any]]):
    pass


class Level(IntEnum):
    LOW = 1


class Suit(Enum):
    CLUBS = "clubs"


class Access(Flag):
    READ = 1
    WRITE = 2


class Slot(NamedTuple):
    price: Decimal
    at: datetime


class Short(Exception):
    def __init__(self, amount):
        super().__init__(f"short by {amount}")
        self.amount = amount


@dataclass(frozen=True)
class FrozenError(Exception):
    amount: Decimal


@dataclass(frozen=True)
class Unavailable:
    cause: Exception | None
    card: Card


def _invalid():
    try:
        TypeAdapter(int).validate_python("x")
    except ValidationError as error:
        return error


SAMPLES = {
    "plain": (Any, [None, True, 1, 1.5, "a", float("inf"), b"\xff", (1,), {2}, frozenset({3}), {(1, 2): "b"}]),
    "standard": (Any, [Decimal("1.50"), UUID(int=1), date(2030, 1, 2), time(1, 2), timedelta(days=-1, seconds=3)]),
    "zones": (Any, [TWICE, datetime(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC), time(1, tzinfo=UTC)]),
    "undeclared": (Any, [Card("a"), Level.LOW, Suit.CLUBS, Slot(Decimal(1), TWICE)]),
    "subclass": (Card, GoldCard("a", 3)),
    "generic": (tuple[Page[Decimal], Page[int]], (Page([Decimal("1.50")]), Page([1]))),
    "dataclass": (Order, Order((1, 2), 3, {1: TWICE})),
    "model": (Page[dict[str, Patch]], Page([{"a": Patch(Ward="east", until=(TWICE,), more=1)}])),
    "generic model": (Sheet[Card], Sheet[Card](rows=[Card("a")])),
    "root model": (Headers, Headers({"$fields": {"a": 1}, "$bases": 2})),
    "enums": (list[Level | Suit | Access], [Level.LOW, Suit.CLUBS, Access.READ | Access.WRITE]),
    "named tuple": (Slot, Slot(Decimal(1), TWICE)),
    "counter": (Counter[str], Counter("aab")),
    "ordered": (OrderedDict[str, datetime], OrderedDict(a=TWICE)),
    "defaults": (defaultdict[str, list[int]], defaultdict(list, a=[1])),
    "deque": (deque[Card], deque([Card("a")])),
    "path": (PurePosixPath, PurePosixPath("/a/b")),
    "address": (IPv4Address, IPv4Address("10.0.0.1")),
    "numbers": (tuple[Fraction, complex], (Fraction(1, 3), 1 + 2j)),
    "url": (HttpUrl, HttpUrl("https://example.com/a")),
    "holds an exception": (Unavailable, Unavailable(FrozenError(Decimal(1)), GoldCard("a"))),
    "lists exceptions": (Page[FrozenError], Page([FrozenError(Decimal(1))])),
    "exceptions": (Any, [KeyError("k"), OSError(2, "gone", "a.txt"), Short(Decimal(5)), FrozenError(Decimal(1))]),
    "group": (Any, ExceptionGroup("both", [KeyError(1), Short(2)])),
    "http error": (Any, HTTPError("https://example.com", 503, "Unavailable", None, None)),
    "validation error": (Any, _invalid()),
}
