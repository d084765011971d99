import uuid

import pytest

from tests.conftest import POSTGRES_URL
from tests.recovery import engines
from tests.recovery.services import services

DBOS = ["dbos", "dbos-async", *["dbos-postgres"] * bool(POSTGRES_URL)]
TEMPORAL = ["temporal", "temporal-local"]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("engine", getattr(metafunc.module, "ENGINES", DBOS + TEMPORAL), indirect=True, scope="module")


@pytest.fixture(scope="module")
def engine(request, tmp_path_factory):
    name = request.param
    if name in TEMPORAL:
        wait, client = request.getfixturevalue("background"), request.getfixturevalue("temporal_client")
        context = engines.on_temporal(wait, client, "local" in name)
    elif "postgres" in name:
        context = engines.on_dbos(f"{POSTGRES_URL}_{uuid.uuid4().hex}", is_async=False)
    else:
        context = engines.on_dbos(f"sqlite:///{tmp_path_factory.mktemp('dbos')}/dbos.sqlite", "async" in name)
    with context as made:
        yield made


@pytest.fixture(autouse=True)
def _fresh_services():
    services.reset()
    yield
    for held in services.held.values():
        held.set()
