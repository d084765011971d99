"""Bugs on paths that one clean failure does not take: a run that stops at a failed undo, and a flag in an error."""

from dataclasses import dataclass

from returns.result import Result, Success

from saga_result import fail, saga, step, succeed, with_compensation

from ..worlds import Declined, Shop, World, once
from . import planted


class Escrow(World):
    def __init__(self):
        super().__init__()
        self.balances = {"payer": 100, "payee": 0}

    @saga
    def main(self):
        yield from self.debit()
        yield from self.credit()
        yield from self.confirm()

    def debit(self):
        return with_compensation(self.post("payer", -30), lambda _: self.repay())

    def credit(self):
        return with_compensation(self.post("payee", 30), lambda _: self.claw_back())

    def options(self):
        return {"invariant": lambda: sum(self.balances.values()) <= 100}

    def change(self, account, amount) -> None:
        self.balances[account] += amount

    post = step(once(change), name="post")
    repay = step(once(lambda self: self.change("payer", 30)), name="repay")
    claw_back = step(once(lambda self: self.change("payee", -30)), name="claw_back")

    @step(name="confirm")
    def confirm(self) -> Result[None, Declined]:
        return Success(None)


@planted("claw_back", "fails, and leaves the invariant broken")
class PayerRepaidWhileThePayeeKeepsIt(Escrow):
    def options(self):
        return {**super().options(), "on_undo_failure": "continue"}


@planted("claw_back", "fails, and leaves the invariant broken")
class CreditBeforeTheDebit(Escrow):
    @saga
    def main(self):
        yield from self.credit()
        yield from self.debit()
        yield from self.confirm()


@dataclass(frozen=True)
class Bounced:
    can_retry: bool


class ShopThatTriesAgain(Shop):
    @step(name="charge")
    @once
    def charge(self, amount) -> Result[int, Bounced]:
        self.move(amount)
        return Success(amount)

    def payment(self):
        return super().payment().lash(lambda error: self.again() if error.can_retry else fail(error))

    def again(self):
        return with_compensation(self.invoice(60), self.void)


@planted("invoice", "has an undo that runs no step")
class BugBehindAFlag(ShopThatTriesAgain):
    def again(self):
        return with_compensation(self.invoice(60), succeed)
