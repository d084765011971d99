"""The `saga-result` command, in a process that has none of the sagas' code."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from returns.result import Success

from saga_result import RolledBack, with_precompensation
from tests.recovery.conftest import DBOS
from tests.recovery.services import Receipt, debit, payout, refund, screen, services

ENGINES = [DBOS[0], *DBOS[2:], "temporal"]
PAID = Success(Receipt("credit"))


def command(*arguments, **variables):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), **variables}
    return subprocess.run(
        [sys.executable, "-P", "-m", "saga_result", *arguments], env=env, capture_output=True, text=True
    )


def refusal(ran):
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (1, "", 1), ran
    return ran.stderr


def test_list_show_and_resolve(engine):
    services.losing_replies = {"credit"}
    id = engine.strand(label="order\x1b[2J\n[red]7")
    engine.find(id)
    [key] = services.keys["credit"]
    variable = "DBOS_SYSTEM_DATABASE_URL" if engine.arguments[0] == "--dbos" else "TEMPORAL_ADDRESS"
    [listed] = json.loads(command("list", "--json", **{variable: engine.arguments[1]}).stdout)
    assert (listed["id"], listed["in_doubt"][0]["key"]) == (id, key)
    table, shown = command(*engine.arguments, "list"), command(*engine.arguments, "show", id)
    assert table.stderr + shown.stderr == ""
    assert all(id in each and r"payout [order\x1b[2J\n[red]7]" in each for each in (table.stdout, shown.stdout))
    assert key in shown.stdout and "s3cret" not in shown.stdout
    assert len(json.loads(command(*engine.arguments, "show", id, "--json").stdout)["timeline"]) == 3

    assert "no workflow" in refusal(command(*engine.arguments, "show", "no'body\""))
    assert "not JSON" in refusal(command(*engine.arguments, "resolve", id, key, "--value", "{what}"))
    assert "does not fit" in refusal(command(*engine.arguments, "resolve", id, key, "--value", '{"what": 5}'))
    assert command(*engine.arguments, "resolve", id, key, "--value", '{"what": "credit"}').returncode == 0
    assert engine.outcome(id) == PAID
    assert "has no stuck saga: it was not rolled back" in refusal(command(*engine.arguments, "retry", id))
    assert command(*engine.arguments, "list").stdout == "No saga is stuck.\n"


def test_all_takes_filters_and_shows_progress(engine):
    services.down = {"credit"}
    payouts = [engine.strand() for _ in range(2)]
    other = engine.strand(lambda: screen().bind(lambda _: payout()))
    for id in (*payouts, other):
        engine.find(id)
    services.down = set()
    assert command(*engine.arguments, "retry", "--all", "--older-than", "3600").stdout == "0 stored, 0 refused.\n"
    ran = command(*engine.arguments, "retry", "--all", "--name", "payout", "--error", "ConnectionError")
    assert ran.stdout.splitlines() == [
        *(f"[{number}/2] {id}: retry is stored" for number, id in enumerate(payouts, 1)),
        "2 stored, 0 refused.",
    ]
    assert [engine.outcome(id) for id in payouts] == [PAID] * 2
    assert command(*engine.arguments, "rollback", "--all").returncode == 0
    assert isinstance(engine.outcome(other), RolledBack)


@pytest.mark.parametrize("arguments", [["retry"], ["retry", "x", "--all"], ["rollback", "x", "--name", "payout"]])
def test_a_verb_takes_one_id_or_all(engine, arguments):
    ran = command(*engine.arguments, *arguments)
    assert ran.returncode == 2 and "give one ID, or --all" in ran.stderr


def test_an_engine_that_cannot_be_reached_gets_one_line(engine, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unanswered.getsockname())
        if engine.arguments[0] == "--temporal":
            assert "cannot be reached" in refusal(command("--temporal", address, "list"))
            return
        assert "s3cret" not in refusal(command("--dbos", f"postgresql://user:s3cret@{address}/db", "list"))
    (tmp_path / "empty.sqlite").touch()
    for url, why in [("sqlite:///{}/empty.sqlite", "no such table"), ("sqlite:///{}/typo", "no SQLite"), ("{}", "URL")]:
        assert why in refusal(command("--dbos", url.format(tmp_path), "list"))
    assert not (tmp_path / "typo").exists()


def test_show_says_which_step_in_doubt_a_rollback_would_undo(engine):
    services.losing_replies = {"debit"}
    id = engine.strand(lambda: with_precompensation(debit(), refund()))
    [doubt] = engine.find(id).in_doubt
    assert (doubt.undo, doubt.error) == ("refund", "TimeoutError")
    assert "rollback runs its undo, refund: do NOT reverse it by hand" in command(*engine.arguments, "show", id).stdout
    assert "use --value" in refusal(command(*engine.arguments, "resolve", id, doubt.key))
    engine.operator.roll_back(id)
    engine.outcome(id)
    assert services.effects == ["debit", "refund"]
    assert "it was rolled back" in refusal(command(*engine.arguments, "show", id))


def test_show_names_the_errors_of_a_failed_rollback_and_the_keys_to_resolve(engine):
    services.refusing, services.down = {"credit"}, {"refund"}
    id = engine.strand()
    stuck = engine.find(id)
    assert (stuck.error, stuck.cause, stuck.in_doubt[0].error) == ("RollbackError", "No", "ConnectionError")
    assert stuck.in_doubt[0].undo is None
    listed = command(*engine.arguments, "show", id).stdout.partition("Keys for resolve")[2]
    assert stuck.resolvable and all(key in listed for key in stuck.resolvable)
    engine.operator.dismiss(id)
    assert "it was dismissed" in refusal(command(*engine.arguments, "show", id))
