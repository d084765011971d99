"""Operators who follow the runbook: they choose at random, but ask the bank before they give their word."""

import asyncio
import uuid
from collections import Counter
from random import Random

from benchmarks.chaos.bank import Bank, Payout
from benchmarks.chaos.engine import Engine
from benchmarks.chaos.payout import POSTINGS, RELEASES, TIMEOUT
from saga_result import OperatorError
from saga_result.dbos import StuckSaga

Decision = tuple  # A method of `Operator`, and its arguments after the id.

_PATIENCE = 8  # The visits after the storm, before a saga that will not end is settled by hand.


class OnCall:
    """Looks after one payout."""

    def __init__(self, engine: Engine, bank: Bank, payout: Payout, dice: Random, tally: Counter[str]) -> None:
        self._engine, self._bank, self._payout, self._dice, self._tally = engine, bank, payout, dice, tally
        self._calm_visits = 0

    async def recall(self) -> None:
        await self._decide(self._payout.id, ("roll_back",), running=True)

    async def visit(self, id: str, *, calm: bool) -> None:
        try:
            saga: StuckSaga = await self._engine.operator("show", id)
        except OperatorError:  # It has got going again.
            return
        if calm or self._dice.random() < 0.5:
            self._deploy_its_release()
        # A request may still be on its way to the bank, above all from a workflow that was cut short.
        if saga.decided or self._bank.quiet_for(self._payout) < (TIMEOUT if saga.state == "unknown" else 1):
            return
        self._calm_visits += calm
        self._bank.log(self._payout.id, f"operator: sees {summary(saga)}")
        honest = self._honest_decisions(saga)
        by_hand = self._dice.random()
        if "dismiss" not in saga.decisions and (not honest or self._calm_visits > 1):
            self._bank.log(self._payout.id, "operator: halts the workflow")
            await self._engine.halt(id)
        elif not honest or ("dismiss" in saga.decisions and (by_hand < 0.1 or self._calm_visits > _PATIENCE)):
            await self._settle_and_dismiss(saga, forced=not honest or by_hand >= 0.1)
        elif by_hand < 0.3 and saga.failed and "resolve" in saga.decisions and POSTINGS[saga.failed[0].name][1] < 0:
            await self._undo_by_hand(saga)
        else:
            rivals = self._dice.choices(honest, k=2 if self._dice.random() < 0.3 else 1)
            self._tally["two operators at once"] += len(rivals) - 1
            await asyncio.gather(*(self._decide(id, decision) for decision in rivals))

    def _deploy_its_release(self) -> None:
        """The one that last called the bank, and then each in turn, since that may not be the one that it needs."""
        turn = max(0, self._calm_visits - 2) // 2
        self._bank.sql("UPDATE payouts SET pinned = (release + ?) % ? WHERE id = ?", turn, RELEASES, self._payout.id)

    def _honest_decisions(self, saga: StuckSaga) -> list[Decision]:
        landed = self._bank.landed(saga.run_id)
        doubted = [each.key for each in saga.in_doubt if each.key in landed]
        suspects = set(doubted)
        has_gaps = saga.state == "unknown" or not all(each.key for each in saga.in_doubt)
        if has_gaps or not self._engine.records_each_step:  # The bank may know more than the engine.
            suspects |= landed.keys() - {each.key for each in saga.timeline if each.state == "done"}
        decisions: list[Decision] = [("retry",)] * ("retry" in saga.decisions)
        if "rollback" in saga.decisions and not any(landed[key][1] > 0 for key in suspects):
            decisions.append(("roll_back",))
        if "resolve" in saga.decisions:
            decisions += [("resolve", key, {"leg": landed[key][0]}) for key in doubted]
        return decisions

    async def _undo_by_hand(self, saga: StuckSaga) -> None:
        failed = saga.failed[0]
        leg = POSTINGS[failed.name][0]
        self._reverse(leg)
        self._tally["undo by hand"] += 1
        await self._insist(saga.id, ("resolve", failed.key, {"leg": leg}))

    async def _settle_and_dismiss(self, saga: StuckSaga, *, forced: bool) -> None:
        if not self._bank.standing(self._payout)["pay"]:
            self._reverse("fee")
            self._reverse("debit")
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
        self._bank.log(self._payout.id, f"operator: {prefix}{method} {' '.join(map(str, args[:1]))}")
        self._tally[prefix + method] += 1
        return True


def summary(saga: StuckSaga) -> str:
    lists = {"in doubt": saga.in_doubt, "failed": saga.failed, "standing": saga.standing}
    steps = "".join(f"; {title}: {', '.join(each.name for each in found)}" for title, found in lists.items() if found)
    decided = f"; {saga.decided} decided" if saga.decided else ""
    decided += f"; {saga.remark}" if saga.remark and saga.state != "unknown" else ""
    return f"{saga.id} {saga.state} ({saga.error}){steps}; open: {', '.join(saga.decisions)}{decided}"
