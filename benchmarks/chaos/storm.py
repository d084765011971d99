"""One run: a storm of so many seconds, then a calm in which the operators clear the list, and then the audit."""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.chaos import on_dbos, on_temporal
from benchmarks.chaos.bank import FAULTS, LEGS, OPENING, PAYEES, PAYERS, Bank, Payout
from benchmarks.chaos.engine import Engine
from benchmarks.chaos.on_call import OnCall, summary
from benchmarks.chaos.payout import RELEASES
from benchmarks.durable.postgres import scratch_database

ROOT = Path(__file__).parents[2]
ENGINES = ("dbos-sqlite", "dbos-postgres", "temporal", "temporal-local")

_MEDDLINGS = 2  # At most, for each payout.
_CALM = 90.0  # Seconds to clear the list in.


@dataclass
class Report:
    paid: int
    unpaid: int
    tally: Counter[str]  # What was done to them.
    balances: dict[str, int]
    expected: dict[str, int]
    problems: list[str]  # The story of each payout that went wrong, is still listed, or is still running.


async def run(engine: str, *, payouts: int, seconds: float, seed: int, keep: Path | None = None) -> Report:
    """`keep` is a new folder to leave the ledger and the workers' log in."""
    async with AsyncExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=keep is None)
        if engine == "dbos-sqlite":
            connected = on_dbos.connected(f"sqlite:///{folder / 'dbos.sqlite'}")
        elif engine == "dbos-postgres":
            url = stack.enter_context(scratch_database(os.environ["SAGA_POSTGRES_URL"]))
            connected = on_dbos.connected(url)
        else:
            connected = on_temporal.connected(local=engine == "temporal-local")
        return await Storm(await stack.enter_async_context(connected), folder, payouts, seconds, seed).blow()


