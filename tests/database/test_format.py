"""The key table as it was first stored. Never write the fixture again."""

import re
from pathlib import Path

import pytest
from returns.result import Failure, Success
from sqlalchemy import NullPool, create_engine, inspect

from saga_result import run
from saga_result._local.machine import Machine
from tests.database.shops import Hold, OutOfStock, with_driver

CREATE_TABLE, CREATE_INDEX, *ROWS = (Path(__file__).parent / "fixtures" / "keys-v1.sql").read_text().splitlines()


@pytest.fixture
def run_as(shop, monkeypatch):
    shop.query(*(row.replace(":", r"\:") for row in ROWS))

    def run_as(run_id, saga):
        monkeypatch.setattr(Machine, "run_id", lambda self: run_id)
        return run(saga)

    return run_as


def test_the_table_is_as_in_format_1(shop):
    def columns(name):
        found = inspect(create_engine(with_driver(shop.url), poolclass=NullPool))
        described = [(each["name"], str(each["type"]), each["nullable"]) for each in found.get_columns(name)]
        return described, found.get_pk_constraint(name)["constrained_columns"]

    shop.query(CREATE_TABLE.replace("saga_result_keys", "format_1"))
    assert columns("saga_result_keys") == columns("format_1")
    with pytest.raises(Exception, match="already exists"):
        shop.query(CREATE_INDEX)


def test_format_1_is_read(shop, run_as):
    assert run_as("done", shop.reserve(1)) == Success(Hold(7))
    assert run_as("refused", shop.reserve(1)) == Failure(OutOfStock(2))
    with pytest.raises(RuntimeError, match="came after its undo"):
        run_as("barred", shop.reserve(1))
    assert shop.calls == []


def test_format_1_is_written(shop, run_as):
    run_as("new", shop.reserve(3))
    new, old = (
        shop.query(f"SELECT version, step, state, answer FROM saga_result_keys WHERE step_key = '{key}'")
        for key in ("new-1", "done-1")
    )
    assert new == old != []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("version = 2", "is stored in format 2, and this saga_result reads up to 1"),
        ("step = 'charge'", "has been used by the step 'charge'"),
        ("state = 'running'", "committed by itself and then did not finish"),
    ],
)
def test_a_row_that_cannot_be_trusted_stops_the_step(shop, run_as, change, message):
    shop.query(f"UPDATE saga_result_keys SET {change}")
    with pytest.raises((TypeError, RuntimeError), match=re.escape(message)):
        run_as("done", shop.reserve(1))
    assert shop.calls == []
