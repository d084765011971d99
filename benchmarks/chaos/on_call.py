"""Operators who follow the runbook: they choose at random, but ask the bank before they give their word."""

import asyncio
import time
import uuid
from collections import Counter
from collections.abc import Collection
from random import Random

from benchmarks.chaos.bank import Bank, Payout
from benchmarks.chaos.engine import Engine
from benchmarks.chaos.payout import POSTINGS, RELEASES, TIMEOUT
from saga_result import OperatorError
from saga_result.dbos import StuckSaga, StuckStep

Decision = tuple  # A method of `Operator`, and its arguments after the id.

_PATIENCE = 8  # The visits after the storm, before a saga that will not end is settled by hand.
_WAIT = 10.0  # The seconds, after the storm, that the engine is given to get a saga going.


class OnCall:
    """Looks after one payout."""

    def __init__(self, engine: Engine, bank: Bank, payout: Payout, dice: Random, tally: Counter[str]) -> None:
        self._engine, self._bank, self._payout, self._dice, self._tally = engine, bank, payout, dice, tally
        self._calm_visits, self._halts, self._acted = 0, 0, time.monotonic()
        self._settled: set[str] = set()  # The runs that were settled by hand, which may then only be dismissed.

    async def recall(self) -> None:
        await self._decide(self._payout.id, ("roll_back",), running=True)

    async def visit(self, id: str, *, calm: bool) -> None:
        bank, payout, dice = self._bank, self._payout, self._dice
        try:
            saga: StuckSaga = await self._engine.operator("show", id)
        except OperatorError:  # It has got going again.
            return
        if calm or dice.random() < 0.5:  # Deploy the release that last called the bank for it.
            bank.sql("UPDATE payouts SET pinned = release WHERE id = ?", payout.id)
        quiet, is_held = bank.quiet_for(payout), saga.decided or "dismiss" not in saga.decisions
        if is_held and calm and min(quiet, time.monotonic() - self._acted) > _WAIT:
            self._act("halts the workflow, which has not got going", "halt after waiting")
            await self._engine.halt(id)
            self._halts += 1
            if self._halts > 1:  # A later release may have gone on with it, and called nothing.
                bank.sql("UPDATE payouts SET release = (release + 1) % ? WHERE id = ?", RELEASES, payout.id)
        # A request may still be on its way to the bank, above all from a workflow that was cut short.
        elif not saga.decided and quiet > (TIMEOUT if saga.state == "unknown" else 1):
            self._calm_visits += calm and not is_held
            bank.log(payout.id, f"operator: sees {summary(saga)}")
            await self._choose(saga)

    async def _choose(self, saga: StuckSaga) -> None:
        if saga.run_id in self._settled:
            await self._decide(saga.id, ("dismiss",))
            return
        dice, landed = self._dice, self._bank.landed(saga.run_id)
        unaccounted = [landed[key][0] for key in self._suspects(saga, landed) if landed[key][1] > 0]
        honest: list[Decision] = [("retry",)] * ("retry" in saga.decisions)
        honest += [("roll_back",)] * ("rollback" in saga.decisions and not unaccounted)
        for key in (each.key for each in saga.in_doubt if each.key in landed and each.key in saga.resolvable):
            honest.append(("resolve", key, {"leg": landed[key][0]}))
        by_hand, has_no_way = dice.random(), not honest or self._calm_visits > _PATIENCE
        undos = [each for each in saga.failed if each.key in saga.resolvable and POSTINGS[each.name][1] < 0]
        if "dismiss" in saga.decisions and (has_no_way or by_hand < 0.1):
            await self._settle_and_dismiss(saga, forced=has_no_way)
        elif by_hand < 0.3 and undos and not unaccounted:
            await self._undo_by_hand(saga.id, undos[0])
        elif honest and ("dismiss" in saga.decisions or by_hand < 0.3):
            rivals = dice.choices(honest, k=2 if dice.random() < 0.3 else 1)
            self._tally["two operators at once"] += len(rivals) - 1
            await asyncio.gather(*(self._decide(saga.id, decision) for decision in rivals))

    def _suspects(self, saga: StuckSaga, landed: Collection[str]) -> set[str]:
        """The keys that have landed, and that the saga does not know have."""
        suspects = {each.key for each in saga.in_doubt if each.key in landed}
        has_gaps = saga.state == "unknown" or not all(each.key for each in saga.in_doubt)
        if has_gaps or not self._engine.records_each_step:  # The bank may know more than the engine.
            suspects |= set(landed) - {each.key for each in saga.timeline if each.state == "done"}
        return suspects

    def _act(self, text: str, kind: str) -> None:
        self._bank.log(self._payout.id, f"operator: {text}")
        self._tally[kind] += 1
        self._acted = time.monotonic()

    async def _undo_by_hand(self, id: str, failed: StuckStep) -> None:
        leg = POSTINGS[failed.name][0]
        self._reverse(leg)
        self._tally["undo by hand"] += 1
        await self._insist(id, ("resolve", failed.key, {"leg": leg}))

    async def _settle_and_dismiss(self, saga: StuckSaga, *, forced: bool) -> None:
        if not self._bank.standing(self._payout)["pay"]:
            self._reverse("fee")
            self._reverse("debit")
        self._settled.add(saga.run_id)
        self._tally["dismiss as the only way"] += forced
        await self._insist(saga.id, ("dismiss",))

    def _reverse(self, leg: str) -> None:
        if self._bank.standing(self._payout).get(leg):
            self._bank.post(f"by-hand-{uuid.uuid4().hex}", self._payout, leg, -1)

    async def _insist(self, id: str, decision: Decision) -> None:
        """The money has been moved by hand, so no other decision would be honest now."""
        for _ in range(5):
            if await self._decide(id, decision):
                return
            await asyncio.sleep(1)

    async def _decide(self, id: str, decision: Decision, **options: bool) -> bool:
        (method, *args), prefix = decision, "running " * bool(options)
        try:
            await self._engine.operator(method, id, *args, **options)
        except OperatorError as error:
            self._bank.log(self._payout.id, f"operator: {prefix}{method} refused: {error}")
            self._tally["decision refused"] += 1
            return False
        self._act(" ".join([prefix + method, *args[:1]]), prefix + method)
        return True


def summary(saga: StuckSaga) -> str:
    lists = {"in doubt": saga.in_doubt, "failed": saga.failed, "standing": saga.standing}
    steps = "".join(f"; {title}: {', '.join(each.name for each in found)}" for title, found in lists.items() if found)
    decided = f"; {saga.decided} decided" if saga.decided else ""
    decided += f"; {saga.remark}" if saga.remark and saga.state != "unknown" else ""
    return f"{saga.id} {saga.state} ({saga.error}){steps}; open: {', '.join(saga.decisions)}{decided}"
