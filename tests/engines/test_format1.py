"""What format 1 wrote is still read to the value that it read."""

import base64
import json
import pickle
from pathlib import Path
from urllib.error import HTTPError

import pytest
from pydantic import ValidationError

from saga_result._wire.codec import Codec

from .format1_samples import SAMPLES, Card, Short

RECORDED = json.loads((Path(__file__).parent / "fixtures" / "values-v1.json").read_text())


def read(name):
    return Codec([SAMPLES[name][0]]).checked("step").decode(RECORDED["values"][name]["stored"])


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in ("ordered", "validation error")])
def test_a_value_is_read_as_it_was(name):
    # Pydantic's releases differ in how they show UTC.
    assert repr(read(name)).replace("TzInfo(UTC)", "TzInfo(0)") == RECORDED["values"][name]["read as"]


def test_what_the_recorded_repr_cannot_prove_is_read_too():
    assert read("model").items[0]["a"].model_fields_set == {"ward", "until", "more"}
    assert read("exceptions")[2].amount == 5
    assert repr(read("ordered")) == repr(SAMPLES["ordered"][1])
    assert isinstance(read("validation error"), ValidationError)


def test_an_http_error_says_what_it_lacks():
    error = read("http error")
    assert isinstance(error, HTTPError) and error.code == 503
    with pytest.raises(AttributeError, match="left behind"):
        error.read()


def test_a_pickled_outcome_is_read():
    short, rollback = (pickle.loads(base64.b64decode(text)) for text in RECORDED["pickles"].values())
    assert (type(short), str(short), short.amount) == (Short, "short by 5", 5)
    assert (rollback.cause, rollback.failures[0].step) == (Card("a"), "refund")
