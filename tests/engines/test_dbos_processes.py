"""What becomes of a saga when its DBOS process is killed, shut down or deployed."""

import shutil
import signal
import subprocess
import sys
import uuid
from functools import cached_property
from pathlib import Path

import pytest
from dbos import DBOSClient

from saga_result import OperatorError, dbos
from tests.conftest import POSTGRES_URL
from tests.engines.test_dbos import ENV

PAID = ["reserve", "debit", "fee", "credit"]


class Payout:
    def __init__(self, url, ledger):
        self.url, self.ledger = url, ledger
        ledger.touch()

    def work(self, words):
        command = [sys.executable, "-m", "tests.engines.dbos_payout", self.url, self.ledger, *words.split()]
        done = subprocess.run(command, env=ENV, capture_output=True, text=True, timeout=90)
        assert done.returncode == (-signal.SIGKILL if "die-" in words else 0), done.stderr
        return done

    @cached_property
    def client(self):
        return DBOSClient(system_database_url=self.url)

    @property
    def operator(self):
        return dbos.Operator(self.client)

    def effects(self):
        return [line.split()[0] for line in self.ledger.read_text().splitlines()]

    def in_doubt(self):
        return [step.name for step in self.operator.show("payout").in_doubt]


@pytest.fixture(params=["sqlite", *["postgres"] * bool(POSTGRES_URL)])
def payout(request, tmp_path):
    url = f"sqlite:///{tmp_path}/dbos.sqlite" if request.param == "sqlite" else f"{POSTGRES_URL}_{uuid.uuid4().hex}"
    yield (made := Payout(url, tmp_path / "ledger"))
    made.client.destroy()


@pytest.mark.parametrize("kind", ["def", "async"])
def test_a_payout_that_waits_for_approval_survives_kill_9(payout, kind):
    payout.work(f"{kind} approve start die-waiting")
    assert payout.operator.stuck() == []
    payout.client.send("payout", kind == "def", "approval")
    payout.work(f"{kind} approve")
    assert payout.effects() == (PAID if kind == "def" else ["reserve", "debit", "undebit", "unreserve"])
    assert payout.operator.stuck() == []


def test_a_waiting_payout_that_is_cancelled_with_no_worker_is_listed_and_can_be_rolled_back(payout):
    payout.work("approve start die-waiting")
    payout.client.cancel_workflow("payout")
    assert [each.state for each in payout.operator.stuck()] == ["unknown"]
    payout.operator.roll_back("payout")
    payout.work("approve")
    assert (payout.effects()[2:], payout.operator.stuck()) == (["undebit", "unreserve"], [])


@pytest.mark.parametrize("how", ["", "warm", "branch"])
def test_a_step_that_a_kill_cut_short_is_in_doubt_if_a_deploy_puts_a_refusal_before_it(payout, how):
    deployed = f"{how.replace('warm', '')} screen-early refuse-screen"
    payout.work(f"{how} start die-in-debit")
    payout.work(deployed)
    assert payout.effects() == ["reserve", "debit"]
    assert payout.in_doubt() == (["debit", "fee", "credit"] if how == "warm" else ["debit"])
    if how == "warm":
        payout.operator.roll_back("payout")
        assert payout.work(deployed).stdout == "<Failure: screen>\n"
        assert (payout.effects()[2:], payout.operator.stuck()) == (["unreserve"], [])


@pytest.mark.parametrize(
    ("old", "undo", "verb"),
    [
        ("give-up-early", "undebit", "retry"),
        ("give-up-early", "undebit", "roll_back"),
        ("give-up-late", "unfee", "retry"),
    ],
)
def test_a_saga_that_was_killed_in_its_first_undo_does_not_go_forward_after_a_deploy(payout, old, undo, verb):
    payout.work(f"{old} start die-in-{undo}")
    before = payout.effects()
    assert payout.work("").stdout == ""
    assert (payout.effects(), [each.state for each in payout.operator.stuck()]) == (before, ["unknown"])
    getattr(payout.operator, verb)("payout")
    payout.work(old if verb == "retry" else "")
    assert [each for each in payout.effects() if each.startswith("un")][-2:] == ["undebit", "unreserve"]
    assert (payout.effects().count(undo), payout.operator.stuck()) == (1, [])


def test_a_step_that_a_kill_cut_short_stays_known_through_a_second_kill(payout):
    payout.work("start die-in-debit")
    payout.work("screen-early die-in-screen")
    payout.work("screen-early refuse-screen")
    assert payout.in_doubt() == ["debit"]


@pytest.mark.parametrize("deployed", ["", "screen-early"])
def test_a_recovered_saga_that_gets_back_to_its_step_is_refused_cleanly(payout, deployed):
    payout.work("warm start die-in-debit")
    assert payout.work(f"{deployed} refuse-fee").stdout == "<Failure: fee>\n"
    assert (payout.effects()[-2:], payout.operator.stuck()) == (["undebit", "unreserve"], [])


