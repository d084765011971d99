"""A DBOS process that can die, be shut down and be deployed: `python -m tests.engines.dbos_payout URL LEDGER WORD...`.

The words say what the saga is and what becomes of the process. Without "start", it only recovers.
Stored checkpoints replay through this module, so what each word does to the saga must not change.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from dbos import DBOS, SetWorkflowID
from returns.result import Failure, Result, Success

from saga_result import Retry, dbos, fail, parallel, saga, step, step_info, with_compensation

URL, LEDGER, *WORDS = sys.argv[1:] if __name__ == "__main__" else ("", "")  # pytest imports it for doctests.
reached, destroyed = threading.Event(), threading.Event()


def told(word):
    return word in WORDS and DBOS.workflow_id == "payout"


def _post(what: str) -> Result[str, str]:
    if told(f"refuse-{what}"):
        return Failure(what)
    if told(f"fail-{what}"):
        raise ConnectionError(what)
    if DBOS.workflow_id == "payout" and step_info().key not in Path(LEDGER).read_text():
        with open(LEDGER, "a") as ledger:
            print(what, step_info().key, file=ledger)
    if told(f"die-in-{what}"):
        os.kill(os.getpid(), signal.SIGKILL)
    if told(f"destroy-in-{what}"):
        reached.set()
        destroyed.wait(1 if "async" in WORDS else 60)  # DBOS waits for the tasks on its loop.
    return Success(what)


def post(what):
    return step(lambda: _post(what), name=what)()


def undoable(what):
    return with_compensation(post(what), lambda _: post(f"un{what}"))


@saga
def pay():
    yield from undoable("reserve")
    if "screen-early" in WORDS:
        yield from post("screen")
    yield from parallel(undoable("debit"), dbos.sleep(0)) if "branch" in WORDS else undoable("debit")
    if "screen-late" in WORDS:
        yield from post("screen")
    if "approve" in WORDS and not (yield from dbos.recv("approval", bool, timeout=timedelta(days=3))):
        yield from fail("not approved")
    if "give-up-early" in WORDS:
        yield from fail("early")
    yield from undoable("fee")
    paid = yield from post("credit")
    return (yield from fail("late")) if "give-up-late" in WORDS else paid


def is_waiting():
    return any(each["function_name"] == "DBOS.sleep" for each in DBOS.list_workflow_steps("payout"))


def main():
    logging.basicConfig(level="WARNING", format="%(name)s %(levelname)s %(message)s")
    config = {"name": "payouts", "system_database_url": URL, "application_version": "1", "log_level": "CRITICAL"}
    DBOS(config={**config, "max_executor_threads": None if "async" in WORDS else 1})
    options = {"park": "park" in WORDS, "retry": Retry(on=Exception, attempts=1)}

    @DBOS.workflow(name="blocking")
    def blocking():
        if told("die-on-start"):
            os.kill(os.getpid(), signal.SIGKILL)
        if told("raise-on-start"):
            raise LookupError
        result = dbos.run(pay(), **options)
        if told("raise-at-end"):
            raise LookupError
        return result

    @DBOS.workflow(name="awaiting")
    async def awaiting():
        return await dbos.run_async(pay(), **options)

    DBOS.launch()
    if "warm" in WORDS:  # So that the process knows which steps come next.
        asyncio.run(awaiting()) if "async" in WORDS else blocking()
    workflow = awaiting if "async" in WORDS else blocking
    with SetWorkflowID("payout"):
        if "start" in WORDS:
            DBOS.start_workflow(workflow)
        elif "enqueue" in WORDS:
            DBOS.register_queue("quick", polling_interval_sec=0.05).enqueue(workflow)
    if any(word.endswith("-waiting") for word in WORDS):
        while not is_waiting():
            time.sleep(0.05)
        if "die-waiting" in WORDS:
            os.kill(os.getpid(), signal.SIGKILL)
        if "cancel-waiting" in WORDS:
            DBOS.cancel_workflow("payout")
    elif any(word.startswith("destroy-in-") for word in WORDS):
        reached.wait(60)
    else:
        DBOS.register_queue("quick", polling_interval_sec=0.05)
        with suppress(Exception):
            print(DBOS.retrieve_workflow("payout").get_result(polling_interval_sec=0.05))
    DBOS.destroy()
    destroyed.set()


if __name__ == "__main__":
    main()
