"""Record the fixtures of the current stored format: `python -m tests.engines.record`.

A fixture that exists is never replaced: it is the proof that what users stored still opens.
"""

import asyncio
import base64
import json
import pickle
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Worker

from saga_result import temporal
from saga_result._wire.codec import VERSION
from tests.engines.payout import BALANCES, Payouts
from tests.engines.temporal_workflows import Pay
from tests.engines.test_dbos import ROOT, worker

from engines.on_temporal import start_server

FIXTURES = Path(__file__).with_name("fixtures")


def without_traces(data):
    """Stack traces hold the paths of the machine that recorded them."""
    if isinstance(data, dict):
        return {key: without_traces(value) for key, value in data.items() if key != "stackTrace"}
    return [without_traces(each) for each in data] if isinstance(data, list) else data


async def record_temporal(folder):
    async with await start_server() as server:
        client = await Client.connect(server.client.service_client.config.target_host, identity="recorder")
        for name, *args in [
            ("committed", "payee", False),
            ("rolled-back", "closed", False),
            ("rolled-back-local", "closed", True),
        ]:
            with tempfile.TemporaryDirectory() as scratch:
                plugin = temporal.SagaPlugin(steps=[Payouts(Path(scratch, "bank.db")).open(BALANCES)])
                async with Worker(client, task_queue="payouts", workflows=[Pay], plugins=[plugin]):
                    handle = await client.start_workflow(Pay.run, args=args, id=name, task_queue="payouts")
                    with suppress(WorkflowFailureError):
                        await handle.result()
            history = without_traces((await handle.fetch_history()).to_json_dict())
            (folder / f"{name}.json").write_text(json.dumps(history, indent=1) + "\n")


def record_dbos(folder):
    Payouts(folder / "bank.db").open(BALANCES)
    worker(folder, "closed", "after right 50")
    for name in ("bank.db", "dbos.sqlite"):
        with closing(sqlite3.connect(folder / name, isolation_level=None)) as db:
            if name == "dbos.sqlite":
                for rowid, output in db.execute("SELECT rowid, output FROM operation_outputs").fetchall():
                    text = pickle.loads(base64.b64decode(output)).replace(f"{ROOT}/", "")
                    db.execute(
                        "UPDATE operation_outputs SET output = ? WHERE rowid = ?",
                        (base64.b64encode(pickle.dumps(text)).decode(), rowid),
                    )
            db.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM")


if __name__ == "__main__":
    for engine, record in [("temporal", lambda folder: asyncio.run(record_temporal(folder))), ("dbos", record_dbos)]:
        if not (target := FIXTURES / f"{engine}-v{VERSION}").exists():
            target.mkdir()
            record(target)
