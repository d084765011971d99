"""Reading a saga's timeline from its keys."""

from datetime import UTC, datetime

import pytest

from saga_result._engine import moment
from saga_result._model.keys import spelled

RUN = "0" * 32


def is_undo(name, key):
    return moment(datetime.now(UTC), name, f"{RUN}-{key}", "done").undo


@pytest.mark.parametrize("name", ["charge", "u1", "u2_x", "3b2.u1", "u" + "a" * 24])
def test_a_steps_name_never_decides_whether_it_is_an_undo(name):
    assert not is_undo(name, f"{spelled(name)}-1")
    assert is_undo(name, f"u{'b' * 24}-{spelled(name)}-1")
    assert is_undo(name, "u1-1") and is_undo(name, "3b2-u2-1")
