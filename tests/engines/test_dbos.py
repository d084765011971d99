import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import Context
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from dbos import DBOS, DBOSClient, SetWorkflowID, StepReservation, error
from returns.result import Failure, Result, Success

from saga_result import Retry, dbos, parallel, saga, step, with_compensation
from saga_result._engine import durable as defaults
from saga_result._wire.codec import VERSION
from tests.conformance.runners import ONCE, launched
from tests.conformance.world import (
    No,
    await_cancelled,
    do,
    do_async,
    gate,
    give,
    in_turn,
    overdraw,
    undo,
    undoable,
    world,
)
from tests.engines.payout import BALANCES, Busy, Payouts

ROOT = Path(__file__).parents[2]
ENV = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")])}


@pytest.fixture(scope="module")
def _engine(tmp_path_factory):
    made = SimpleNamespace(url=f"sqlite:///{tmp_path_factory.mktemp('dbos')}/dbos.sqlite")

    def register():
        @DBOS.workflow(name="sync")
        def sync():
            return made.body()

        @DBOS.workflow(name="async")
        async def asynchronous():
            return await made.body()

        made.sync, made.asynchronous = sync, asynchronous

    with launched(made.url, register):
        yield made


@pytest.fixture
def engine(_engine):
    world.reset()
    return _engine


def in_workflow(engine, body, workflow_id=None):
    engine.body = body
    with SetWorkflowID(workflow_id or os.urandom(8).hex()):
        return engine.sync()


def test_what_would_not_be_durable_is_refused_before_anything_runs(engine):
    with pytest.raises(RuntimeError, match="outside a workflow"):
        dbos.run(do("a"))
    with pytest.raises(RuntimeError, match="outside a workflow"):
        asyncio.run(dbos.run_async(do("a")))
    with pytest.raises(RuntimeError, match="inside a step"):
        in_workflow(engine, lambda: DBOS.run_step({"name": "outer"}, lambda: dbos.run(do("a"))))
    with pytest.raises(RuntimeError, match="outside a workflow"), ThreadPoolExecutor() as threads:
        in_workflow(engine, lambda: threads.submit(dbos.run, do("a")).result())
    with pytest.raises(ValueError, match="DBOS runs no step after a workflow is cancelled"):
        in_workflow(engine, lambda: dbos.run(do("a"), compensate_on_cancel=True))
    assert world.effects == []


def test_each_attempt_is_a_checkpoint_with_the_steps_name_and_key(engine):
    steps = in_turn(undoable("a", "raise", "ok"), do("b", "refuse"))
    in_workflow(engine, lambda: dbos.run(steps, retry=Retry(on=OSError, initial=0)), "named")
    (a, _), (b,), (undo_a,) = world.keys("a"), world.keys("b"), world.keys("undo a")
    stored = [each["function_name"] for each in DBOS.list_workflow_steps("named")]
    assert stored == [f"do {a}", f"do {a}", f"do {b}", f"undo {undo_a}"]


def test_an_attempt_that_fails_shows_its_error(engine):
    steps = in_turn(undoable("a", "raise", "ok"), do("b", "refuse"))
    in_workflow(engine, lambda: dbos.run(steps, retry=Retry(on=OSError, initial=0)), "shown")
    raised, done, refused, undone = (each["error"] for each in DBOS.list_workflow_steps("shown"))
    assert "answered 503" in str(raised) and '"type": "No"' in str(refused)
    assert done is undone is None


def test_a_saga_whose_steps_are_known_writes_only_its_header(engine):
    @saga
    def counted(last):
        for name in "abc":
            yield from undoable(name)
        return (yield from last())

    def writes(last):
        with patch.object(DBOS, "update_workflow_attributes", wraps=DBOS.update_workflow_attributes) as update:
            in_workflow(engine, lambda: dbos.run(counted(last)))
        return update.call_count

    usual, other = partial(do, "d"), partial(give, 1)
    assert [writes(last) for last in (usual, usual, other, usual, other)] == [4, 1, 2, 2, 2]


