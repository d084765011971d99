"""The saga, in three releases. A worker is told its release, and where the bank is, by its environment."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Never

from returns.result import Failure, Result, Success

from benchmarks.chaos.bank import Bank, Payout
from saga_result import Options, Retry, Saga, Steps, parallel, saga, step, step_info, with_compensation

RELEASES = 3
TIMEOUT = 2.0
OPTIONS: Options = {"retry": Retry(on=ConnectionError, attempts=2, initial=0.05), "timeout": TIMEOUT}


@dataclass(frozen=True)
class Receipt:
    leg: str


@dataclass(frozen=True)
class Refused:
    leg: str


def _bank() -> Bank:
    return Bank(Path(os.environ["CHAOS_BANK"]))


def _posting(name: str, leg: str, sign: int):
    @step(name=name)
    def post(payout: Payout, release: int) -> Result[Receipt, Refused]:
        accepted = _bank().request(step_info().key, payout, leg, sign, release)
        return Success(Receipt(leg)) if accepted else Failure(Refused(leg))

    return post


POSTINGS = {
    "screen": ("screen", 1),
    "debit": ("debit", 1),
    "fee": ("fee", 1),
    "pay": ("pay", 1),
    "unscreen": ("screen", -1),
    "refund": ("debit", -1),
    "waive": ("fee", -1),
    "claw_back": ("pay", -1),
}
STEPS = {name: _posting(name, *posting) for name, posting in POSTINGS.items()}


def release_for(payout: Payout) -> int:
    """The worker's own, unless an operator has sent this payout back to the code that can replay it."""
    [(pinned,)] = _bank().sql("SELECT pinned FROM payouts WHERE id = ?", payout.id)
    return int(os.environ["CHAOS_RELEASE"]) if pinned is None else pinned


@saga
def pay_out(
    payout: Payout, release: int, wait: Callable[[], Saga[object, Never]] | None = None
) -> Steps[Receipt, Refused]:
    """Release 1 adds a step before the debit. Release 2 gives that an undo, and takes the fee first."""

    def call(name: str):
        return STEPS[name](payout, release)

    def undoable(name: str, undo: str):
        return with_compensation(call(name), lambda _: call(undo))

    if release:
        yield from call("screen") if release == 1 else undoable("screen", "unscreen")
    takings = [partial(undoable, "debit", "refund"), partial(undoable, "fee", "waive")][:: -1 if release == 2 else 1]
    if payout.branches:
        yield from parallel(*(take() for take in takings))
    else:
        for take in takings:
            yield from take()
    if wait is not None:
        yield from wait()
    return (yield from undoable("pay", "claw_back"))  # A cancellation can unwind the last step too.
