"""A saga with branches over a ledger, whose process can be told to die at any step.

Stored histories and checkpoints replay through this module, so its saga, names and classes must not change.
"""

import os
import signal
from dataclasses import dataclass
from decimal import Decimal

from returns.result import Failure, Result, Success

from saga_result import Retry, Steps, parallel, saga, step, with_compensation, with_precompensation

from transfer_money import AccountClosed, Bank, Entry, InsufficientFunds

BALANCES = {"left": 100, "right": 100, "fees": 0, "payee": 0}


class Busy(ConnectionError):
    def __init__(self, *, wait):
        super().__init__("busy")
        self.wait = wait


@dataclass(frozen=True)
class Quote:
    rate: Decimal


class Payouts(Bank):
    die_at = None

    @saga
    def pay(self, payee: str) -> Steps[Entry, InsufficientFunds | AccountClosed]:
        quote = yield from self.quote().catch(Busy, lambda busy: busy.wait).lash(self.offline_quote)
        left, right = yield from parallel(self.collect("left", 30), self.collect("right", 50))
        yield from with_precompensation(self.notify(quote), self.notify(None))
        return (yield from self.deposit(payee, left + right))

    @saga
    def collect(self, account: str, cents: int) -> Steps[int, InsufficientFunds | AccountClosed]:
        taken = yield from with_compensation(self.withdraw(account, cents), self.refund)
        fee = yield from with_compensation(
            self.deposit("fees", cents // 10), lambda fee: self.withdraw("fees", fee.cents)
        )
        return taken.cents - fee.cents

    @step(retry=Retry(on=Busy, attempts=2, initial=0))
    async def quote(self) -> Result[Quote, AccountClosed]:
        raise Busy(wait=Decimal("0.5"))

    @step
    def offline_quote(self, wait: Decimal | AccountClosed) -> Result[Quote, AccountClosed]:
        return Success(Quote(wait)) if wait == Decimal("0.5") else Failure(AccountClosed("quotes"))

    @step
    async def notify(self, quote: Quote | None) -> None:
        self.maybe_die("before", "notice" if quote else "retraction")
        self.maybe_die("after", "notice" if quote else "retraction")

    def post(self, account, cents):
        self.maybe_die("before", f"{account} {cents}")
        accepted = super().post(account, cents)
        self.maybe_die("after", f"{account} {cents}")
        return accepted

    def maybe_die(self, moment, effect):
        if self.die_at == f"{moment} {effect}":
            os.kill(os.getpid(), signal.SIGKILL)
