import json
import math
import pickle
import sqlite3
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, RootModel, SecretStr, TypeAdapter, ValidationError
from returns.future import FutureResult
from returns.result import Result
from typing_extensions import TypeAliasType

from saga_result import RollbackError, Steps, fail, plain_step, run, step, succeed, unwind, with_compensation
from saga_result._model.hints import outcomes
from saga_result._model.step import declared, step_of
from saga_result._wire.codec import OPEN, Codec, make_picklable
from saga_result._wire.replies import failure_of, replies_of

T = TypeVar("T")


@dataclass(frozen=True)
class Card:
    code: str


@dataclass(frozen=True)
class Voucher:
    code: str


@dataclass(frozen=True)
class GoldCard(Card):
    points: int = 0


@dataclass
class Basket:
    payment: Card | Voucher


@dataclass(eq=False)
class Blob:
    data: bytes
    ratio: float = math.nan
    items: Sequence[int] = (1, 2)


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Computed:
    price: Decimal
    double: Decimal = field(init=False)

    def __post_init__(self):
        self.double = self.price * 2


class Login(BaseModel):
    password: SecretStr


class Strict(BaseModel, strict=True):
    when: datetime = Field(alias="When")


class Level(IntEnum):
    LOW = 1


class Suit(Enum):
    CLUBS = "clubs"


class Point(NamedTuple):
    x: Decimal
    y: Decimal


class Row(TypedDict):
    card: Card


class Plain:
    pass


@dataclass(frozen=True)
class FrozenError(Exception):
    amount: Decimal


@dataclass(slots=True)
class SlottedError(Exception):
    card: Card
    note: str | None = None


class Debit(NamedTuple):
    cents: int


class Credit(NamedTuple):
    cents: int


class Priority(IntEnum):
    URGENT = 1


@dataclass
class Posting:
    side: Debit | Credit = Debit(0)  # noqa: RUF009
    level: Level | Priority = Level.LOW
    extra: dict[str, Any] = field(default_factory=dict, compare=False)
    limits: dict[str, int] = field(default_factory=dict)


class Session(BaseModel):
    _token: str = ""

    def opened(self):
        self._token = "s3cret"
        return self


class Headers(RootModel[dict[str, Any]]):
    pass


class Sheet(BaseModel, Generic[T]):
    rows: list[T]


@dataclass(frozen=True)
class Unavailable:
    cause: FrozenError | None
    card: Card


def through(value, hint=Any):
    codec = Codec([hint])
    return codec.decode(json.loads(json.dumps(codec.encode(value), allow_nan=False, sort_keys=True)))


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Voucher("a"), Card | Voucher),
        (GoldCard("a", 3), Card),
        ([Voucher("a"), Card("a")], list[Card | Voucher]),
        ({Suit.CLUBS: (Voucher("a"),)}, dict[Suit, tuple[Card | Voucher, ...]]),
        (Page([Card("a")]), Page[Card]),
        ((Page([Decimal("1.50")]), Page([1])), tuple[Page[Decimal], Page[int]]),
        (Sheet[Card](rows=[Card("a")]), Sheet[Card]),
        (Unavailable(FrozenError(Decimal(1)), GoldCard("a")), Unavailable),
        (Computed(Decimal("1.5")), Computed),
        (Strict(When=datetime(2020, 1, 1, tzinfo=UTC)), Strict),
        (Level.LOW, int | Level),
        (Suit.CLUBS, Literal[Suit.CLUBS]),
        (Point(Decimal(1), Decimal(2)), Point),
        ({"card": Card("a")}, Row),
        (Card("a"), Annotated[NewType("Mine", Card), "note"]),
        ([Card("a")], TypeAliasType("Many", list[T], type_params=(T,))[Card]),
        (GoldCard("a"), object),
        ({"type": "Card", "module": __name__, "value": {"code": "a"}}, Any),
        (Basket(Voucher("a")), Basket),
        (Basket(GoldCard("a")), Basket),
        (Posting(Credit(5), Priority.URGENT, {"a": Decimal(1)}), Posting),
        (Session().opened(), Session),
        (math.inf, float),
        (b"\xff\x00", bytes),
        (frozenset({date(2020, 1, 1), timedelta(days=1), UUID(int=1)}), Any),
    ],
)
def test_a_value_arrives_as_it_was_sent(value, hint):
    arrived = through(value, hint)
    assert (type(arrived), arrived) == (type(value), value)
    assert isinstance(value, frozenset) or repr(arrived) == repr(value)


PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary()
    | st.decimals(allow_nan=False, allow_infinity=False)
    | st.datetimes(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None)
@given(PLAIN)
def test_plain_data_keeps_its_types_and_order(value):
    assert repr(through(value)) == repr(value)


@pytest.mark.parametrize("key", ["$bases", "$fields", "type"])
def test_a_key_in_the_data_is_never_taken_for_one_of_ours(key):
    assert through(Headers({key: {"a": 1}}), Headers) == Headers({key: {"a": 1}})


def test_a_generic_model_need_not_be_built_with_its_parameters():
    assert through(Sheet(rows=[Card("a")]), Sheet[Card]).rows == [Card("a")]


def test_a_class_without_equality_is_compared_by_its_fields():
    assert through(Blob(b"\xff"), Blob).data == b"\xff"


class Patch(BaseModel):
    ward: str | None = None
    allergy: str | None = None
    until: tuple[datetime, ...] = ()


def test_what_equality_cannot_see_is_kept_too():
    twice = datetime(2030, 10, 27, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London"))
    sent = Page([{"a": Patch(ward="east", until=(twice,))}])
    patch = through(sent, Page[dict[str, Patch]]).items[0]["a"]
    assert patch.model_fields_set == {"ward", "until"}
    assert repr(patch.until[0]) == repr(through(twice)) == repr(twice)


def test_only_the_return_annotation_must_resolve_for_a_reply():
    def refund(payment: "OnlyForTypeCheckers") -> "Result[Card, Voucher]": ...  # noqa: F821

    assert declared(step_of(step(refund))) == ([Card], [Voucher])


def test_version_1_is_fixed():
    assert OPEN.encode([1, (Card("a"), Decimal("1.0")), {"k": None}, KeyError("k")]) == [
        1,
        {
            "type": "tuple",
            "module": "builtins",
            "value": [
                {"type": "Card", "module": __name__, "value": {"code": "a"}},
                {"type": "Decimal", "module": "decimal", "value": "1.0"},
            ],
        },
        {"type": "dict", "module": "builtins", "value": [["k", None]]},
        {
            "type": "KeyError",
            "module": "builtins",
            "value": {
                "$bases": [["builtins", "LookupError"], ["builtins", "Exception"]],
                "args": ["k"],
                "attributes": {},
            },
        },
    ]


@pytest.mark.parametrize(
    ("value", "hint", "message"),
    [
        (Login(password="s3cret"), Login, "a SecretStr cannot be stored"),
        (Voucher("s3cret"), Card, "a Voucher cannot be stored"),
        (Posting(extra={"s3cret": Plain()}), Posting, "in a Posting, a Plain cannot be stored"),
        (Plain(), Any, "a Plain cannot be stored"),
    ],
)
def test_what_cannot_be_stored_is_refused(value, hint, message):
    with pytest.raises(TypeError, match=message) as refusal:
        Codec([hint]).encode(value)
    assert "s3cret" not in str(refusal.value)


def test_data_that_no_longer_fits_names_the_field_and_no_value():
    with pytest.raises(TypeError, match=r"does not fit Card \(code: string_type\)$"):
        Codec([Card]).decode({"type": "Card", "module": __name__, "value": {"code": ["s3cret"]}})


def test_a_tag_chooses_only_among_allowed_and_loaded_classes():
    sys.modules.pop("this", None)
    with pytest.raises(TypeError, match="not a class that the annotations allow"):
        Codec([Card]).decode(OPEN.encode(Voucher("a")))
    for name, module in [("Popen", "subprocess"), ("Anything", "this")]:
        with pytest.raises(TypeError, match="not a class that the annotations allow"):
            OPEN.decode({"type": name, "module": module, "value": "true"})
    assert "this" not in sys.modules


def test_a_declared_class_may_move_to_another_module():
    assert Codec([Card | Voucher]).decode({"type": "Voucher", "module": "old", "value": {"code": "a"}}) == Voucher("a")


def caught(function):
    try:
        function()
    except Exception as error:
        return error


@pytest.mark.parametrize(
    "exception",
    [
        caught(lambda: open("/no/such/file")),  # noqa: SIM115
        caught(lambda: b"\xff".decode()),
        caught(lambda: json.loads("{")),
        caught(lambda: sqlite3.connect(":memory:").execute("nonsense")),
        ConnectionResetError(104, "reset"),
        StopIteration(1),
        FrozenError(Decimal("1.10")),
        SlottedError(Card("a")),
        ExceptionGroup("both", [KeyError(1), FrozenError(Decimal(1))]),
    ],
)
def test_an_exception_arrives_with_its_class_and_attributes(exception):
    arrived = through(exception)
    assert (type(arrived), str(arrived), repr(arrived)) == (type(exception), str(exception), repr(exception))
    assert vars(arrived) == vars(exception)


def test_an_attribute_that_cannot_be_stored_is_left_behind():
    exception = ValueError("no")
    exception.socket, exception.body, exception.status = object(), "x" * 100_000, 503
    assert vars(through(exception)) == {"status": 503}


def test_an_exception_whose_class_is_not_loaded_keeps_its_bases():
    bases = [["sdk", "SdkError"], ["builtins", "ConnectionError"], ["builtins", "OSError"], ["builtins", "ValueError"]]
    arrived = OPEN.decode(
        {"type": "Gone", "module": "sdk", "value": {"$bases": bases, "args": ["a"], "attributes": {}}}
    )
    assert isinstance(arrived, ConnectionError) and isinstance(arrived, ValueError)
    assert repr(arrived) == "Gone('a')"


def test_an_exception_with_no_public_constructor_still_matches():
    assert isinstance(through(caught(lambda: TypeAdapter(int).validate_python("x"))), ValidationError)


def test_a_rollback_error_crosses_processes_with_the_names_of_what_is_pending():
    @step(name="refund")
    def refund(_):
        raise FrozenError(Decimal(1))

    with pytest.raises(RollbackError) as raised:
        run(with_compensation(succeed(1), refund).bind(lambda _: fail(Card("a"))))
    make_picklable(raised.value)
    arrived = pickle.loads(pickle.dumps(raised.value))
    assert (arrived.cause, arrived.failures) == (Card("a"), (("refund", FrozenError(Decimal(1))),))
    assert repr(arrived.pending) == "<UndoStack: refund>"
    with pytest.raises(TypeError, match="only the names of these undos"):
        run(unwind(arrived.pending))


def test_annotations_are_read_in_every_form():
    def future() -> "FutureResult[Card, Voucher | Suit]": ...

    def plain() -> Card | None: ...

    assert declared(step_of(step(future))) == ([Card], [Voucher, Suit])
    assert declared(step_of(plain_step(plain, fails=KeyError))) == ([Card, type(None)], [KeyError])
    assert outcomes(Steps[Card, Voucher | Suit]) == ([Card], [Voucher, Suit])


def test_a_step_whose_classes_cannot_be_stored_is_refused_before_it_runs():
    def make() -> Result[Card, Plain]: ...

    with pytest.raises(TypeError, match="the step 'make' cannot run on an engine: Plain cannot be stored"):
        replies_of(step_of(step(make)))


def test_a_later_format_is_refused():
    with pytest.raises(TypeError, match="format 99"):
        failure_of({"version": 99, "verdict": "refused", "payload": None}, Card)
