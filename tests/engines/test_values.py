"""A value that matches its annotation arrives as it was, or the annotation is refused before any step runs.

For a longer search: VALUE_EXAMPLES=20000 pytest tests/engines/test_values.py --timeout=0
"""

import dataclasses
import json
import os
from collections import ChainMap, Counter, UserList, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from http import HTTPStatus
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, TypedDict
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    ImportString,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    field_serializer,
)

from saga_result._wire.codec import Codec

from .generated_types import LEAVES, UNSTORABLE, Box, Opaque, types

EXAMPLES = int(os.environ.get("VALUE_EXAMPLES", 300))
SEARCH = settings(max_examples=EXAMPLES, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def through(value, hint):
    """As Temporal stores it, with the keys sorted, and read by another codec."""
    text = json.dumps(Codec([hint]).checked("step").encode(value), allow_nan=False, sort_keys=True)
    return Codec([hint]).decode(json.loads(text))


def exactly(value):
    """All that can be seen of a value, in a form that `==` tells apart."""
    if isinstance(value, BaseModel):
        parts = [exactly(sorted(value, key=lambda field: field[0])), value.model_fields_set, value.__pydantic_private__]
    elif dataclasses.is_dataclass(value):
        parts = [exactly(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        parts = [exactly(list(value.items())), getattr(value, "default_factory", None)]
    elif isinstance(value, set | frozenset):
        parts = sorted(map(exactly, value), key=repr)
    elif isinstance(value, Collection) and not isinstance(value, str | bytes) and not hasattr(value, "_value_"):
        parts = [*map(exactly, value), value.maxlen if isinstance(value, deque) else None]
    elif isinstance(value, datetime | time):
        parts = [repr(value), value.utcoffset(), value.tzname()]
    else:
        parts = repr(value)
    return type(value), parts


@seed(1)
@SEARCH
@given(types(LEAVES), st.data())
def test_a_value_that_matches_its_annotation_arrives_as_it_was(typed, data):
    for value in data.draw(st.lists(typed.values, min_size=1, max_size=3)):
        before = exactly(value)
        assert exactly(through(value, typed.hint)) == before == exactly(value)


@seed(1)
@settings(SEARCH, max_examples=EXAMPLES // 3)
@given(types([*UNSTORABLE, *LEAVES[:5]]))
def test_an_annotation_is_refused_if_any_part_of_it_cannot_be_stored(typed):
    if typed.storable:
        Codec([typed.hint]).checked("step")
    else:
        with pytest.raises(TypeError, match="the step 'step' cannot run on an engine"):
            Codec([typed.hint]).checked("step")


class Response(TypedDict):
    path: Path
    peer: IPv4Address


@dataclasses.dataclass
class Basket:
    lines: Sequence[int]
    extra: Any = None
    seats: dict[tuple[int, int], str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Salted:
    salt: dataclasses.InitVar[str]
    tags: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self, salt):
        self.digest = salt * 2


class Receipt(BaseModel):
    total: int = Field(serialization_alias="Total")
    margin: int = Field(0, exclude=True)
    scan: bytes = b""
    _token: str = ""


class Doubled(BaseModel):
    cents: Annotated[int, AfterValidator(lambda cents: cents * 2)]


class Revealed(BaseModel, arbitrary_types_allowed=True):
    """Only its own serializers can write these two, so the third must be mended beside them."""

    key: SecretStr
    handle: Annotated[Opaque, PlainValidator(lambda _: HANDLE), PlainSerializer(lambda _: "handle")]
    extra: Any

    @field_serializer("key")
    def reveal(self, key):
        return key.get_secret_value()


HANDLE = Opaque()


@pytest.mark.parametrize(
    ("value", "hint"),
    [
        (Counter("aab"), dict[str, int]),
        (HTTPStatus.OK, int),
        ({"path": Path("a"), "peer": IPv4Address("10.0.0.1")}, Response),
        (Decimal("-Infinity"), Decimal),
        (Basket((1, 2), (3, {4})), Basket),
        (Basket([], seats={(1, 2): "a"}), Basket),
        (Basket([], [KeyError("k")]), Basket),
        (Receipt(total=1, margin=2), Receipt),
        (Receipt(total=1, scan=b"\xff"), Receipt),
        (Doubled(cents=1), Doubled),
        (Revealed(key="k", handle=None, extra=(1,)), Revealed),
    ],
)
def test_a_value_that_json_would_change_arrives_as_it_was(value, hint):
    assert exactly(through(value, hint)) == exactly(value)


def test_what_a_record_holds_beside_its_fields_arrives():
    receipt = Receipt(total=1)
    receipt._token = "t"
    assert through(receipt, Receipt)._token == "t"
    assert through(Salted("a"), Salted).digest == "aa"


def test_a_generated_field_is_stored_even_if_it_would_be_made_the_same_today():
    today = ["Monday"]

    @dataclasses.dataclass
    class Stamp:
        day: str = dataclasses.field(init=False, default_factory=lambda: today[0])

    class Letter(BaseModel):
        stamps: list[Stamp]
        sent: str = Field(default_factory=lambda: today[0], exclude=True)
        read: str = Field(default_factory=lambda: today[0], serialization_alias="Read")

    stored = Codec([Letter]).encode(Letter(stamps=[Stamp()]))
    today[0] = "Tuesday"
    letter = Codec([Letter]).decode(stored)
    assert [letter.stamps[0].day, letter.sent, letter.read] == ["Monday"] * 3


def test_a_record_that_is_stored_by_its_fields_may_gain_one():
    stored = Codec([Salted]).encode(Salted("a"))
    del stored["fields"]["tags"]
    assert Codec([Salted]).decode(stored).tags == []
    stored = Codec([Receipt]).encode(Receipt(total=1, scan=b"\xff"))
    del stored["fields"]["margin"]
    assert Codec([Receipt]).decode(stored).margin == 0


class Client(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.api_key = "s3cret"


class Moment(datetime):
    pass


@pytest.mark.parametrize(
    ("value", "hint", "arrives_as"),
    [
        (Client(a=1), dict[str, int], dict),
        (ChainMap({"a": 1}), Mapping[str, int], dict),
        (UserList([1]), Sequence[int], list),
        (Moment(2030, 1, 1, tzinfo=ZoneInfo("Europe/London")), datetime, datetime),
        (defaultdict(lambda: 5, a=1), dict[str, int], defaultdict),
    ],
)
def test_a_subclass_that_cannot_be_rebuilt_arrives_equal_as_what_was_declared(value, hint, arrives_as):
    assert "s3cret" not in json.dumps(Codec([hint]).encode(value))
    for arrived in (through(value, hint), through(Box(value), Box[hint]).item):
        assert (type(arrived), arrived) == (arrives_as, value)


def test_a_subclass_of_a_built_in_that_the_reader_has_not_loaded_arrives_as_its_base():
    stored = Codec([int]).encode(HTTPStatus.OK) | {"module": "not_loaded"}
    assert repr(Codec([int]).decode(stored)) == "200"


class Login(BaseModel):
    password: SecretStr | None = None


class Pooled(BaseModel):
    _connection: Opaque


@dataclasses.dataclass
class Unresolved:
    payment: "OnlyForTypeCheckers"  # noqa: F821


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (list[Login], "SecretStr, in Login.password, cannot be stored: a secret"),
        (Pooled, "Opaque, in Pooled._connection, cannot be stored: make it a dataclass"),
        (Iterable[int], "Iterable cannot be stored: it may be a generator"),
        (ImportString, "code is never stored"),
        (ImportString[Any], "code is never stored"),
        (Unresolved, "Unresolved cannot be stored: define or import"),
    ],
)
def test_a_refusal_names_the_field_and_the_fix(hint, message):
    with pytest.raises(TypeError, match=message):
        Codec([hint]).checked("step")


@pytest.mark.parametrize("form", ["value", "fields", "member", "args"])
@pytest.mark.parametrize(("name", "module"), [("ImportString", "pydantic.types"), ("Popen", "subprocess")])
def test_no_form_makes_a_class_that_is_not_allowed(form, name, module):
    with pytest.raises(TypeError, match="not a class that the annotations allow"):
        Codec([Any]).decode({"type": name, "module": module, form: "this"})
