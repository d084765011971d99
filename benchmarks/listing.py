"""What an operator's commands cost on DBOS: `make listing`.

It uses a database of its own, on PostgreSQL if SAGA_POSTGRES_URL is set and else on SQLite. It times each command on a
small table and a large one, and counts the writes of a saga that succeeds. The stuck sagas are really run, and so is
one workflow of each other kind. The rest of the table is copies of those, rows and checkpoints, under new ids.

To count the writes of another version, put a folder that holds only its `saga_result` first:

    PYTHONPATH=that/folder:. python benchmarks/listing.py --writes-only
"""

import argparse
import logging
import os
import re
import statistics
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy
from dbos import DBOS, DBOSClient, SetWorkflowID
from returns.result import Failure, Result, Success

from benchmarks.durable.postgres import scratch_database
from saga_result import Retry, Steps, dbos, saga, step, with_compensation

TARGET = 2.0  # Seconds for the large listing, on PostgreSQL.
LONG = 1_000  # Steps.
SHARES = {"committed": 0.89, "refused": 0.10, "failed": 0.01}  # "failed" is an ERROR after a clean rollback.

_WRITE = re.compile(r"\b(INSERT INTO|UPDATE|DELETE FROM) (?:\"?(?:dbos|main)\"?\.)(\w+)")


@step
def debit() -> Result[int, str]:
    return Success(1)


@step
def refund(cents: int) -> None: ...


@step(retry=Retry(on=ConnectionError, attempts=1))
def pay(kind: str) -> Result[int, str]:
    if kind in ("stuck", "long"):
        raise ConnectionError
    return Success(1) if kind == "committed" else Failure("closed")


@saga
def pay_out(kind: str) -> Steps[int, str]:
    for _ in range(LONG - 1 if kind == "long" else 2):
        yield from with_compensation(debit(), refund)
    return (yield from pay(kind))


@DBOS.workflow()
def payout(kind: str) -> Result[int, str]:
    result = dbos.run(pay_out(kind))
    if kind == "failed":
        raise LookupError
    return result


def statements_of_a_success() -> Counter[str]:
    """Those that name the workflow, which leaves out DBOS's polling."""
    seen, id = Counter[str](), uuid.uuid4().hex

    def count(connection: object, cursor: object, statement: str, parameters: object, *_: object) -> None:
        if id in str(parameters):
            write = _WRITE.search(statement)
            seen[" ".join(write.groups()) if write else "reads"] += 1

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", count)
    with SetWorkflowID(id):
        payout("committed")
    sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", count)
    return seen


def strand(ids: Iterable[str], kind: str) -> None:
    for id in ids:
        with SetWorkflowID(id), suppress(ConnectionError, LookupError):
            payout(kind)


def copy(url: str, counts: Mapping[str, int]) -> None:
    """Make so many more of each of those workflows."""
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    schema = None if url.startswith("sqlite") else "dbos"
    with engine.connect() as db:
        for table in ("workflow_status", "operation_outputs"):
            columns = [each["name"] for each in sqlalchemy.inspect(db).get_columns(table, schema)]
            values = ["workflow_uuid || :batch || copy" if name == "workflow_uuid" else f'"{name}"' for name in columns]
            name = f"{schema or 'main'}.{table}"
            copying = sqlalchemy.text(
                "WITH RECURSIVE copies(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM copies WHERE copy < :count) "
                f"INSERT INTO {name} SELECT {', '.join(values)} FROM {name}, copies WHERE workflow_uuid = :kind"
            )
            for kind, count in counts.items():
                db.execute(copying, {"kind": kind, "count": count, "batch": f"-{count}-"})
        db.exec_driver_sql("VACUUM ANALYZE" if schema else "ANALYZE")


def timed(what: str, work: Callable[[int], object]) -> float:
    times = []
    for number in range(5):
        began = time.perf_counter()
        work(number)
        times.append(time.perf_counter() - began)
    print(f"  {what}: median {statistics.median(times):.3f} s, slowest {max(times):.3f} s of 5", flush=True)
    return statistics.median(times)


def time_commands(url: str, stuck: list[str]) -> float:
    """Give the time of a listing. Ten of the stuck sagas are decided on, and no worker is there to go on with them."""
    client = DBOSClient(system_database_url=url)
    operator, command = dbos.Operator(client), [sys.executable, "-m", "saga_result", "--dbos", url]
    try:
        assert {saga.id for saga in operator.stuck()} == {*stuck, "long"}
        listing = timed("stuck()", lambda _: operator.stuck())
        timed("saga-result list", lambda _: subprocess.run([*command, "list"], check=True, capture_output=True))
        timed("show(), 3 steps", lambda number: operator.show(stuck[number]))
        timed(f"show(), {LONG:,} steps", lambda _: operator.show("long"))
        timed("retry()", lambda number: operator.retry(stuck[number]))
        timed("dismiss()", lambda number: operator.dismiss(stuck[5 + number]))
    finally:
        client.destroy()
    return listing


def measure(url: str, stuck: int, workflows: int, *, counts_writes: bool) -> float:
    DBOS(config={"name": "listing", "system_database_url": url, "application_version": "1"})
    DBOS.launch()
    try:
        for when in ("first", "second") if counts_writes else ():
            seen = statements_of_a_success()
            reads = seen.pop("reads", 0)
            print(f"3 steps that succeed, the {when} time: {seen.total()} writes {dict(seen)}, {reads} reads")
        if not stuck:
            return 0.0
        strand(ids := [f"stuck-{number}" for number in range(stuck)], "stuck")
        for kind in (*SHARES, "long"):
            strand([kind], kind)
    finally:
        DBOS.destroy()
    copy(url, {kind: max(1, round(share * (workflows - stuck))) for kind, share in SHARES.items()})
    print(f"{stuck:,} stuck among {workflows:,} workflows:")
    return time_commands(url, ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stuck", type=int, default=1_000, help="at least 10")
    parser.add_argument("--workflows", type=int, default=100_000)
    parser.add_argument("--writes-only", action="store_true")
    given, server = parser.parse_args(), os.environ.get("SAGA_POSTGRES_URL")
    logging.disable()
    print(f"{'PostgreSQL' if server else 'SQLite'}, with {Path(sys.modules['saga_result'].__file__).parent}")
    sizes = [(0, 0)] if given.writes_only else [(10, 100), (given.stuck, given.workflows)]
    for number, (stuck, workflows) in enumerate(sizes):
        with (
            TemporaryDirectory() as folder,
            scratch_database(server) if server else nullcontext(f"sqlite:///{folder}/dbos.sqlite") as url,
        ):
            listing = measure(url, stuck, workflows, counts_writes=not number)
    if server and listing > TARGET:
        sys.exit(f"the listing took more than {TARGET:g} s")


if __name__ == "__main__":
    main()
