"""A small seeded run of the load script, and proof that its audit can fail."""

import asyncio
import logging
import threading

import pytest

from benchmarks import load, trial
from saga_result import commit, run_async, with_compensation


@pytest.fixture(autouse=True)
def _no_captured_log():
    # pytest keeps every record, which would look like a leak.
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def test_concurrent_runs_lose_no_undo_and_leak_nothing():
    report = load.concurrent(400, seed=1)
    assert report.problems == []
    assert set(report.endings) == set(trial.ENDINGS)
    assert report.undone > 0


def test_memory_is_flat():
    report, _ = load.endurance(1000, seed=1)
    assert report.problems == []


def test_the_audit_finds_a_lost_undo(monkeypatch):
    monkeypatch.setattr(trial, "with_compensation", lambda action, undo: commit(with_compensation(action, undo)))
    assert any("its undo was lost" in problem for problem in load.concurrent(30, seed=1).problems)


def test_the_audit_finds_a_leaked_task_and_thread(monkeypatch):
    release, tasks = threading.Event(), []
    thread = threading.Thread(target=release.wait)

    def leaky(saga, **options):
        if not tasks:
            tasks.append(asyncio.create_task(asyncio.Event().wait()))
            thread.start()
        return run_async(saga, **options)

    monkeypatch.setattr(trial, "run_async", leaky)
    try:
        problems = load.concurrent(1, seed=1).problems
    finally:
        release.set()
    thread.join()
    assert any("leaked <Task" in problem for problem in problems)
    assert any("leaked <Thread" in problem for problem in problems)


def test_the_audit_finds_memory_that_grows(monkeypatch):
    kept = []

    def leaky(saga, **options):
        kept.append(saga)
        return run_async(saga, **options)

    monkeypatch.setattr(trial, "run_async", leaky)
    assert any("memory grew" in problem for problem in load.endurance(100, seed=1)[0].problems)
