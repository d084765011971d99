"""Run the storm on each engine, and exit with 1 if any payout ends wrong."""

import argparse
import asyncio
import os
import sys
import time
from pathlib import Path

from benchmarks.chaos.storm import ENGINES, run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--on", choices=ENGINES, action="append", help="default: all; PostgreSQL if SAGA_POSTGRES_URL")
    parser.add_argument("--payouts", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=60, help="how long the storm lasts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the ledgers and the workers' logs here")
    given = parser.parse_args()
    possible = [each for each in ENGINES if each != "dbos-postgres" or os.environ.get("SAGA_POSTGRES_URL")]
    if not set(given.on or ()) <= set(possible):
        parser.error("dbos-postgres needs SAGA_POSTGRES_URL: run this under .ci/postgres")
    failed = False
    for engine in given.on or possible:
        began, keep = time.monotonic(), given.keep and given.keep.resolve() / f"{engine}-{given.seed}"
        report = asyncio.run(run(engine, payouts=given.payouts, seconds=given.seconds, seed=given.seed, keep=keep))
        exact = report.balances == report.expected
        failed |= bool(report.problems) or not exact
        for problem in report.problems:
            print(problem, end="\n\n")
        print(
            f"{engine}, seed {given.seed}, {time.monotonic() - began:.0f} s: {report.paid} paid, {report.unpaid} not, "
            f"{len(report.problems)} wrong; balances {'exact' if exact else 'WRONG'}\n  "
            + ", ".join(f"{what}: {count}" for what, count in sorted(report.tally.items())),
            flush=True,
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
