"""The storm on DBOS. As a program, it is a worker."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from random import Random
from typing import Any

from dbos import DBOS, DBOSClient, SetWorkflowID
from dbos import error as errors
from returns.result import Result

from benchmarks.chaos.bank import Payout
from benchmarks.chaos.payout import OPTIONS, Receipt, Refused, pay_out, release_for
from saga_result import Saga, dbos

_ACTIVE = ("PENDING", "ENQUEUED", "DELAYED", "SUSPENDED")
_WAITS = (None, partial(dbos.sleep, 1), partial(dbos.recv, "approval", timeout=1))


def _saga(payout: Payout) -> Saga[Receipt, Refused]:
    return pay_out(payout, release_for(payout), Random(payout.id).choice(_WAITS))


def serve(url: str, executor: str) -> None:
    """Every release has the same version, which is the mistake that the keys have to survive."""
    DBOS(
        config={
            "name": "chaos",
            "system_database_url": url,
            "application_version": "1",
            "executor_id": executor,
            "log_level": "ERROR",
            "notification_listener_polling_interval_sec": 0.2,
        }
    )

    @DBOS.workflow(name="payout")
    def blocking(payout: Payout) -> Result[Receipt, Refused]:
        return dbos.run(_saga(payout), park=payout.parks, **OPTIONS)

    @DBOS.workflow(name="payout_async")
    async def awaiting(payout: Payout) -> Result[Receipt, Refused]:
        return await dbos.run_async(_saga(payout), park=payout.parks, **OPTIONS)

    DBOS.launch()
    DBOS.register_queue("payouts", polling_interval_sec=0.2)
    print("ready", flush=True)
    sys.stdin.read()  # It ends when the storm does, however that ends.


@asynccontextmanager
async def connected(url: str) -> AsyncIterator["OnDbos"]:
    client = await asyncio.to_thread(DBOSClient, system_database_url=url, lazy=True)
    try:
        yield OnDbos(client, url)
    finally:
        await asyncio.to_thread(client.destroy)


class OnDbos:
    records_each_step = True

    def __init__(self, client: DBOSClient, url: str) -> None:
        self._client, self._url, self._operator = client, url, dbos.Operator(client)
        self.workers = 1 if url.startswith("sqlite") else 2

    def worker(self, number: int) -> list[str]:
        return ["-m", __name__, self._url, f"worker-{number}"]

    async def start(self, payout: Payout, dice: Random) -> None:
        options = {"queue_name": "payouts", "workflow_id": payout.id, "app_version": "1"}
        options["workflow_name"] = "payout_async" if payout.variant else "payout"
        if dice.random() < 0.1:
            options["workflow_timeout"] = dice.uniform(0.2, 2)
        await asyncio.to_thread(self._client.enqueue, options, payout)

    async def is_active(self, id: str) -> bool:
        return any(row.status in _ACTIVE for row in await asyncio.to_thread(self._rows, id))

    async def describe(self, id: str) -> str:
        return "; ".join(f"{row.status} {row.attributes}" for row in await asyncio.to_thread(self._rows, id))

    def _rows(self, id: str) -> list[Any]:
        return self._client.list_workflows(workflow_ids=[id, f"{id}/fork"], load_input=False, load_output=False)

    async def halt(self, id: str) -> None:
        await asyncio.to_thread(self._client.cancel_workflow, id)

    async def meddle(self, id: str, dice: Random) -> str | None:
        try:
            return await asyncio.to_thread(self._meddle, id, dice)
        except errors.DBOSException:  # Its status has just changed.
            return None

    def _meddle(self, id: str, dice: Random) -> str | None:
        client, rows = self._client, self._rows(id)
        if len(rows) > 1:  # To restart both a fork and its source is to ask for two payouts.
            return None
        status = rows[0].status
        if status in _ACTIVE:
            client.cancel_workflow(id)
            return "cancel"
        if status == "CANCELLED" and dice.random() < 0.5:
            client.resume_workflow(id)
            return "resume"
        steps = [each["function_id"] for each in client.list_workflow_steps(id, load_output=False)]
        at = dice.choice([1, dice.choice([1, *steps])])
        if status != "SUCCESS" and dice.random() < 0.4:  # So is to fork one that has succeeded.
            with SetWorkflowID(f"{id}/fork"):
                client.fork_workflow(id, at)
            return f"fork at {at}"
        client.rewind_workflow(id, start_step=at)
        return f"rewind to {at}"

    async def operator(self, method: str, *args: object, **options: object) -> Any:
        return await asyncio.to_thread(getattr(self._operator, method), *args, **options)


if __name__ == "__main__":
    serve(*sys.argv[1:])
    os._exit(0)
