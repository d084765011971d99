"""Running one trial: the real interpreter, with one step at a time and the faults of a plan."""

import sys
from collections.abc import Container, Mapping
from math import inf
from typing import Any

from saga_result._core.attempt import Call
from saga_result._core.execute import execute
from saga_result._core.group import Group
from saga_result._core.observer import Observer, RunEnd
from saga_result._core.options import Options
from saga_result._core.outcomes import ABORT, Failed
from saga_result._core.runner import Runner
from saga_result._core.turns import Desk, Parked, Split, Turns, park
from saga_result._model.saga import AnySaga, Catch, name_of
from saga_result._model.step import ABORTED, DONE, REFUSED, Reply
from saga_result._model.text import printable
from saga_result._stack.pending import unwind
from saga_result.testing._inject import excused
from saga_result.testing._menu import Menu, Variant
from saga_result.testing._plans import Fault, Plan, Strike
from saga_result.testing._records import Delivery, Site, Trial
from saga_result.testing._scenario import Scenario, Setup, staged
from saga_result.testing._scopes import outwards
from saga_result.testing._snapshots import freeze
from saga_result.testing._waiting import Stuck, Waiter, stuck_message

RUN_ID = "0" * 32  # The same in every trial, so that worlds which store keys can be compared.
_MOST_DELIVERIES = 100_000
_SHOWN_ATTEMPTS = 3  # After these, a lasting fault is only repeated, or lifts if the retries would never end.
_MOST_ATTEMPTS = 200  # After these, no step is retried.


class Lab:
    """Runs trials of one `setup`."""

    def __init__(self, setup: Setup, menu: Menu, waiter: Waiter) -> None:
        self.setup = setup
        self.menu = menu
        self.waiter = waiter
        self.drops: list[str] = []

    async def run(self, plan: Plan, snapshots: Container[int] = ()) -> Trial:
        """`snapshots` says after how many deliveries to take one, besides the start and the end."""
        async with staged(self.setup, self.waiter) as scenario:
            trial = Trial(plan, name_of(scenario._saga), scenario._policy)
            self.drops.clear()
            await _Saboteur(self, scenario, trial, snapshots).conduct()
            trial.drops += self.drops
        order = [choice for choice, _ in trial.choices]
        while order and not order[-1]:
            order.pop()
        trial.plan = Plan(tuple(each.strike for each in trial.struck if each.strike), tuple(order))
        return trial


class _Ending(Observer):
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def on_end(self, end: RunEnd) -> None:
        self._trial.ends.append(end)