@pytest.mark.parametrize("how", ["start", "warm enqueue"])
def test_a_rewind_that_a_kill_disguises_as_a_recovery_leaves_no_step_unlisted(payout, how):
    payout.work(f"{how} die-in-credit")
    payout.client.cancel_workflow("payout")
    payout.client.rewind_workflow("payout", start_step=3)
    payout.work("die-on-start")
    payout.work("screen-late refuse-screen")
    assert payout.effects() == PAID
    assert set(payout.in_doubt()) == {"credit", "fee" if "warm" in how else "steps from before the rewind"}


@pytest.mark.parametrize(
    "words", ["start destroy-in-debit", "async enqueue destroy-in-debit", "start approve destroy-waiting"]
)
def test_a_shutdown_does_not_report_a_saga_that_will_resume(payout, words):
    log = payout.work(words).stderr
    assert "not undone" not in log and "saga_result ERROR" not in log
    assert payout.operator.stuck() == []
    payout.client.send("payout", True, "approval")
    payout.work(words.rpartition(" ")[0].replace("start", "").replace("enqueue", ""))
    assert (payout.effects(), payout.operator.stuck()) == (PAID, [])


def test_an_async_workflow_that_a_shutdown_fails_is_listed(payout):
    """DBOS fails one that `start_workflow` began, unless it has let go of its database first."""
    assert "Reverse nothing by hand" in payout.work("async start destroy-in-debit").stderr
    if payout.client.retrieve_workflow("payout").get_status().status != "PENDING":
        stuck = payout.operator.show("payout")
        assert [step.name for step in stuck.in_doubt + stuck.standing] == ["debit", "reserve"]
        payout.operator.retry("payout")
    payout.work("async")
    assert (payout.effects(), payout.operator.stuck()) == (PAID, [])


def test_an_undo_done_by_hand_is_not_forgotten_if_the_workflow_is_cancelled_before_it_hears(payout):
    payout.work("start refuse-fee refuse-undebit")
    [undo] = payout.operator.show("payout").failed
    payout.operator.resolve("payout", undo.key)
    payout.client.cancel_workflow("payout")
    with pytest.raises(OperatorError, match="resolve was decided"):
        payout.operator.roll_back("payout")
    payout.operator.resolve("payout", undo.key)
    assert payout.work("").stdout == "<Failure: fee>\n"
    assert payout.effects() == ["reserve", "debit", "unreserve"]


def test_a_cancelled_parked_workflow_lets_its_process_exit(payout):
    payout.work("start park fail-credit cancel-waiting")
    assert payout.in_doubt() == ["credit"]


def test_stored_waits_and_a_stored_refusal_replay(tmp_path):
    """The worker was killed in its first undo, after a sleep, a message and a refusal."""
    shutil.copytree(Path(__file__).with_name("fixtures") / "dbos-v2-waits", tmp_path, dirs_exist_ok=True)
    payout = Payout(f"sqlite:///{tmp_path}/dbos.sqlite", tmp_path / "ledger")
    assert payout.work("branch approve").stdout == "<Failure: credit>\n"
    assert payout.effects() == ["reserve", "debit", "fee", "unfee", "undebit", "unreserve"]


@pytest.mark.parametrize("how", ["start", "enqueue"])
def test_a_rewind_that_is_refused_leaves_a_half_undone_saga_listed(payout, how):
    payout.work(f"{how} approve die-waiting")
    payout.operator.roll_back("payout", running=True)
    payout.work("approve die-in-unreserve")
    payout.client.cancel_workflow("payout")
    steps = payout.client.list_workflow_steps("payout")
    [waited] = [step["function_id"] for step in steps if "waited" in step["function_name"]]
    payout.client.rewind_workflow("payout", start_step=waited)
    payout.work("approve")
    assert payout.client.retrieve_workflow("payout").get_status().status == "ERROR"
    assert [each.state for each in payout.operator.stuck()] == ["unknown"]


@pytest.mark.parametrize("cut", ["die-in-debit", "approve die-waiting"])
def test_a_queued_workflow_that_is_resumed_and_fails_before_its_saga_is_listed(payout, cut):
    payout.work(f"enqueue {cut}")
    payout.client.cancel_workflow("payout")
    payout.client.resume_workflow("payout")
    payout.work("raise-on-start")
    assert [each.error for each in payout.operator.stuck()] == ["failed before it got back to the saga"]


@pytest.mark.parametrize("how", ["enqueue", "warm enqueue branch"])
def test_a_workflow_that_fails_after_its_saga_has_succeeded_is_not_listed(payout, how):
    payout.work(f"{how} raise-at-end")
    assert payout.client.retrieve_workflow("payout").get_status().status == "ERROR"
    assert (payout.effects(), payout.operator.stuck()) == (PAID, [])