def test_a_workflow_that_gives_up_on_its_sagas_task_is_listed(engine):
    async def impatient():
        task = asyncio.create_task(dbos.run_async(undoable("a").bind(lambda _: dbos.sleep(3600))))
        while len(await asyncio.to_thread(Context().run, DBOS.list_workflow_steps, "impatient")) < 2:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    engine.body = impatient
    with SetWorkflowID("impatient"):
        asyncio.run(engine.asynchronous())
    client = DBOSClient(system_database_url=engine.url)
    try:
        assert [each.name for each in dbos.Operator(client).show("impatient").standing] == ["do"]
    finally:
        client.destroy()


def test_steps_and_undos_get_the_engines_default_retries(engine, monkeypatch):
    for name in ("STEP_RETRY", "UNDO_RETRY"):
        monkeypatch.setitem(vars(getattr(defaults, name)), "initial", 0.0)
    steps = in_turn(undoable("a", undo_script=("bug",)), do("b", "bug").catch(KeyError, str))
    with pytest.raises(Exception, match="rollback after str is incomplete"):
        in_workflow(engine, lambda: dbos.run(steps))
    assert (len(world.calls["b"]), len(world.calls["undo a"])) == (5, 20)


def test_a_steps_traceback_is_kept(engine):
    with pytest.raises(KeyError) as raised:
        in_workflow(engine, lambda: dbos.run(do("a", "bug"), retry=ONCE))
    assert "in _act" in str(raised.value.__cause__)


def test_keys_differ_when_a_deleted_workflows_id_is_used_again(engine):
    for _ in range(2):
        in_workflow(engine, lambda: dbos.run(do("a")), "again")
        DBOS.delete_workflow("again")
        time.sleep(1)  # An older SQLite keeps the time that a workflow was made in whole seconds.
    assert len(set(world.keys("a"))) == 2


def test_a_step_needs_no_annotations(engine):
    assert in_workflow(engine, lambda: dbos.run(step(lambda: Failure(No("a")))())) == Failure(No("a"))


def test_an_undo_runs_even_if_its_annotation_cannot_be_resolved(engine):
    @step
    def release(name) -> "Result[None, OnlyForTypeCheckers]":  # noqa: F821
        world.effects.append(f"undo {name}")

    steps = in_turn(with_compensation(do("a"), release), do("b", "refuse"))
    assert in_workflow(engine, lambda: dbos.run(steps)) == Failure(No("b"))
    assert world.effects == ["a", "undo a"]


def test_an_answer_that_cannot_be_stored_leaves_the_step_in_doubt_and_is_not_repeated(engine, caplog):
    with pytest.raises(TypeError, match="the step 'give' ran, but its answer was not stored: a lock"):
        in_workflow(engine, lambda: dbos.run(give(threading.Lock())))
    assert len(world.effects) == 1
    assert "in doubt: give" in caplog.text


def test_a_steps_own_cancelled_error_is_an_exception_and_no_shutdown(engine):
    with pytest.raises(RuntimeError, match="awaited something that had been cancelled"):
        in_workflow(engine, lambda: dbos.run(await_cancelled(), retry=ONCE))


def test_a_failure_that_wraps_an_exception_reaches_the_handle(engine):
    in_workflow(engine, lambda: dbos.run(do("a", "raise").catch(OSError, lambda error: [error]), retry=ONCE), "wrapped")
    assert DBOS.retrieve_workflow("wrapped").get_result().failure()[0].status == 503


def test_branches_of_a_def_workflow_need_none_of_dbos_own_threads(engine, monkeypatch):
    monkeypatch.delattr(StepReservation, "run_async")
    assert in_workflow(engine, lambda: dbos.run(parallel(do("a", after="b"), do_async("b")))) == Success(("a", "b"))


