"""The fold: run the undos of a stack, newest first.

An undo that does not succeed holds back all that came before it in its lane, and with them the branches that its own
branch needed, and all that came before their group. Other branches are still undone.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from saga_result._core.group import Group
from saga_result._core.outcomes import Failed, Outcome
from saga_result._core.run import Run
from saga_result._core.runner import Runner
from saga_result._stack.stack import Fork, Stack, items, push, undos
from saga_result._stack.undo import Undo


@dataclass(slots=True)
class Unwound:
    """The accumulator. It belongs to the caller, so that it is true even if an abort tears the fold down."""

    undone: set[Undo] = field(default_factory=set)
    failures: dict[Undo, Failed] = field(default_factory=dict)


async def unwind(
    stack: Stack, run_undo: Callable[[Undo, Runner], Awaitable[Outcome]], into: Unwound, run: Run, runner: Runner
) -> None:
    at_once = run.policy.parallel_undo
    holds = run.policy.on_undo_failure == "hold" and at_once is not True and not run.host.format_1

    async def fold(stack: Stack, runner: Runner) -> bool:
        """Say whether what came before this stack may be undone."""
        for item in items(stack, open_forks=not holds and not at_once):
            if run.abort is not None:
                return False
            if isinstance(item, Fork):
                if not await fold_branches(item, runner):
                    return False
            elif isinstance(outcome := await run_undo(item, runner), Failed):
                into.failures[item] = outcome
                if holds:
                    return False
            else:
                into.undone.add(item)
        return True

    async def fold_branches(fork: Fork, runner: Runner) -> bool:
        """The group that made the fork, run backwards: the last branch is first, and each waits for its dependants."""
        last, cleared = len(fork.branches) - 1, 0
        dependants: list[list[int]] = [[] for _ in fork.branches]
        for index, needs in enumerate(fork.needs or ()):
            for need in needs:
                dependants[last - need].append(last - index)

        async def fold_branch(index: int, runner: Runner) -> bool:
            nonlocal cleared
            clear = await fold(fork.branches[last - index], runner)
            cleared += clear
            return clear

        limit = fork.limit if at_once else 1
        await runner.branches(Group(run, dependants, limit, fold_branch, lambda: run.abort is not None))
        return cleared == len(fork.branches)

    if at_once is True:
        await fold_branches(Fork([push(None, undo) for undo in reversed(undos(stack))]), runner)
    else:
        await fold(stack, runner)
