"""Running one trial: the real interpreter, with one step at a time and the faults of a plan."""

import sys
from collections.abc import Container, Sequence
from typing import Any

from saga_result._core.calls import Call
from saga_result._core.execute import execute
from saga_result._core.faults import ABORT, CANCEL, Kind
from saga_result._core.faults import Fault as Failed
from saga_result._core.options import Options
from saga_result._core.turns import Strand, Turns
from saga_result._local.host import Host
from saga_result._model.events import End, Watcher
from saga_result._model.saga import AnySaga, name_of
from saga_result._model.step import Reply
from saga_result._model.text import printable
from saga_result._stack import unwind
from saga_result.testing._menu import Menu, Variant
from saga_result.testing._plans import Fault, Plan, Strike
from saga_result.testing._records import Delivery, Drop, Site, Trial
from saga_result.testing._scenario import Scenario, Setup, staged
from saga_result.testing._snapshots import freeze
from saga_result.testing._waiting import Stuck, Waiter, stuck_message

RUN_ID = "0" * 32  # The same in every trial, so that worlds which store keys can be compared.
_MOST_DELIVERIES = 100_000
_MOST_ATTEMPTS = 3  # After these, a lasting fault skips to the last attempt, which may be the billionth.


class Lab:
    """Runs trials of one `setup`."""

    def __init__(self, setup: Setup, menu: Menu, waiter: Waiter) -> None:
        self.setup = setup
        self.menu = menu
        self.waiter = waiter
        self._drops: list[Drop] = []

    def hear(self, drop: Drop) -> None:
        self._drops.append(drop)

    async def run(self, plan: Plan, snapshots: Container[int] = ()) -> Trial:
        """`snapshots` says after how many deliveries to take one, besides the start and the end."""
        async with staged(self.setup, self.waiter) as scenario:
            trial = Trial(plan, name_of(scenario._saga), scenario._policy)
            self._drops.clear()
            await _Saboteur(self, scenario, trial, snapshots).conduct()
            trial.drops += self._drops
        order = [choice for choice, _ in trial.choices]
        while order and not order[-1]:
            order.pop()
        trial.plan = Plan(tuple(each.strike for each in trial.struck if each.strike), tuple(order))
        return trial


class _Ending(Watcher):
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def _end(self, end: End) -> None:
        self._trial.ends.append(end)


