"""The servers that the tests share."""

import asyncio
import os
import signal
import sys
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from engines.on_temporal import start_server

POSTGRES_URL = os.environ.get("SAGA_POSTGRES_URL")
if os.environ.get("CI") and not POSTGRES_URL:
    raise pytest.UsageError("in CI, SAGA_POSTGRES_URL must name a running PostgreSQL: see .ci/run")

HAS_RESONATE = sys.version_info >= (3, 12)
_RESONATE_URL, _RESONATE_SCHEMA = os.environ.get("SAGA_RESONATE_URL"), os.environ.get("SAGA_RESONATE_SCHEMA")
if bool(_RESONATE_URL) != bool(_RESONATE_SCHEMA):
    raise pytest.UsageError("set both SAGA_RESONATE_URL and SAGA_RESONATE_SCHEMA, or neither: see docs/resonate.md")
HAS_RESONATE_PG = HAS_RESONATE and bool(_RESONATE_URL)
collect_ignore = [
    *["engines/test_resonate.py", "engines/resonate_worker.py"] * (not HAS_RESONATE),
    *["engines/test_resonate_pg.py"] * (not HAS_RESONATE_PG),
]


def pytest_report_header():
    resonate = "in memory and on resonate-pg" if HAS_RESONATE_PG else "in memory" if HAS_RESONATE else "no"
    return f"PostgreSQL: {'yes' if POSTGRES_URL else 'no (set SAGA_POSTGRES_URL)'}; Resonate: {resonate}"


class Background:
    """An event loop on another thread, so that workers keep running between and during plain tests."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever)
        self._thread.start()

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def __call__(self, work, timeout=120):
        return self.start(work).result(timeout)

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


@pytest.fixture(scope="module")
def background():
    loop = Background()
    yield loop
    loop.close()


@pytest.fixture(scope="module")
def temporal_client(background):
    server = background(start_server())
    yield server.client
    background(server.shutdown())


@contextmanager
def new_database(server_url):
    """Give the URL of an empty database on that PostgreSQL, and drop it afterwards."""
    name, url = f"saga_{uuid.uuid4().hex}", make_url(server_url).set(drivername="postgresql")
    with psycopg.connect(url.set(database="postgres").render_as_string(hide_password=False), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def resonate_url():
    with new_database(_RESONATE_URL) as url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(Path(_RESONATE_SCHEMA).read_bytes())
        yield url


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the tests that press Ctrl-C would wait for ever."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)
