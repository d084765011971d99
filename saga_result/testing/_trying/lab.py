"""Conducting one trial: the real interpreter, with one step at a time and the faults of a plan."""

from collections.abc import Container, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from saga_result._core.options import Options, policy_of
from saga_result._model.saga import AnySaga, Around, Invoke, Saga, first_of, name_of, succeed
from saga_result._model.text import printable
from saga_result._stack.pending import unwind
from saga_result.testing._trying.functions import Function, hosting
from saga_result.testing._trying.menu import Menu
from saga_result.testing._trying.plans import LETTERS, Plan
from saga_result.testing._trying.player import Player, Request
from saga_result.testing._trying.records import Breach, Story, Trial
from saga_result.testing._trying.recovery import Recovery
from saga_result.testing._trying.saboteur import Saboteur
from saga_result.testing._trying.scenario import Checked, Scenario, Setup, staged
from saga_result.testing._trying.snapshots import differences
from saga_result.testing._trying.turns import whose_turn
from saga_result.testing._trying.waiting import Stuck, Waiter

_MOST_DELIVERIES = 100_000
_MOST_RESTARTS = 20  # After a fault. Past these, only every so many steps is followed by one.

current_trial: ContextVar[Trial | None] = ContextVar("saga_result.testing.trial", default=None)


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
            cast = LETTERS[: len(scenario._sagas)]
            if not set(plan.only + plan.turns) <= set(cast):
                raise ValueError(f"replay names a run that the scenario does not have: its runs are {cast}")
            sagas = dict(zip(cast, scenario._sagas, strict=True))
            if plan.durable and any(map(callable, scenario._sagas)):
                raise TypeError("a SagaScope runs only in process, so durable=True cannot check it: use a @saga body")
            stories = [Story(letter, _title(sagas[letter])) for letter in plan.only or cast]
            trial = Trial(
                plan, scenario._policy, cast, stories, scenario._snapshot is not None, scenario._invariant is not None
            )
            self.drops.clear()
            token = current_trial.set(trial)
            try:
                await hosting(_Conductor(self, scenario, trial, snapshots).conduct())
            except Stuck as stuck:
                raise TimeoutError(f'{stuck} (replay="{plan}")').with_traceback(stuck.__traceback__) from None
            finally:
                current_trial.reset(token)
            trial.drops += self.drops
        order = [choice for choice, _ in trial.choices]
        while order and not order[-1]:
            order.pop()
        strikes = tuple(each.strike for each in trial.struck if each.strike)
        trial.plan = plan._replace(strikes=strikes, order=tuple(order))
        return trial


def _title(saga: Checked) -> str:
    """A pipeline has no name, and that of its first step would seem to blame the step."""
    if not isinstance(saga, Saga):
        return "the function"  # Until it opens its scope.
    is_pipeline = isinstance(saga, Around) and isinstance(first_of(saga), Invoke)
    return f"the pipeline from {name_of(saga)}" if is_pipeline else name_of(saga)


async def _snapshot(scenario: Scenario, waiter: Waiter) -> object:
    if scenario._snapshot is None:
        return {}
    return scenario._freezer.snapshot(await waiter.resolve(scenario._snapshot()))


@dataclass(eq=False)
class _Part:
    """One run of a trial, on its way. Its first round is the saga, and each later one unwinds what is pending."""

    story: Story
    rounds: Iterator[tuple[AnySaga, Options]] | None = None  # Until it has begun.
    function: Function | None = None  # Until it has returned.
    player: Player | None = None