def test_more_branches_than_threads_each_run_inside_their_checkpoint(engine):
    @step
    def blocking() -> Result[int, No]:
        return Success(DBOS.step_id)

    @step
    async def awaiting() -> Result[int, No]:
        return Success(DBOS.step_id)

    ran = in_workflow(engine, lambda: dbos.run(parallel(*[each() for each in [blocking, awaiting] * 100], limit=200)))
    assert ran == Success(tuple(range(2, 202)))
    assert "saga-step" not in [thread.name for thread in threading.enumerate()]


READER = """
import sys
from dbos import DBOSClient
from saga_result import RollbackError
import tests.conformance.world, tests.engines.payout

client = DBOSClient(system_database_url=sys.argv[1])
print(client.retrieve_workflow("refused").get_result())
print(repr(client.retrieve_workflow("overdrawn").get_result().failure().short_by))
try:
    client.retrieve_workflow("crashed").get_result()
except ConnectionError as error:
    print(error.status)
try:
    client.retrieve_workflow("bug in a body").get_result()
except ConnectionError as error:
    print(type(error).__name__, error.wait)
try:
    client.retrieve_workflow("stuck").get_result()
except RollbackError as error:
    print(error.cause, error.failures[0].step, error.failures[0].error.status, error.pending)
client.destroy()
"""


def test_every_ending_reaches_a_handle_in_another_process(engine):
    in_workflow(engine, lambda: dbos.run(do("a", "refuse")), "refused")
    in_workflow(engine, lambda: dbos.run(overdraw(Decimal("2.5"))), "overdrawn")

    @saga
    def busy():
        yield from do("a")
        raise Busy(wait=7)

    for name, steps in [
        ("crashed", do("b", "raise")),
        ("bug in a body", busy()),
        ("stuck", in_turn(undoable("c", undo_script=("raise",)), do("d", "refuse"))),
    ]:
        with pytest.raises(Exception, match=r"answered 503|is incomplete|busy"):
            in_workflow(engine, lambda steps=steps: dbos.run(steps, retry=ONCE), name)
    read = subprocess.run([sys.executable, "-c", READER, engine.url], env=ENV, capture_output=True, text=True)
    assert read.stdout.splitlines() == [
        "<Failure: No(why='a')>",
        "Decimal('2.5')",
        "503",
        "Busy 7",
        "No(why='d') undo 503 <UndoStack: undo>",
    ], read.stderr


@pytest.mark.parametrize("waiting", ["async def", "def"])
def test_cancelling_the_callers_task_and_resuming_gives_the_right_answer(engine, waiting):
    @step
    async def wait_async() -> Result[str, No]:
        gate("started").set()
        while not gate("go").is_set():
            await asyncio.sleep(0.01)
        return Success("b")

    @step
    def wait_sync() -> Result[str, No]:
        gate("started").set()
        assert gate("go").wait(30)
        world.effects.append("b")
        return Success("b")

    @saga
    def body():
        a = yield from undoable("a")
        try:
            b, c = yield from parallel(
                with_compensation((wait_sync if waiting == "def" else wait_async)(), undo), do("c")
            )
        finally:
            yield from do("clean up")
        return a + b + c + (yield from do("d"))

    async def main():
        engine.body = lambda: dbos.run_async(body())
        with SetWorkflowID(waiting):
            task = asyncio.create_task(engine.asynchronous())
        await asyncio.to_thread(gate("started").wait)
        task.cancel()
        asyncio.get_running_loop().call_later(0.2, gate("go").set)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert "clean up" not in world.effects
        gate("go").set()
        handle = await DBOS.resume_workflow_async(waiting, queue_name="quick")
        return await handle.get_result(polling_interval_sec=0.02)

    assert asyncio.run(main()) == Success("abcd")
    assert [effect for effect in world.effects if effect != "c"] == ["a", *["b"] * (waiting == "def"), "clean up", "d"]


def test_a_cancelled_workflow_undoes_nothing_and_says_what_stands(engine, caplog):
    cancel = step(lambda: Context().run(DBOS.cancel_workflow, "cancelled"), name="cancel")
    with pytest.raises(error.DBOSAwaitedWorkflowCancelledError):
        in_workflow(
            engine, lambda: dbos.run(in_turn(undoable("a"), cancel(), do("b")), compensate_on=(Exception,)), "cancelled"
        )
    assert world.effects == ["a"]
    assert "not undone: do (undo: undo)" in caplog.text