class Storm:
    def __init__(self, engine: Engine, folder: Path, payouts: int, seconds: float, seed: int) -> None:
        self._engine, self._folder, self._seconds, self._seed = engine, folder, seconds, seed
        self._bank, self._tally = Bank(folder / "bank.sqlite"), Counter[str]()
        self._payouts = [_payout(f"payout-{number}", self._dice(f"order {number}")) for number in range(payouts)]
        self._ready, self._calm = asyncio.Event(), asyncio.Event()
        self._started: set[str] = set()
        self._listed: set[str] = set()
        self._release = 0

    def _dice(self, actor: str) -> Random:
        return Random(f"{self._seed} {actor}")

    async def blow(self) -> Report:
        self._bank.open(self._payouts)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._live_and_die(0))]
            await asyncio.wait_for(self._ready.wait(), 60)  # The first worker makes the engine's tables.
            actors = [*map(self._live_and_die, range(1, self._engine.workers)), self._outages(), self._watch()]
            tasks += map(group.create_task, [*actors, *map(self._look_after, self._payouts)])
            await asyncio.sleep(self._seconds)
            self._calm.set()
            self._bank.log(None, "the storm is over")
            left = await self._cleared()
            for task in tasks:
                task.cancel()
        return await self._audit(left)

    async def _lasts(self, seconds: float) -> bool:
        """Wait, and say whether the storm is still blowing."""
        try:
            await asyncio.wait_for(self._calm.wait(), seconds)
        except TimeoutError:
            return True
        return False

    async def _live_and_die(self, number: int) -> None:
        dice = self._dice(f"worker {number}")
        while True:
            env = {"PYTHONPATH": str(ROOT), "CHAOS_BANK": str(self._bank.path), "CHAOS_RELEASE": str(self._release)}
            with (self._folder / "workers.log").open("a") as log:
                process = await asyncio.create_subprocess_exec(
                    sys.executable,
                    *self._engine.worker(number),
                    env=os.environ | env,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=log,
                )
            try:
                if await process.stdout.readline():
                    self._ready.set()
                if process.stdout.at_eof() or not await self._lasts(dice.uniform(2, 6)):
                    await process.wait()
                    raise RuntimeError(f"a worker has ended:\n{(self._folder / 'workers.log').read_text()[-3000:]}")
            finally:
                if process.returncode is None:
                    process.kill()
                await process.wait()
            self._tally["kill -9"] += 1
            if self._tally["kill -9"] % 2:
                self._release = (self._release + 1) % RELEASES
                self._tally["deploy"] += 1
            self._bank.log(None, f"worker {number} is killed, and restarts with release {self._release}")

    async def _outages(self) -> None:
        dice = self._dice("bank")
        while not self._calm.is_set():
            for leg in dice.sample(LEGS, dice.randint(1, 2)):
                self._bank.sql("INSERT INTO outages VALUES (?, ?)", leg, dice.choice(FAULTS))
                self._tally["outage"] += 1
            await self._lasts(dice.uniform(0.5, 1.5))
            self._bank.sql("DELETE FROM outages")

    async def _watch(self) -> None:
        while True:
            self._listed = {saga.id for saga in await self._engine.operator("stuck")}
            await asyncio.sleep(0.7)

    async def _look_after(self, payout: Payout) -> None:
        """One thing at a time is done to a payout, or else a restart could make an operator's word false."""
        dice, engine, bank = self._dice(payout.id), self._engine, self._bank
        on_call, recalled = OnCall(engine, bank, payout, dice, self._tally), dice.random() < 0.15
        await asyncio.sleep(dice.uniform(0, 0.7 * self._seconds))
        await engine.start(payout, dice)
        self._started.add(payout.id)
        bank.log(payout.id, "started")
        if recalled:
            while bank.quiet_for(payout) > 60 and await self._lasts(0.05):
                pass
            await asyncio.sleep(dice.uniform(0, 0.3))
            await on_call.recall()
        meddlings = dice.randint(0, _MEDDLINGS)
        while True:
            await asyncio.sleep(dice.uniform(0.1, 1.5))
            if meddlings and not self._calm.is_set() and dice.random() < 0.4:
                meddlings -= 1
                if how := await engine.meddle(payout.id, dice):
                    bank.log(payout.id, f"engine: {how}")
                    self._tally[how.split()[0]] += 1
                    bank.sql("UPDATE payouts SET heard = ? WHERE id = ?", time.time(), payout.id)
                continue
            for id in sorted(id for id in self._listed if id.partition("/")[0] == payout.id):
                await on_call.visit(id, calm=self._calm.is_set())

    async def _cleared(self) -> dict[str, str]:
        """Wait until nothing is listed or running, twice in a row since a search may lag. Give what is left."""
        until, clear = time.monotonic() + _CALM, 0
        while True:
            await asyncio.sleep(1.5)
            left = {id: "it is still running" for id in sorted(self._started) if await self._engine.is_active(id)}
            for saga in await self._engine.operator("stuck"):
                left[saga.id.partition("/")[0]] = f"it is still listed: {summary(saga)}"
            clear = 0 if left else clear + 1
            if clear == 2 or time.monotonic() > until:
                return left

    async def _audit(self, left: dict[str, str]) -> Report:
        bank, expected, paid = self._bank, Counter(OPENING), 0
        for payout in self._payouts:
            standing = bank.standing(payout)
            if payout.id in left:
                bank.log(payout.id, left[payout.id], wrong=True)
            elif set(standing.values()) not in ({0}, {1}):
                bank.log(payout.id, f"it is half done, and not listed: {standing}", wrong=True)
            paid += bool(standing["pay"])
            for leg in LEGS if standing["pay"] else ():
                expected.update(payout.moves(leg))
        wrong = {id for (id,) in bank.sql("SELECT payout FROM log WHERE wrong")}
        for id in wrong:
            bank.log(id, f"engine: {await self._engine.describe(id)}")
        problems = [bank.story(payout) for payout in self._payouts if payout.id in wrong]
        return Report(paid, len(self._payouts) - paid, +self._tally, bank.balances(), dict(expected), problems)


def _payout(id: str, dice: Random) -> Payout:
    parks, branches, variant = (dice.random() < chance for chance in (0.3, 0.3, 0.5))
    payee = dice.choice([*PAYEES, "closed"])
    return Payout(id, dice.choice(PAYERS), payee, dice.randint(1, 500), parks, branches, variant)
