"""`check_saga` and `check_saga_async`."""

from collections.abc import Iterable
from contextlib import closing
from datetime import timedelta
from typing import TypedDict, Unpack

from saga_result._core.turns import drive
from saga_result._model import checks
from saga_result._model.misuse import described
from saga_result.testing._reporting.progress import Progress
from saga_result.testing._reporting.report import Report
from saga_result.testing._reporting.wording import failure
from saga_result.testing._search import Search, Settings
from saga_result.testing._trying.drops import hearing_drops
from saga_result.testing._trying.lab import Lab
from saga_result.testing._trying.menu import ByStep, Menu
from saga_result.testing._trying.plans import Fault, FaultPlan, Plan, checked_kinds, parse_plan
from saga_result.testing._trying.scenario import Setup
from saga_result.testing._trying.waiting import Waiter


class CheckOptions(TypedDict, total=False):
    """The keyword arguments of `check_saga` and `check_saga_async`. Each may be left out.

    Attributes:
        faults: The kinds of `Fault` to try. The default is all.
        failures: For a step or its name, the errors to refuse with, in place of those that it declares.
        durable: Also store each answer as an engine does, and replay the body on them after each step.
        require_undos: Fail if an undo was pushed and no fault reached it.
        orders: The most orders of branches to try for one fault, 24 by default.
        budget: About the most trials to run, 5,000 by default. Past it they are a sample, and the report says so.
        seed: Picks the samples.
        patience: The seconds that one step may take before the check gives up, 10 by default. None is for ever.
        replay: Run only the trial that a report's Replay line names.
        plan: Run only one trial, with these faults.
    """

    faults: Iterable[Fault]
    failures: ByStep[Iterable[object]]
    durable: bool
    require_undos: bool
    orders: int
    budget: int
    seed: int
    patience: float | timedelta | None
    replay: str
    plan: FaultPlan


def check_saga(setup: Setup, /, **options: Unpack[CheckOptions]) -> Report:
    """Run a saga once for each fault at each step and undo, and check that the world is left right.

    Steps run one at a time: `def` steps on this thread, and `async def` steps on one private event loop. Retries do not
    wait.

    Args:
        setup: Gives a `Scenario` in a fresh world, and is called at least once for each trial. It may be `async def`,
            and it may yield the scenario and then clean up.
        **options: Any of `CheckOptions`.

    Returns:
        What the check covered, if every trial passed.

    Raises:
        SagaCheckError: A trial left the world wrong. The message names the step or undo most likely at fault.
        TimeoutError: A step took longer than `patience`.

    Examples:
        >>> from saga_result import plain_step, with_compensation
        >>> from saga_result.testing import Scenario
        >>> def setup():
        ...     seats, tickets = set(), set()
        ...     hold = with_compensation(plain_step(seats.add)("4A"), lambda _: plain_step(seats.discard)("4A"))
        ...     return Scenario(hold.bind(lambda _: plain_step(tickets.add)("4A")), snapshot=lambda: (seats, tickets))
        >>> check_saga(setup).undos
        ('set.discard',)
    """
    __tracebackhide__ = True
    return _passed(drive(_check(setup, options, private_loop=True)))


async def check_saga_async(setup: Setup, /, **options: Unpack[CheckOptions]) -> Report:
    """`check_saga` on the running asyncio loop, for a world that is bound to it. `def` steps run on its thread too.

    Args:
        setup: As for `check_saga`.
        **options: Any of `CheckOptions`.

    Returns:
        What the check covered, if every trial passed.

    Raises:
        SagaCheckError: A trial left the world wrong. The message names the step or undo most likely at fault.
        TimeoutError: A step took longer than `patience`.

    Examples:
        >>> import asyncio
        >>> from saga_result import plain_step
        >>> from saga_result.testing import Scenario
        >>> async def setup():
        ...     queue = asyncio.Queue()
        ...     return Scenario(plain_step(queue.put)("order"), snapshot=queue.empty)
        >>> asyncio.run(check_saga_async(setup)).steps
        ('Queue.put',)
    """
    __tracebackhide__ = True
    return _passed(await _check(setup, options, private_loop=False))


def _passed(outcome: Report | AssertionError) -> Report:
    __tracebackhide__ = True  # So that pytest shows the report, and not the checker's source.
    if isinstance(outcome, AssertionError):
        raise outcome
    return outcome


async def _check(setup: Setup, options: CheckOptions, *, private_loop: bool) -> Report | AssertionError:
    if not callable(setup):
        raise TypeError(f"check_saga needs a function that builds a fresh Scenario each time, got {described(setup)}")
    for name in options:
        if name not in CheckOptions.__annotations__:
            known = ", ".join(CheckOptions.__annotations__)
            raise TypeError(f"unknown option {name!r}: check_saga takes {known}; a run's options go to the Scenario")
    if "plan" in options and "replay" in options:
        raise TypeError("check_saga takes plan or replay, not both")
    if not isinstance(plan := options.get("plan", FaultPlan()), FaultPlan):
        raise TypeError(f"plan must be a FaultPlan, as fault_plans() draws them, got {described(plan)}")
    if not isinstance(seed := options.get("seed", 0), int):
        raise TypeError(f"seed must be a whole number, got {described(seed)}")
    only = parse_plan(options["replay"]) if "replay" in options else options.get("plan")
    patience = options.get("patience", 10)
    waiter = Waiter(
        None if patience is None else checks.seconds("patience", patience, zero=False), private_loop=private_loop
    )
    menu = Menu(options.get("failures", {}))
    settings = Settings(
        checked_kinds(options.get("faults", Fault)),
        checks.count("orders", options.get("orders", 24)),
        seed,
        checks.count("budget", options.get("budget", 5000)),
        bool(options.get("durable")),
        bool(options.get("require_undos")),
    )
    name = getattr(setup, "__name__", "")
    extras = ", failures=..." * bool(menu.given) + ", require_undos=True" * settings.require_undos
    call = f"check_saga({name if name.isidentifier() else 'setup'}, {{}}{extras})"
    call = call if private_loop else f"await {call.replace('check_saga', 'check_saga_async', 1)}"
    lab = Lab(setup, menu, waiter)
    with hearing_drops(lab.drops.append), waiter.open():
        return await _searched(lab, settings, only, call)


async def _searched(lab: Lab, settings: Settings, only: Plan | FaultPlan | None, call: str) -> Report | AssertionError:
    """The trials end with this function, and with them the sagas that they built and rightly never ran."""
    with closing(Progress()) as progress:
        search = Search(lab, settings, progress)
        await search.run(only)
    tally = search.tally
    if tally.problems:
        return failure(tally.name, tally.problems, tally.trials, call)
    return tally.report(lab.menu, settings.seed, whole=only is None)
