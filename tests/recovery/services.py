"""Services that remember each answer by its key, as a bank does, and that can be made to fail."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from returns.result import Failure, Result, Success

from saga_result import Journal, Steps, saga, step, step_info, unwind, with_compensation


@dataclass(frozen=True)
class Receipt:
    what: str
    cents: int = 0


@dataclass(frozen=True)
class No:
    what: str


class Services:
    def reset(self):
        self.down, self.losing_replies, self.refusing = set(), set(), set()
        self.effects, self.answers, self.keys = [], {}, defaultdict(list)
        self.reached, self.held = defaultdict(threading.Event), {}

    def hold(self, what):
        """Keep that step running until the event that this gives is set."""
        self.reached[what]
        return self.held.setdefault(what, threading.Event())

    def serve(self, what):
        key = step_info().key
        self.keys[what].append(key)
        self.reached[what].set()
        assert what not in self.held or self.held[what].wait(60)
        if what in self.down:
            raise ConnectionError(what)
        if key not in self.answers:
            self.answers[key] = Failure(No(what)) if what in self.refusing else Success(Receipt(what))
            self.effects += [what] * (what not in self.refusing)
        if what in self.losing_replies:
            raise TimeoutError(what)
        return self.answers[key]


services = Services()
services.reset()


def service(name):
    @step(name=name)
    def call(given: Receipt | str | None = None) -> Result[Receipt, No]:
        return services.serve(name)

    return call


NAMES = "screen unscreen debit refund reserve release credit reverse notify unlock"
STEPS = screen, unscreen, debit, refund, reserve, release, credit, reverse, notify, unlock = [
    *map(service, NAMES.split())
]


@saga
def payout() -> Steps[Receipt, No]:
    yield from with_compensation(reserve(), release)
    yield from with_compensation(debit("s3cret"), refund)
    return (yield from credit())


@dataclass
class Plan:
    """What a workflow does. To change it while the workflow is down is to deploy."""

    saga: object = payout
    options: dict = field(default_factory=dict)
    on_error: str = "raise"  # Or "return", "unwind" or "notify".


PLANS = {}


async def follow(plan, run):
    journal = Journal()
    try:
        return await run(plan.saga(), observers=[journal], **plan.options)
    except Exception:
        if plan.on_error == "raise":
            raise
    if plan.on_error != "return":
        await run(unwind(journal.pending) if plan.on_error == "unwind" else notify(), retry=plan.options["retry"])
    return Success(Receipt("caught"))
