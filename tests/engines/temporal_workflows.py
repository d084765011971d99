"""Workflows for the tests. Temporal's sandbox loads this module anew for each run."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from returns.result import Failure, Result, Success
from temporalio import workflow

from saga_result import Journal, Retry, Steps, saga, step, temporal, with_compensation

with workflow.unsafe.imports_passed_through():
    from tests.conformance.play import CASES
    from tests.conformance.world import No, Nope, Overdrawn, do, in_turn, undoable
    from tests.engines.payout import Payouts

    from transfer_money import Entry


@workflow.defn
class Plain:
    """Runs a saga and lets whatever happens end the workflow."""

    def __init__(self):
        self.journal, self.approved = Journal(), False

    @workflow.run
    async def run(self, case_id: str):
        make, options = CASES[case_id]
        options = {**options, "observers": [self.journal, *options.get("observers", ())]}
        return temporal.unwrap_or_fail(await temporal.run_async(make(self), **options))

    @workflow.signal
    def approve(self):
        self.approved = True

    @workflow.query
    def timeline(self) -> str:
        return str(self.journal)


@workflow.defn
class Updated:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def play(self, case_id: str):
        make, options = CASES[case_id]
        return temporal.unwrap_or_fail(await temporal.run_async(make(self), **options))


@workflow.defn
class Impatient:
    @workflow.run
    async def run(self) -> str:
        try:
            async with asyncio.timeout(0.5):
                await temporal.run_async(in_turn(undoable("a"), temporal.sleep(600)), compensate_on_cancel=True)
        except TimeoutError:
            return "gave up"
        return "finished"


@temporal.workflow_step
async def child(case_id: str) -> Result[object, No | Nope | Overdrawn]:
    return await temporal.result_of(await workflow.start_child_workflow(Plain.run, case_id), No | Nope | Overdrawn)


@workflow.defn
class ByHand:
    @workflow.run
    async def run(self) -> None:
        for name in ("a", "b"):
            await workflow.execute_activity("by_hand", name, start_to_close_timeout=timedelta(seconds=5))
        try:
            await workflow.execute_activity("by_hand", "refuse", start_to_close_timeout=timedelta(seconds=5))
        finally:
            for name in ("undo b", "undo a"):
                await workflow.execute_activity("by_hand", name, start_to_close_timeout=timedelta(seconds=5))


@workflow.defn
class Pay:
    @workflow.run
    async def run(self, payee: str, local: bool) -> Entry:
        route = temporal.Route(local=local)
        return temporal.unwrap_or_fail(await temporal.run_async(temporal.stub(Payouts).pay(payee), route=route))


# Steps and classes beside their workflow, as in a first program. The sandbox has its own copy of each.


@dataclass(frozen=True)
class Ticket:
    price: Decimal
    when: datetime


@dataclass(frozen=True)
class Refusal:
    ticket: Ticket


@dataclass(frozen=True)
class SoldOut(Refusal):
    pass


class Jammed(Exception):
    def __init__(self, ticket):
        super().__init__("jammed")
        self.ticket = ticket


@step
def book(when: datetime) -> Result[Ticket, Refusal]:
    return Success(Ticket(Decimal("9.90"), when))


@step(retry=Retry(on=KeyError))
def print_out(ticket: Ticket) -> None:
    raise Jammed(ticket)


@step
def confirm(ticket: Ticket) -> Result[None, Refusal]:
    return Failure(SoldOut(ticket))


@saga
def buy(when: datetime) -> Steps[None, Refusal]:
    ticket = yield from with_compensation(book(when), lambda ticket: do(f"cancel {ticket.price}"))
    try:
        yield from print_out(ticket)
    except Jammed as jam:
        assert type(jam.ticket) is Ticket and jam.ticket == ticket
    yield from confirm(ticket)


@workflow.defn
class Buy:
    @workflow.run
    async def run(self) -> None:
        result = await temporal.run_async(buy(datetime(2030, 1, 1)))
        assert type(result.failure()) is SoldOut
        temporal.unwrap_or_fail(result)