def test_checkpoints_of_another_saga_are_an_error_and_undo_nothing(engine):
    with pytest.raises(error.DBOSAwaitedWorkflowCancelledError):
        cancel = step(lambda: Context().run(DBOS.cancel_workflow, "changed"), name="cancel")
        in_workflow(engine, lambda: dbos.run(in_turn(undoable("a"), do("b"), cancel(), do("c"))), "changed")
    engine.body = lambda: dbos.run(in_turn(undoable("a"), give(Decimal(1))), compensate_on=(Exception,))
    with pytest.raises(error.DBOSUnexpectedStepError):
        DBOS.resume_workflow("changed", queue_name="quick").get_result(polling_interval_sec=0.02)
    assert world.effects == ["a", "b"]


def worker(folder, *arguments):
    command = [sys.executable, "-m", "tests.engines.dbos_worker", str(folder), *arguments]
    return subprocess.run(command, env=ENV, capture_output=True, text=True, timeout=120)


FORWARD = ["left -30", "fees 3", "right -50", "fees 5", "notice", "{payee} 72"]
UNDOS = ["retraction", "fees -5", "right 50", "fees -3", "left 30"]
ENDINGS = {
    "payee": ("<Success: Entry(account='payee', cents=72)>", {"left": 70, "right": 50, "fees": 8, "payee": 72}),
    "closed": ("<Failure: AccountClosed(account='closed')>", BALANCES),
}


@pytest.mark.parametrize("effect", FORWARD + UNDOS)
def test_kill_9_before_and_after_each_effect_ends_right(tmp_path, effect):
    def trial(payee, moment):
        folder = tmp_path / f"{payee}-{moment}"
        folder.mkdir()
        bank = Payouts(folder / "bank.db").open(BALANCES)
        assert worker(folder, payee, f"{moment} {effect.format(payee=payee)}").returncode == -signal.SIGKILL
        assert (worker(folder).stdout.strip(), bank.balances()) == ENDINGS[payee]

    payees = ["closed", "payee"] if effect in ("fees 3", "{payee} 72") else ["closed"]
    with ThreadPoolExecutor(2) as threads:
        for done in [threads.submit(trial, payee, moment) for payee in payees for moment in ("before", "after")]:
            done.result()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_checkpoints_stored_in_mid_rollback_recover(tmp_path, version):
    shutil.copytree(Path(__file__).with_name("fixtures") / f"dbos-v{version}", tmp_path, dirs_exist_ok=True)
    bank = Payouts(tmp_path / "bank.db")
    # The worker died after refunding "right", and before it could record that.
    assert bank.balances() == {"left": 70, "right": 100, "fees": 3, "payee": 0}
    assert (worker(tmp_path).stdout.strip(), bank.balances()) == ENDINGS["closed"]
    with closing(sqlite3.connect(bank.path)) as db:
        assert db.execute("SELECT count(*) FROM postings").fetchone() == (9,)


def test_a_saga_that_had_failed_under_format_1_is_listed_and_can_be_dismissed(tmp_path):
    shutil.copytree(Path(__file__).with_name("fixtures") / "dbos-v1", tmp_path, dirs_exist_ok=True)
    client = DBOSClient(system_database_url=f"sqlite:///{tmp_path}/dbos.sqlite")
    operator = dbos.Operator(client)
    try:
        client.cancel_workflow("payout")
        assert [(each.id, each.state, each.decisions) for each in operator.stuck()] == [
            ("payout", "unknown", ("dismiss",))
        ]
        assert [each.key[33:] for each in operator.show("payout").timeline if each.undo] == ["u1-1", "3b2-u2-1"]
        operator.dismiss("payout")
        assert operator.stuck() == []
    finally:
        client.destroy()
