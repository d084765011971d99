"""What only a server can show: processes that die, and leases that are lost. docs/resonate.md says how to run it."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from resonate.error import ServerError
from resonate.heartbeat import NoopHeartbeat
from returns.result import Failure

from saga_result import resonate, step, step_info, with_compensation
from tests.conformance.world import No, do, in_turn, undoable, world
from tests.engines.payout import BALANCES, Payouts
from tests.engines.resonate_worker import connect
from tests.engines.test_dbos import ENDINGS, FORWARD, UNDOS

ENV = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


def worker(*arguments):
    command = [sys.executable, "-m", "tests.engines.resonate_worker", *map(str, arguments)]
    return subprocess.run(command, env=ENV, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("effect", FORWARD + UNDOS)
def test_kill_9_before_and_after_each_effect_ends_right(resonate_url, tmp_path, effect):
    def trial(payee, moment):
        folder = tmp_path / f"{payee}-{moment}"
        folder.mkdir()
        bank, function = Payouts(folder / "bank.db").open(BALANCES), (resonate_url, folder, uuid.uuid4().hex)
        assert worker(*function, payee, f"{moment} {effect.format(payee=payee)}").returncode == -signal.SIGKILL
        assert (worker(*function).stdout.strip(), bank.balances()) == ENDINGS[payee]

    payees = ["closed", "payee"] if effect in ("fees 3", "{payee} 72") else ["closed"]
    with ThreadPoolExecutor(2) as threads:
        for done in [threads.submit(trial, payee, moment) for payee in payees for moment in ("before", "after")]:
            done.result()


def test_a_sleep_outlives_its_worker(resonate_url):
    world.reset()
    id, suspended = uuid.uuid4().hex, asyncio.Event()

    async def function(ctx):
        try:
            steps = in_turn(undoable("a"), resonate.sleep(2), do("b", "refuse"))
            return resonate.unwrap_or_fail(await resonate.run_async(ctx, steps))
        finally:
            suspended.set()

    async def main():
        (first := connect(resonate_url, id)).register(function)
        first.run(id, function)
        await suspended.wait()
        await first.stop()
        (second := connect(resonate_url, id)).register(function)
        try:
            return await resonate.result_of(await second.get(id), No)
        finally:
            await second.stop()

    assert asyncio.run(main()) == Failure(No("b"))
    assert world.effects == ["a", "undo a"]


def test_a_worker_that_loses_its_lease_stops_and_another_finishes_under_the_same_keys(resonate_url, caplog):
    world.reset()
    id, keys, finished, stopped = uuid.uuid4().hex, [], asyncio.Event(), asyncio.Event()

    @step
    async def stall(name: str) -> None:
        keys.append(step_info().key)
        if len(keys) == 1:
            await finished.wait()

    async def function(ctx):
        try:
            steps = in_turn(undoable("a"), with_compensation(do("b"), stall), do("c", "refuse"))
            return resonate.unwrap_or_fail(await resonate.run_async(ctx, steps))
        finally:
            if finished.is_set():
                stopped.set()

    async def main():
        deaf = connect(resonate_url, id, ttl=timedelta(seconds=2), heartbeat=NoopHeartbeat(), max_concurrent_tasks=1)
        engines = deaf, connect(resonate_url, id)
        for engine in engines:
            engine.register(function)
        try:
            result = await resonate.result_of(deaf.run(id, function), No)
            finished.set()
            await stopped.wait()
            return result
        finally:
            for engine in engines:
                await engine.stop()

    assert asyncio.run(main()) == Failure(No("c"))
    assert (world.effects, len(keys), len(set(keys))) == (["a", "b", "undo a"], 2, 1)
    line = [record for record in caplog.records if record.name == "saga_result"][-1]
    assert "went to another worker: undo nothing unless it was cancelled" in line.message


def test_the_server_cannot_list_its_promises(resonate_url):
    async def main():
        engine = connect(resonate_url)
        try:
            await engine.promises.search("rejected", None, None, None)
        finally:
            await engine.stop()

    with pytest.raises(ServerError) as raised:
        asyncio.run(main())
    assert raised.value.code == 501