class _Saboteur(Turns, Host):
    def __init__(self, lab: Lab, scenario: Scenario, trial: Trial, snapshots: Container[int]) -> None:
        self._lab = lab
        self._scenario = scenario
        self._trial = trial
        self._snapshots = snapshots
        self._strikes = {strike.position: strike for strike in trial.plan.strikes}
        self._lasting: dict[Call, tuple[Strike, Variant]] = {}

    async def conduct(self) -> None:
        scenario, trial = self._scenario, self._trial
        await self._take_snapshot()
        await self._round(scenario._saga, {**scenario._options, "observers": trial.policy.observers})
        if not trial.adrift:
            progress = None
            while (pending := trial.ends[-1].pending) and progress != (progress := self._progress()):
                await self._round(unwind(pending), {**scenario._options, "observers": ()})
            await self._test_invariant()
        await self._take_snapshot()

    def _progress(self) -> tuple[int, int, int]:
        """It stays the same once the undos that are left have failed twice by themselves."""
        failed = {each.site.position for each in self._trial.deliveries if not each.done and not each.strike}
        return len(self._trial.ends[-1].pending), len(self._strikes), len(failed)

    async def _round(self, saga: AnySaga, options: Options) -> None:
        options["observers"] = (*options["observers"], _Ending(self._trial))
        outcome = await self.drive(execute(saga, self, options))
        if type(outcome) is Failed and outcome.kind is ABORT:
            raise outcome.error

    async def _take_snapshot(self) -> None:
        state = await self._lab.waiter.resolve(self._scenario._snapshot())
        if state is None:
            raise TypeError("snapshot returned None, so nothing could be compared: return the world's state")
        self._trial.snapshots[len(self._trial.deliveries)] = freeze(state)

    async def _test_invariant(self) -> None:
        if self._scenario._invariant is not None:
            try:
                answer = await self._lab.waiter.resolve(self._scenario._invariant())
            except AssertionError as error:
                self._trial.broken_invariant = printable(str(error).partition("\n")[0]) or "an assert failed"
            else:
                if answer is not None and not answer:
                    self._trial.broken_invariant = f"it returned {printable(repr(answer))}"

    async def perform(self, parked: Sequence[Strand]) -> Sequence[Reply | None]:
        trial, choice = self._trial, 0
        if len(trial.deliveries) > _MOST_DELIVERIES:
            raise self._gave_up(f"the saga has run {_MOST_DELIVERIES:,} steps and has not ended")
        if len(parked) > 1:
            turn = len(trial.choices)
            choice = trial.plan.order[turn] % len(parked) if turn < len(trial.plan.order) else 0
            trial.choices.append((choice, len(parked)))
        replies: list[Reply | None] = [None] * len(parked)
        replies[choice] = await self._answer(parked[choice])
        return replies

    async def _answer(self, strand: Strand) -> Reply:
        call: Call = strand.request
        fiber, number, step = call.place
        position = fiber.key(number)[len(RUN_ID) + 1 :]
        site = Site(step, position, call.retry, *self._trial.atlas.locate(fiber))
        strike, variant = self._lasting.get(call) or self._strike(site) or (None, Variant(None))
        if strike is not None:
            fiber.run.audit = None  # A strike may rightly keep what `inject` holds from firing.
            if variant.lasting and call.retry:
                self._lasting[call] = (strike, variant)
                if call.attempt >= _MOST_ATTEMPTS:
                    call.attempt = call.retry.attempts
        ran = strike is None or strike.kind in (Fault.DUPLICATE, Fault.LOST_REPLY)
        own = await self._call(strand) if ran else None
        reply = variant.reply or own
        assert reply is not None
        await self._record(site, reply, ran, strike)
        if strike is not None and strike.kind is Fault.DUPLICATE:
            await self._record(site, await self._call(strand), True, strike, echo=True)
        return reply

    def _strike(self, site: Site) -> tuple[Strike, Variant] | None:
        if (strike := self._strikes.pop(site.position, None)) is None:
            return None
        variants = self._lab.menu.variants(strike.kind, site, self._trial.policy)
        return (strike, variants[strike.variant]) if strike.variant < len(variants) else None

    async def _call(self, strand: Strand) -> Reply:
        try:
            reply = await self._lab.waiter.deliver(strand.request, strand.context.copy())
        except Stuck as stuck:
            message = stuck_message(strand.request.step.name, self._lab.waiter.patience)
            raise self._gave_up(message).with_traceback(stuck.__traceback__) from None
        if isinstance(reply.payload, KeyboardInterrupt | SystemExit):  # A lost reply must not hide these.
            raise reply.payload
        return reply

    async def _record(self, site: Site, reply: Reply, ran: bool, strike: Strike | None, echo: bool = False) -> None:
        deliveries = self._trial.deliveries
        deliveries.append(Delivery(len(deliveries), site, reply, ran, strike, len(self._trial.ends), echo))
        if len(deliveries) in self._snapshots:
            await self._take_snapshot()

    def _gave_up(self, why: str) -> TimeoutError:
        return TimeoutError(f'{why} (replay="{self._trial.plan}")')

    async def pause(self, call: Call, failures: int) -> None:
        """Retries do not wait."""

    def classify(self, exception: BaseException) -> Kind:
        asyncio: Any = sys.modules.get("asyncio")
        return CANCEL if asyncio and isinstance(exception, asyncio.CancelledError) else ABORT

    def run_id(self) -> str:
        return RUN_ID

    def log(self, level: int, message: str) -> None:
        """What the faults leave standing is no news."""
