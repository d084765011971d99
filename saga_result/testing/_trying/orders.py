"""The orders in which branches can take turns: all of them when they are few, and a seeded sample beyond.

The choices of a trial are a path in a tree. Each further trial leaves a known path at a fork not yet taken, so none is
run twice, and when no fork is left every order has been tried.
"""

from collections.abc import AsyncIterator
from math import prod
from random import Random

from saga_result.testing._trying.lab import Lab
from saga_result.testing._trying.plans import Plan
from saga_result.testing._trying.records import Trial


async def in_each_order(lab: Lab, plan: Plan, most: int, seed: int) -> AsyncIterator[Trial]:
    """The first trial is in the plan's own order."""
    trial = await lab.run(plan)
    yield trial
    if not trial.choices:
        return
    if plan.strikes and prod(width for _, width in trial.choices) > 4 * most:
        most = min(most, max(2, most // 4))  # It is a sample in any case, and each other fault draws one too.
    random = Random(f"{seed} {plan}")
    forks: list[tuple[list[tuple[int, int]], int, int]] = []  # A path, a turn in it, and how many of its ways are used.
    fixed = 0
    for count in range(1, most):
        forks += [(trial.choices, turn, 1) for turn in range(fixed, len(trial.choices))]
        if not forks:
            return
        path, turn, used = forks.pop(0 if count == 1 else random.randrange(len(forks)))
        choice, width = path[turn]
        if used + 1 < width:
            forks.append((path, turn, used + 1))
        # Chance alone would rarely let one branch run to its end, as staying with the latest to wait does.
        rest = [-1 if count % 4 == 1 else random.randrange(1 << 16) for _ in path[turn:]]
        trial = await lab.run(plan._replace(order=(*(each for each, _ in path[:turn]), choice - used, *rest)))
        fixed = turn + 1
        yield trial
