"""Real servers on loopback: the payment service on a thread, and each application in a process of its own."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import uvicorn

import payment_service

ROOT = Path(__file__).parents[2]
ENV = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")]), "NO_PROXY": "127.0.0.1"}


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited too long"
        time.sleep(0.01)


class Gateway:
    """Stands before the payment service, and does to each path what a bad network would."""

    def __init__(self, url=None):
        self.url = url
        self.reset()

    def reset(self):
        payment_service.charges.clear()
        self.faults = defaultdict(list)  # By path, one for each request: "down", "lose", "hold" or "delay".
        self.arrived, self.served = Counter(), Counter()
        self.go_on = threading.Event()

    def total(self):
        return sum(charge.cents for charge in list(payment_service.charges.values()) if charge)

    async def __call__(self, scope, receive, send):
        path, go_on, served, reply = scope["path"], self.go_on, self.served, []
        fault = self.faults[path].pop(0) if self.faults[path] else None
        request = await receive()
        while request.get("more_body"):
            rest = await receive()
            request = {**rest, "body": request["body"] + rest["body"]}
        self.arrived[path] += 1

        async def replay():
            return request

        async def keep(message):
            reply.append(message)

        while fault == "delay" and not go_on.is_set():
            await asyncio.sleep(0.01)
        if fault != "down":
            await payment_service.app(scope, replay, keep)
            served[path] += 1
        while fault == "hold" and not go_on.is_set():
            await asyncio.sleep(0.01)
        if fault in ("down", "lose"):
            reply = [{"type": "http.response.start", "status": 503}, {"type": "http.response.body"}]
        for message in reply:
            await send(message)


@pytest.fixture(scope="package")
def gateway_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gateway = Gateway(f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = uvicorn.Server(uvicorn.Config(gateway, lifespan="off", log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield gateway
        server.should_exit = True
        thread.join()


@pytest.fixture
def gateway(gateway_server):
    gateway_server.reset()
    yield gateway_server
    gateway_server.go_on.set()


class Server:
    """`python -m ...` with `{port}` filled in. Entering waits until it listens."""

    def __init__(self, folder, command, **env):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / "server.log"
        with self.log.open("w") as log:
            arguments = [sys.executable, "-m", *command.format(port=self.port).split()]
            self.process = subprocess.Popen(arguments, cwd=folder, env=ENV | env, stdout=log, stderr=log)

    def listens(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        try:
            until(self.listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