class _Conductor:
    def __init__(self, lab: Lab, scenario: Scenario, trial: Trial, snapshots: Container[int]) -> None:
        self._waiter, self._scenario, self._trial = lab.waiter, scenario, trial
        self._snapshot = partial(_snapshot, scenario, lab.waiter)
        self._saboteur = Saboteur(trial, lab.menu, lab.waiter, self._snapshot, snapshots)
        self._recovery = Recovery(trial.replays) if trial.plan.durable else None
        self._parts = {story.letter: _Part(story) for story in trial.stories}  # Until they end.
        self._restarts = 0

    async def conduct(self) -> None:
        trial, turns = self._trial, iter(self._trial.plan.turns)
        trial.snapshots[0] = await self._snapshot()
        letter = ""
        try:
            while self._parts:
                letter = whose_turn(next(turns, ""), letter, self._parts)
                await self._take_turn(self._parts[letter])
        finally:
            for part in self._parts.values():
                if part.player is not None:
                    part.player.abandon()
                if part.function is not None:
                    await part.function.close()
        await self._saboteur.land_the_rest()
        if not trial.adrift:
            await self._test_invariant(None)
        trial.snapshots[len(trial.deliveries)] = await self._snapshot()

    async def _take_turn(self, part: _Part) -> None:
        """Answer one call of a run. A run does not start before its first turn."""
        if part.player is None:
            await self._next_round(part)
        if (player := part.player) is None or not player.waiting:
            return
        if len(self._trial.deliveries) > _MOST_DELIVERIES:
            raise Stuck(f"the saga has run {_MOST_DELIVERIES:,} steps and has not ended")
        request, recovery = self._choose(player.waiting), None if part.story.ends else self._recovery
        asked = recovery and recovery.ask(request)
        reply = await self._saboteur.answer(part.story, player, request)
        if recovery and asked:
            reply = recovery.store(asked, player, request.call, reply)
        self._waiter.run_body(len(self._parts) > 1, player.answer, request, reply)
        if part.function is not None:
            await self._follow_block(part, player)
        if recovery and self._restart_is_due():
            await self._restart(part, player, recovery)
        if not player.waiting:  # As it is after a restart too.
            await self._next_round(part)

    def _choose(self, waiting: list[Request]) -> Request:
        trial, choice = self._trial, 0
        if len(waiting) > 1:
            turn = len(trial.choices)
            choice = trial.plan.order[turn] % len(waiting) if turn < len(trial.plan.order) else 0
            trial.choices.append((choice, len(waiting)))
        return waiting[choice]

    async def _next_round(self, part: _Part) -> None:
        """If the run has no call waiting, go on until it has one or is over."""
        trial, story = self._trial, part.story
        part.rounds = part.rounds or self._rounds(story, *await self._begin(part))
        while part.player is None or not part.player.waiting:
            if part.player is not None:
                story.ended(part.player.end, trial.deliveries)
                alone = all(each is part or each.player is None for each in self._parts.values())
                if part.player.end.outcome == "rollback failed" and alone and not story.forced:
                    await self._test_invariant(story)
            if (following := next(part.rounds, None)) is None:
                del self._parts[story.letter]
                return
            part.player = Player(story.letter, trial.atlas)
            self._waiter.run_body(len(self._parts) > 1, part.player.start, *following)
            await self._follow_block(part, part.player)

    async def _begin(self, part: _Part) -> tuple[AnySaga, Options]:
        """Give a run's saga and its own options. A function is let go as far as its scope, which has both."""
        trial, story = self._trial, part.story
        given = self._scenario._sagas[LETTERS.index(story.letter)]
        if isinstance(given, Saga):
            return given, self._unobserved()
        part.function = function = Function(given, self._waiter, is_first=story.letter == LETTERS[0])
        await function.begin()
        if function.opened is None:
            if len(trial.stories) == 1:
                raise function.no_scope()
            part.function = None  # In company, it may rightly find that there is nothing left to do.
            return succeed(None), {}
        block, options = function.opened
        story.name, policy = block.name, policy_of(options)
        if story is trial.story:
            trial.policy = policy
        return block, options

    async def _follow_block(self, part: _Part, player: Player) -> None:
        """Let a function's own code run, until its run needs a step or is over."""
        if (function := part.function) is None:
            return
        while player.turn is not None:
            if (request := await function.go_on(player.turn[1])) is None:
                raise TypeError("the function returned with its SagaScope still open: enter it in a `with` statement")
            self._waiter.run_body(len(self._parts) > 1, player.resume, request)
        if player.outcome is not None:
            await function.go_on(player.outcome)
            part.function = None
            function.check_ending(player.outcome, player.end)

    def _rounds(self, story: Story, saga: AnySaga, options: Options) -> Iterator[tuple[AnySaga, Options]]:
        unobserved: Options = {**options, "observers": ()}
        is_observed = story.letter == LETTERS[0] and not self._trial.plan.durable  # A `Journal` takes one run.
        observers = self._scenario._policy.observers if is_observed else ()
        yield saga, {**options, "observers": (*options.get("observers", ()), *observers)}
        if story.adrift or self._trial.replays.divergence:
            return
        yield from self._unwinds(story, unobserved)
        if (left := len(story.ends[-1].pending)) > 1:  # What the held undos would do shows who is at fault.
            errors, story.forced = story.rollback_errors, True
            yield from self._unwinds(story, {**unobserved, "on_undo_failure": "continue"})
            story.holdup = errors[-1] if errors and len(story.ends[-1].pending) < left else None

    def _unwinds(self, story: Story, options: Options) -> Iterator[tuple[AnySaga, Options]]:
        """Run what is pending, until the undos that are left have failed twice by themselves."""
        progress = None
        while pending := story.ends[-1].pending:
            own = [each for each in self._trial.deliveries if each.site.run == story.letter]
            failed = {each.site.position for each in own if not each.done and not each.strike}
            if progress == (progress := (len(pending), len(self._saboteur.unspent), len(failed))):
                return
            yield unwind(pending), options

    def _restart_is_due(self) -> bool:
        """What comes before the first fault is restarted in the trial that has no fault."""
        plan = self._trial.plan
        if plan.strikes and len(self._saboteur.unspent) == len(plan.strikes):
            return False
        self._restarts += 1
        return not plan.strikes or self._restarts <= _MOST_RESTARTS or not self._restarts % _MOST_RESTARTS

    async def _restart(self, part: _Part, lost: Player, recovery: Recovery) -> None:
        trial = self._trial
        next_calls, after = [recovery.ask(each) for each in lost.waiting], trial.deliveries[-1].name
        before = await self._snapshot()
        lost.abandon()
        if trial.has_snapshot:
            await recovery.forget(self._snapshot)
        part.player = Player(part.story.letter, trial.atlas)
        part.player.start(*await self._begin(part))
        divergence = recovery.replay(part.player, next_calls)
        if divergence is not None:
            trial.replays.divergence, trial.replays.after = divergence, after
            part.player.abandon()
        elif not trial.replays.effects and (effects := differences(before, await self._snapshot())):
            trial.replays.effects, trial.replays.after = effects, after

    def _unobserved(self) -> Options:
        return {**self._scenario._options, "observers": ()}

    async def _test_invariant(self, stuck: Story | None) -> None:
        """`stuck` is the run that has just stopped at a failed undo, if the trial is not over."""
        trial, invariant, plan = self._trial, self._scenario._invariant, self._trial.plan
        if invariant is None or trial.breach or plan.durable:
            return
        if len(trial.stories) < len(trial.cast) and not plan.strikes:
            return  # With no fault, it may count on every run.
        try:
            answer = await self._waiter.resolve(invariant())
        except AssertionError as error:
            why = printable(str(error).partition("\n")[0]) or "an assert failed"
        else:
            if answer is None or answer:
                return
            why = f"it returned {printable(repr(answer))}"
        failed = stuck.rollback_errors[-1].failures[0].step if stuck else None
        trial.breach = Breach(why, await self._snapshot(), failed)