class _Saboteur(Runner, Desk[Call]):
    def __init__(self, lab: Lab, scenario: Scenario, trial: Trial, snapshots: Container[int]) -> None:
        self._lab = lab
        self._scenario = scenario
        self._trial = trial
        self._snapshots = snapshots
        self._strikes = {strike.position: strike for strike in trial.plan.strikes}
        self._lasting: dict[Call, tuple[Strike, Variant]] = {}
        self._waiting: list[tuple[Parked, Call]] = []
        self._time = 0.0  # Only the waits between attempts move it.
        self.tracer = trial.atlas

    async def conduct(self) -> None:
        scenario, trial = self._scenario, self._trial
        await self._take_snapshot()
        await self._round(scenario._saga, {**scenario._options, "observers": trial.policy.observers})
        if not trial.adrift:
            await self._unwind_pending({**scenario._options, "observers": ()})
            if (left := len(trial.ends[-1].pending)) > 1:  # What the held undos would do shows who is at fault.
                errors = trial.rollback_errors
                await self._unwind_pending({**scenario._options, "observers": (), "on_undo_failure": "continue"})
                trial.holdup = errors[-1] if errors and len(trial.ends[-1].pending) < left else None
            await self._test_invariant()
        await self._take_snapshot()

    async def _unwind_pending(self, options: Options) -> None:
        progress = None
        while (pending := self._trial.ends[-1].pending) and progress != (progress := self._progress()):
            await self._round(unwind(pending), options.copy())

    def _progress(self) -> tuple[int, int, int]:
        """It stays the same once the undos that are left have failed twice by themselves."""
        failed = {each.site.position for each in self._trial.deliveries if not each.done and not each.strike}
        return len(self._trial.ends[-1].pending), len(self._strikes), len(failed)

    async def _round(self, saga: AnySaga, options: Options) -> None:
        options["observers"] = (*options["observers"], _Ending(self._trial))
        token = excused.set(lambda: any(each.strike for each in self._trial.deliveries))
        try:
            outcome = await Turns(self).run(execute(saga, self, options))
        finally:
            excused.reset(token)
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

    def submit(self, parked: Parked, request: Call) -> None:
        self._waiting.append((parked, request))

    async def collect(self) -> list[tuple[Parked, Reply | None]]:
        trial, choice, width = self._trial, 0, len(self._waiting)
        if width > 1:
            turn = len(trial.choices)
            choice = trial.plan.order[turn] % width if turn < len(trial.plan.order) else 0
            trial.choices.append((choice, width))
        parked, call = self._waiting.pop(choice)
        try:
            if len(trial.deliveries) > _MOST_DELIVERIES:
                raise self._gave_up(f"the saga has run {_MOST_DELIVERIES:,} steps and has not ended")
            return [(parked, await self._answer(parked, call))]
        except BaseException as exception:
            stopped, self._waiting = [parked, *(each for each, _ in self._waiting)], []
            return [(each, Reply(ABORTED, exception)) for each in stopped]

    async def _answer(self, parked: Parked, call: Call) -> Reply:
        if call.attempt >= _MOST_ATTEMPTS:
            call.retry = None
        if call.attempt > _SHOWN_ATTEMPTS and call in self._lasting:
            if call.retry and call.retry.attempts is None and call.time_for_retries() == inf:
                del self._lasting[call]
            elif repeated := self._lasting[call][1].reply:
                return repeated
        position = f"{call.place.keys.prefix}-{call.place.position}"[len(RUN_ID) + 1 :]  # A renewal is left out.
        nodes = [each.node for each in outwards(call.lane.scope)]
        catches = tuple(kind for node in nodes if isinstance(node, Catch) for kind in node.kinds)
        site = Site(call.step, position, call.retry, catches, *self._trial.atlas.locate(call.lane))
        strike, variant = self._lasting.get(call) or self._strike(site) or (None, Variant(None))
        if strike is not None and variant.lasting:
            self._lasting[call] = (strike, variant)
        reply, ran = variant.reply, strike is None or strike.kind in (Fault.DUPLICATE, Fault.LOST_REPLY)
        if strike and strike.kind is Fault.CANCELLATION and reply and call.patience:
            call.interrupt(reply.payload)
            reply, ran = None, True
        if ran or reply is None:
            own = await self._call(parked, call)
            reply = reply or own
        await self._record(site, reply, ran, strike)
        if strike is not None and strike.kind is Fault.DUPLICATE:
            await self._record(site, again := await self._call(parked, call), True, strike, echo=True)
            return again if reply.verdict is REFUSED else reply  # A refusal that was not kept must not be believed.
        return reply

    def _strike(self, site: Site) -> tuple[Strike, Variant] | None:
        if (strike := self._strikes.pop(site.position, None)) is None:
            return None
        variants = self._lab.menu.variants(strike.kind, site, self._trial.policy)
        return (strike, variants[strike.variant]) if strike.variant < len(variants) else None

    async def _call(self, parked: Parked, call: Call) -> Reply:
        try:
            reply = await self._lab.waiter.deliver(call, parked.new_context())
        except Stuck as stuck:
            message = stuck_message(call.step.name, self._lab.waiter.patience)
            raise self._gave_up(message).with_traceback(stuck.__traceback__) from None
        if isinstance(reply.payload, KeyboardInterrupt | SystemExit):  # A lost reply must not hide these.
            raise reply.payload
        return reply

    async def _record(self, site: Site, reply: Reply, ran: bool, strike: Strike | None, echo: bool = False) -> None:
        deliveries, unsure = self._trial.deliveries, self._trial.atlas.unsure
        if reply.verdict is DONE:
            unsure.pop(site.position, None)
        elif reply.verdict is not REFUSED and site.undo is None and not echo:
            unsure[site.position] = site.scope
        deliveries.append(Delivery(len(deliveries), site, reply, ran, strike, len(self._trial.ends), echo))
        if len(deliveries) in self._snapshots:
            await self._take_snapshot()

    def _gave_up(self, why: str) -> TimeoutError:
        return TimeoutError(f'{why} (replay="{self._trial.plan}")')

    async def attempt(self, call: Call) -> Reply:
        reply: Reply = await park(call)
        return reply

    async def branches(self, group: Group[Runner]) -> None:
        await park(Split(group, self))

    async def pause(self, call: Call, seconds: float) -> None:
        self._time += seconds

    def clock(self) -> float:
        return self._time

    now = clock

    def is_cancellation(self, exception: BaseException) -> bool:
        asyncio: Any = sys.modules.get("asyncio")
        return asyncio is not None and isinstance(exception, asyncio.CancelledError)

    def run_id(self) -> str:
        return RUN_ID

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        """What the faults leave standing is no news."""
