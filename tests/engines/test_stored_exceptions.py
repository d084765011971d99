"""Exceptions that do not fit into storage whole, and exceptions that an engine pickles."""

import io
import json
import pickle
import threading
import traceback
from dataclasses import dataclass
from email.message import Message
from urllib.error import HTTPError

import httpx
import pytest
from pydantic import BaseModel, ValidationError

from saga_result._wire.classes import descendants
from saga_result._wire.codec import OPEN, make_picklable


def through(exception):
    return OPEN.decode(json.loads(json.dumps(OPEN.encode(exception))))


def pickled(exception):
    make_picklable(exception)
    return pickle.loads(pickle.dumps(exception))


EITHER_WAY = pytest.mark.parametrize("send", [through, pickled, lambda e: through(pickled(pickled(through(e))))])
LEFT_BEHIND = r"left behind \(.*{}.*\)\. Catch it inside the step"


@EITHER_WAY
def test_reading_what_was_left_behind_says_so_and_names_the_fix(send):
    request = httpx.Request("GET", "https://example.com")
    arrived = send(httpx.HTTPStatusError("busy", request=request, response=httpx.Response(503)))
    assert isinstance(arrived, httpx.HTTPStatusError) and repr(arrived) == "HTTPStatusError('busy')"
    for name in ("response", "request"):
        with pytest.raises(AttributeError, match=LEFT_BEHIND.format(name)):
            getattr(arrived, name)


@EITHER_WAY
def test_an_http_error_can_be_read_and_shown(send):
    with HTTPError("https://example.com", 503, "Busy", Message(), io.BytesIO(b"later")) as sent:
        arrived = send(sent)
    assert isinstance(arrived, HTTPError) and (arrived.code, arrived.status, arrived.reason) == (503, 503, "Busy")
    assert traceback.format_exception(arrived) == ["urllib.error.HTTPError: HTTP Error 503: Busy\n"]
    for name in ("headers", "read"):
        with pytest.raises(AttributeError, match=LEFT_BEHIND.format("hdrs")):
            getattr(arrived, name)


class SdkError(Exception):
    connection = None
    register = []  # noqa: RUF012

    def __init_subclass__(cls):
        cls.register.append(cls)

    def __init__(self):
        self.connection = threading.Lock()

    def __str__(self):
        return f"locked: {self.connection.locked()}"


@EITHER_WAY
def test_an_incomplete_exception_keeps_its_message_and_leaves_its_class_alone(send):
    arrived = send(SdkError())
    assert str(arrived) == "locked: False" and arrived.__class__ is type(arrived)
    assert SdkError.register == [] and list(descendants([SdkError])) == [SdkError]
    with pytest.raises(AttributeError, match=LEFT_BEHIND.format("connection")):
        _ = arrived.connection


class Payment(BaseModel):
    cents: int


@EITHER_WAY
def test_a_validation_error_is_a_real_one_with_its_errors(send):
    with pytest.raises(ValidationError) as raised:
        Payment(cents="many")
    arrived = send(raised.value)
    assert (type(arrived), arrived.title) == (ValidationError, "Payment")
    assert [(each["type"], each["loc"]) for each in arrived.errors()] == [("int_parsing", ("cents",))]
    assert "valid integer" in str(arrived) and "many" not in json.dumps(OPEN.encode(raised.value))


class Short(Exception):
    def __init__(self, amount):
        super().__init__(f"short by {amount}")
        self.amount = amount


class KeywordOnly(OSError):
    def __new__(cls, *, code):
        return super().__new__(cls, code, "refused")


class Slotted(Exception):
    __slots__ = ("amount",)


@dataclass(frozen=True, slots=True)
class Frozen(Exception):
    amount: int


def holding(exception, **attributes):
    for name, value in attributes.items():
        setattr(exception, name, value)
    return exception


def local():
    class Local(Exception):
        pass

    return Local("here")


@pytest.mark.parametrize(
    "exception",
    [
        Short(5),
        Frozen(amount=5),
        KeywordOnly(code=5),
        holding(Slotted(), amount=5),
        holding(ValueError("no"), amount=5, lock=threading.Lock()),
        holding(ValueError(Short(5)), amount=5),
        ExceptionGroup("both", [Short(5), Frozen(5)]),
        local(),
    ],
    ids=lambda exception: type(exception).__name__,
)
def test_any_exception_can_be_pickled(exception):
    arrived = pickled(pickled(exception))
    assert isinstance(arrived, type(exception)) and (str(arrived), repr(arrived)) == (str(exception), repr(exception))
    assert getattr(arrived, "amount", None) == getattr(exception, "amount", None)


def test_an_exception_that_pickles_well_is_left_as_it_is():
    make_picklable(exception := ValueError("no"))
    assert vars(exception) == {} and b"saga_result" not in pickle.dumps(exception)


@EITHER_WAY
def test_an_exception_may_hold_itself_and_what_cannot_be_shown(send):
    class Detached:
        def __repr__(self):
            raise RuntimeError

    exception = Short(5)
    exception.args, exception.first, exception.last = (Detached(),), exception, [exception]
    assert (send(exception).amount, send(exception).args) == (5, ("<Detached>",))


def test_a_large_group_is_still_a_group():
    arrived = through(ExceptionGroup("many", [KeyError("k" * 1000) for _ in range(100)]))
    assert (type(arrived), len(arrived.exceptions)) == (ExceptionGroup, 100)
