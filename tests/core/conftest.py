import asyncio

import pytest

from saga_result import run, run_async
from saga_result._core import cancellation
from saga_result._local.machine import Machine
from tests.core.world import Clock, World


def run_on_a_loop(saga, **options):
    return asyncio.run(run_async(saga, **options))


@pytest.fixture(params=[run, run_on_a_loop], ids=["run", "run_async"])
def go(request):
    """Each in-process runner, as a plain function."""
    return request.param


@pytest.fixture(params=[False, True], ids=["def", "async"])
def world(request):
    return World(is_async=request.param)


@pytest.fixture
def logged(caplog):
    """Gives the library's messages at one level."""
    return lambda level: [r.getMessage() for r in caplog.records if (r.name, r.levelname) == ("saga_result", level)]


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(Machine, "clock", staticmethod(lambda: clock.now))
    return clock


@pytest.fixture
def short_grace(monkeypatch, clock):
    """A step that is waited for is given up on at once. The clock stands still, so an action never runs out of time."""
    monkeypatch.setattr(cancellation, "GRACE", 0.01)
