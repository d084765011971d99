import asyncio

import pytest

from saga_result import run, run_async
from tests.core.world import World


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
