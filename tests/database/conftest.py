from contextlib import ExitStack
from itertools import cycle

import pytest
from django import conf
from django.db import connections

from saga_result._local.machine import Machine
from tests.conftest import POSTGRES_URL, new_database
from tests.database.shops import KINDS

SERVERS = ["sqlite", *["postgres"] * bool(POSTGRES_URL)]
RUN_ID = "a" * 32


def pytest_generate_tests(metafunc):
    if "shop" in metafunc.fixturenames:
        every = [f"{kind}-{server}" for kind in getattr(metafunc.module, "ON", KINDS) for server in SERVERS]
        some = [f"{kind}-{server}" for kind, server in zip(KINDS, cycle(SERVERS))]
        metafunc.parametrize("shop", some if getattr(metafunc.module, "IS_SLOW", False) else every, indirect=True)


@pytest.fixture(scope="package")
def open_shop(tmp_path_factory):
    shops = {}

    def open_shop(name):
        if name not in shops:
            kind, server = name.split("-")
            on_sqlite = f"sqlite:///{tmp_path_factory.mktemp(name)}/shop.db"
            shops[name] = KINDS[kind](
                on_sqlite if server == "sqlite" else databases.enter_context(new_database(POSTGRES_URL))
            )
            shops[name].kind = kind
            shops[name].install()
        return shops[name]

    with ExitStack() as databases:
        yield open_shop
        if conf.settings.configured:
            connections.close_all()


@pytest.fixture
def shop(request, open_shop):
    shop = open_shop(request.param)
    shop.reset()
    return shop


@pytest.fixture
def one_run_id(monkeypatch):
    """Every run has the same keys, so each is another delivery of the same steps."""
    monkeypatch.setattr(Machine, "run_id", lambda self: RUN_ID)
