"""The servers that the tests share."""

import asyncio
import os
import signal
import sys
import threading

import pytest

from engines.on_temporal import start_server

POSTGRES_URL = os.environ.get("SAGA_POSTGRES_URL")
if os.environ.get("CI") and not POSTGRES_URL:
    raise pytest.UsageError("in CI, SAGA_POSTGRES_URL must name a running PostgreSQL: see .ci/run")

HAS_RESONATE = sys.version_info >= (3, 12)
collect_ignore = [] if HAS_RESONATE else ["engines/test_resonate.py"]


def pytest_report_header():
    return f"PostgreSQL: {'yes' if POSTGRES_URL else 'no (set SAGA_POSTGRES_URL)'}; Resonate: {HAS_RESONATE}"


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


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the tests that press Ctrl-C would wait for ever."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)
