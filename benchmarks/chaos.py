"""Transfers on Temporal while two worker processes are killed at random: `make chaos`.

Every transfer must end committed or rolled back, and every balance must be just what the committed ones explain.
"""

import argparse
import asyncio
import os
import random
import sys
import tempfile
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from returns.pipeline import is_successful
from temporalio.client import Client
from temporalio.worker import Worker

from saga_result import step_info, temporal

from engines.on_temporal import TransferMoney, start_server
from transfer_money import Bank, Transfer

ROOT = Path(__file__).parents[1]
BALANCES = {f"account {number}": 100_000 for number in range(5)}


@dataclass
class Report:
    committed: int
    rolled_back: int
    kills: int
    repeats: Counter[str]  # Postings that were begun more than once, by step.
    balances: dict[str, int]
    expected: dict[str, int]


class SlowBank(Bank):
    """Lingers before and after each posting, so that kills land on both sides of it."""

    def post(self, account: str, cents: int) -> bool:
        with self.path.with_name("begun.log").open("a") as log:
            log.write(f"{step_info().name} {step_info().key}\n")
        time.sleep(0.1)
        accepted = super().post(account, cents)
        time.sleep(0.1)
        return accepted


async def serve(address: str, queue: str, ledger: str) -> None:
    worker = Worker(
        await Client.connect(address),
        task_queue=queue,
        workflows=[TransferMoney],
        plugins=[temporal.SagaPlugin(steps=[SlowBank(Path(ledger))])],
        max_concurrent_activities=4,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    )
    print("ready", flush=True)
    await worker.run()


async def run(client: Client, transfers: int, seed: int) -> Report:
    rng, queue, kills = random.Random(seed), uuid.uuid4().hex, 0
    accounts = list(BALANCES)
    orders = [
        Transfer(rng.choice(accounts), rng.choice([*accounts, *["closed"] * 4]), rng.randint(1, 500))
        for _ in range(transfers)
    ]
    with tempfile.TemporaryDirectory() as folder:
        bank = Bank(Path(folder, "bank.db")).open(BALANCES)
        command = [
            sys.executable,
            "-m",
            "benchmarks.chaos",
            "--serve",
            client.service_client.config.target_host,
            queue,
            str(bank.path),
        ]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "examples")])}

        async def live_and_die(rng: random.Random) -> None:
            nonlocal kills
            while True:
                process = await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.PIPE)
                try:
                    await process.stdout.readline()
                    await asyncio.sleep(rng.uniform(1, 4))
                    kills += 1
                finally:
                    process.kill()
                    await process.wait()

        async def transfer(order: Transfer) -> bool:
            workflow = client.execute_workflow(
                TransferMoney.run, order, id=uuid.uuid4().hex, task_queue=queue, task_timeout=timedelta(seconds=2)
            )
            return is_successful(await temporal.result_of(workflow, bank.transfer))

        killers = [asyncio.create_task(live_and_die(random.Random(rng.random()))) for _ in range(2)]
        try:
            async with asyncio.timeout(120 + 3 * transfers):
                committed = await asyncio.gather(*map(transfer, orders))
        finally:
            for killer in killers:
                killer.cancel()
            await asyncio.wait(killers)

        expected = dict(BALANCES)
        for order in (order for order, done in zip(orders, committed, strict=True) if done):
            expected[order.source] -= order.cents
            expected[order.target] += order.cents
        begun = Counter(bank.path.with_name("begun.log").read_text().splitlines())
        repeats = Counter(line.split()[0] for line, count in begun.items() if count > 1)
        return Report(sum(committed), committed.count(False), kills, repeats, bank.balances(), expected)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        await serve(*arguments.serve)
        return
    async with await start_server() as server:
        report = await run(server.client, arguments.transfers, arguments.seed)
    print(report)
    if report.balances != report.expected:
        sys.exit("money was made or lost")


if __name__ == "__main__":
    asyncio.run(main())
