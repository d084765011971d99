from contextlib import nullcontext
from functools import partial

import pytest

from tests.conformance import runners
from tests.conformance.world import gate, world
from tests.conftest import HAS_RESONATE, HAS_RESONATE_PG, POSTGRES_URL

CANCELLABLE = ["run", "run_async", "temporal", "temporal-uncached"]
UNCANCELLABLE = [
    "dbos",
    "dbos-async",
    *["dbos-postgres", "dbos-postgres-async"] * bool(POSTGRES_URL),
    *["resonate"] * HAS_RESONATE,
    *["resonate-pg"] * HAS_RESONATE_PG,
]
ALL = [*CANCELLABLE, "temporal-local", *UNCANCELLABLE]


def pytest_generate_tests(metafunc):
    if "runner" in metafunc.fixturenames:
        metafunc.parametrize("runner", getattr(metafunc.module, "RUNNERS", ALL), indirect=True, scope="module")


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    name = request.param
    if name.startswith("temporal"):
        config = {"max_cached_workflows": 0} if "uncached" in name else {}
        background, client = request.getfixturevalue("background"), request.getfixturevalue("temporal_client")
        context = runners.on_temporal(background, client, "local" in name, **config)
    elif name.startswith("dbos"):
        url = POSTGRES_URL if "postgres" in name else f"sqlite:///{tmp_path_factory.mktemp('dbos')}/dbos.sqlite"
        context = runners.launched(url, partial(runners.Dbos, "async" in name))
    elif name.startswith("resonate"):
        url = request.getfixturevalue("resonate_url") if name == "resonate-pg" else None
        context = runners.on_resonate(request.getfixturevalue("background"), url)
    else:
        context = nullcontext(runners.Run() if name == "run" else runners.RunAsync())
    with context as made:
        yield made


@pytest.fixture(autouse=True)
def fresh_world():
    world.reset()
    yield
    gate("never").set()
