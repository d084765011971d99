"""Answering the calls of one trial: for real, or with the fault that the plan has for that position."""

import os
from collections.abc import Awaitable, Callable, Container
from contextvars import Context
from math import inf
from typing import NamedTuple

from saga_result._core.attempt import Call
from saga_result._core.surroundings import Scope
from saga_result._model.database import key_prefix
from saga_result._model.saga import Catch
from saga_result._model.step import RAISED, REFUSED, Reply
from saga_result.testing._trying import points
from saga_result.testing._trying.atlas import outwards
from saga_result.testing._trying.menu import Menu, Variant
from saga_result.testing._trying.plans import Fault, Strike
from saga_result.testing._trying.player import Player, Request
from saga_result.testing._trying.records import Delivery, Site, Story, Trial
from saga_result.testing._trying.waiting import Waiter
from saga_result.testing._trying.waits import waited

_SHOWN_ATTEMPTS = 3  # After these, a lasting fault is only repeated, or lifts if the retries would never end.
_MOST_ATTEMPTS = 200  # After these, no step is retried.
_NO_FAULT = None, Variant(None)
_EXITS = (KeyboardInterrupt, SystemExit)


class _InFlight(NamedTuple):
    """A request that timed out, and has yet to land."""

    sent: Delivery
    call: Call
    attempt: int
    context: Context


class Saboteur:
    def __init__(
        self, trial: Trial, menu: Menu, waiter: Waiter, snapshot: Callable[[], Awaitable[object]], when: Container[int]
    ) -> None:
        """`when` says after how many deliveries to take a snapshot."""
        self.unspent = {strike.position: strike for strike in trial.plan.strikes}
        self._trial, self._menu, self._waiter, self._snapshot, self._when = trial, menu, waiter, snapshot, when
        self._lasting: dict[str, tuple[Strike, Variant]] = {}
        self._in_flight: list[_InFlight] = []
        self._key_prefix = f"{os.urandom(8).hex()}:"  # Trials share their keys, and a `Database` would remember them.

    async def answer(self, story: Story, player: Player, request: Request) -> Reply:
        call = request.call
        if repeated := self._repeated(request):
            return repeated
        catches, place = _caught_around(call.lane.scope), self._trial.atlas.locate(call.lane)
        site = Site(story.letter, call.step, request.position, call.args, call.retry, call.timeout, catches, *place)
        strike, variant = self._lasting.get(site.position) or self._strike(site)
        delivery = Delivery(site, len(story.ends), strike)
        if call.step.waits:
            delivery.reply = waited(player, call, variant.reply)
            return await self._record(delivery)
        reply = await self._deliver(delivery, request, variant)
        for each in [each for each in self._in_flight if each.sent.strike and each.sent.strike.moment]:
            if each.sent.site.position != site.position:
                await self._land(each)
        return reply

    def _repeated(self, request: Request) -> Reply | None:
        """See that retries end, and that a long run of them costs little."""
        call, lasting = request.call, self._lasting.get(request.position)
        if call.attempt >= _MOST_ATTEMPTS:
            call.retry = None
        if lasting is None or 1 < call.attempt <= _SHOWN_ATTEMPTS:
            return None
        is_endless = call.retry is not None and call.retry.attempts is None and call.time_for_retries() == inf
        if call.attempt > 1 and not is_endless:
            return lasting[1].reply
        del self._lasting[request.position]  # On a first attempt, this is a pending undo that is being run again.
        return None

    def _strike(self, site: Site) -> tuple[Strike | None, Variant]:
        strike = self.unspent.pop(site.position, None)
        variants = self._menu.variants(strike.kind, site, self._trial.policy, strike.halfway) if strike else []
        if strike is None or strike.variant >= len(variants):
            return _NO_FAULT
        if variants[strike.variant].lasting:
            self._lasting[site.position] = strike, variants[strike.variant]
        return strike, variants[strike.variant]

    async def _deliver(self, delivery: Delivery, request: Request, variant: Variant) -> Reply:
        call, context, strike = request.call, request.parked.new_context(), delivery.strike
        made_up = variant.reply
        if strike is None or made_up is None:
            await self._call(delivery, call, context)
        elif strike.halfway:
            passed = await self._call(delivery, call, context, points.Points(strike.moment, made_up.payload))
            delivery.strike = strike if passed >= strike.moment else None
        elif strike.kind is Fault.CANCELLATION and call.patience:
            call.interrupt(made_up.payload)
            await self._call(delivery, call, context)
        else:
            if strike.kind is Fault.LOST_REPLY:
                await self._call(delivery, call, context)
            if strike.kind is Fault.LATE and not any(each.call is call for each in self._in_flight):
                self._in_flight.append(_InFlight(delivery, call, call.attempt, context))
            delivery.reply = made_up
        if not variant.twice or (made_up is not None and delivery.reply.verdict is not RAISED):
            return await self._record(delivery)

        delivery.heard = False
        await self._record(delivery)
        echo = Delivery(delivery.site, delivery.round, delivery.strike, echo=True)
        await self._call(echo, call, request.parked.new_context())
        if not echo.done and not delivery.refused:
            call.attempt += 1  # So that the run knows of the first delivery, and keeps the step in doubt.
        return await self._record(echo)

    async def land_the_rest(self) -> None:
        while self._in_flight:
            await self._land(self._in_flight[0])

    async def _land(self, late: _InFlight) -> None:
        self._in_flight.remove(late)
        delivery = Delivery(late.sent.site, late.sent.round, late.sent.strike, echo=True, heard=False)
        current, late.call.attempt = late.call.attempt, late.attempt
        await self._call(delivery, late.call, late.context)
        late.call.attempt = current
        await self._record(delivery)

    async def _call(self, delivery: Delivery, call: Call, context: Context, fatal: points.Points | None = None) -> int:
        """Call the user's function, and give the number of fault points that it came to."""
        met = fatal or points.Points()
        context.run(points.current.set, met)
        context.run(key_prefix.set, self._key_prefix)
        reply = await self._waiter.deliver(call, context)
        if isinstance(reply.payload, _EXITS):  # A lost reply must not hide these.
            raise reply.payload
        delivery.own = delivery.reply = reply
        delivery.points = met.passed
        return met.passed

    async def _record(self, delivery: Delivery) -> Reply:
        trial, site = self._trial, delivery.site
        delivery.index = len(trial.deliveries)
        trial.deliveries.append(delivery)
        if delivery.heard and delivery.done:
            trial.atlas.unsure.pop(site.position, None)
        elif site.undo is None and delivery.reply.verdict is not REFUSED and (delivery.heard or not delivery.echo):
            trial.atlas.unsure[site.position] = site.scope
        if len(trial.deliveries) in self._when:
            trial.snapshots[len(trial.deliveries)] = await self._snapshot()
        return delivery.reply


def _caught_around(scope: Scope | None) -> tuple[type[Exception], ...]:
    kinds: tuple[type[Exception], ...] = ()
    for each in outwards(scope):
        if type(each.node) is Catch:
            kinds += each.node.kinds
    return kinds
