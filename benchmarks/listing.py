"""What finding stuck sagas costs on DBOS: `make listing`. It needs SAGA_POSTGRES_URL, and uses a database of its own.

It times `Operator.stuck()`, and counts the writes of a saga that succeeds. The stuck sagas are really run, and so is
one workflow of each other kind. The rest of the table is copies of those, rows and checkpoints, under new ids.

To count the writes of another version, put a folder that holds only its `saga_result` first:

    PYTHONPATH=that/folder:. python benchmarks/listing.py --writes-only
"""

import argparse
import logging
import os
import re
import statistics
import sys
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import sqlalchemy
from dbos import DBOS, DBOSClient, SetWorkflowID
from returns.result import Failure, Result, Success

from benchmarks.durable.postgres import scratch_database
from saga_result import Retry, Steps, dbos, saga, step, with_compensation

TARGET = 2.0  # Seconds.
SHARES = {"committed": 0.89, "refused": 0.10, "failed": 0.01}  # "failed" is an ERROR after a clean rollback.

_WRITE = re.compile(r"\b(INSERT INTO|UPDATE|DELETE FROM) (?:\"?dbos\"?\.)(\w+)")


@step
def debit() -> Result[int, str]:
    return Success(1)


@step
def refund(cents: int) -> None: ...


@step(retry=Retry(on=ConnectionError, attempts=1))
def pay(kind: str) -> Result[int, str]:
    if kind == "stuck":
        raise ConnectionError
    return Success(1) if kind == "committed" else Failure("closed")


@saga
def pay_out(kind: str) -> Steps[int, str]:
    yield from with_compensation(debit(), refund)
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


def fill(url: str, stuck: int, workflows: int) -> None:
    for id, kind in [*((f"stuck-{number}", "stuck") for number in range(stuck)), *zip(SHARES, SHARES, strict=True)]:
        with SetWorkflowID(id), suppress(ConnectionError, LookupError):
            payout(kind)
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as db:
        for table in ("workflow_status", "operation_outputs"):
            columns = [each["name"] for each in sqlalchemy.inspect(db).get_columns(table, "dbos")]
            values = ["workflow_uuid || '-' || copy" if name == "workflow_uuid" else f'"{name}"' for name in columns]
            copying = sqlalchemy.text(
                f"INSERT INTO dbos.{table} SELECT {', '.join(values)} "
                f"FROM dbos.{table}, generate_series(2, :count) AS copy WHERE workflow_uuid = :kind"
            )
            for kind, share in SHARES.items():
                db.execute(copying, {"kind": kind, "count": round(share * (workflows - stuck))})
        db.exec_driver_sql("VACUUM ANALYZE")
        counts = db.exec_driver_sql("SELECT status, count(*) FROM dbos.workflow_status GROUP BY status")
        print(f"workflows: {dict(counts.all())}")


def time_listing(url: str, stuck: int) -> float:
    client, times = DBOSClient(system_database_url=url), []
    try:
        for _ in range(5):
            began = time.perf_counter()
            found = dbos.Operator(client).stuck()
            times.append(time.perf_counter() - began)
            assert {saga.id for saga in found} == {f"stuck-{number}" for number in range(stuck)}
    finally:
        client.destroy()
    median = statistics.median(times)
    print(f"listing {stuck:,}: median {median:.2f} s, slowest {max(times):.2f} s of 5; the target is {TARGET:g} s")
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stuck", type=int, default=1_000)
    parser.add_argument("--workflows", type=int, default=100_000)
    parser.add_argument("--writes-only", action="store_true")
    given = parser.parse_args()
    if not (server := os.environ.get("SAGA_POSTGRES_URL")):
        parser.error("set SAGA_POSTGRES_URL, or run this under .ci/postgres")
    logging.disable()
    with scratch_database(server) as url:
        DBOS(config={"name": "listing", "system_database_url": url, "application_version": "1"})
        DBOS.launch()
        try:
            seen = statements_of_a_success()
            reads, package = seen.pop("reads", 0), Path(sys.modules["saga_result"].__file__).parent
            print(f"3 steps that succeed, with {package}: {seen.total()} writes {dict(seen)}, {reads} reads")
            if given.writes_only:
                return
            fill(url, given.stuck, given.workflows)
        finally:
            DBOS.destroy()
        if time_listing(url, given.stuck) > TARGET:
            sys.exit("the listing is too slow")


if __name__ == "__main__":
    main()
