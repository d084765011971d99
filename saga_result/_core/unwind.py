"""The fold: run the undos of a stack, newest first.

An undo that does not succeed holds back all that came before it in its lane, and with them the branches that its own
branch needed, and all that came before their group. Other branches are still undone.
"""

from collections.abc import Awaitable, Callable

from saga_result._core.group import Group
from saga_result._core.outcomes import Failed, Outcome
from saga_result._core.run import Run
from saga_result._core.runner import Runner
from saga_result._stack.stack import Fork, Stack, items, push, undos
from saga_result._stack.undo import Undo

RunUndo = Callable[[Undo, Runner], Awaitable[Outcome]]


class Unwound:
    """The accumulator. It belongs to the caller, so that it is true even if an abort tears the fold down."""

    def __init__(self) -> None:
        self.undone: set[Undo] = set()
        self.failures: dict[Undo, Failed] = {}


async def unwind(stack: Stack, run_undo: RunUndo, into: Unwound, run: Run, runner: Runner) -> bool:
    """Say whether what came before this stack may be undone."""
    at_once = run.policy.parallel_undo
    holds = run.policy.on_undo_failure == "hold" and at_once is not True and not run.host.format_1
    for item in items(stack, open_forks=not holds and not at_once):
        if run.abort is not None:
            return False
        if type(item) is Fork:
            if not await _unwind_branches(item, run_undo, into, run, runner):
                return False
        elif type(outcome := await run_undo(item, runner)) is Failed:
            into.failures[item] = outcome
            if holds:
                return False
        else:
            into.undone.add(item)
    return True


async def _unwind_branches(fork: Fork, run_undo: RunUndo, into: Unwound, run: Run, runner: Runner) -> bool:
    """The group that made the fork, run backwards: the last branch is first, and each waits for its dependants."""
    last, cleared = len(fork.branches) - 1, 0
    dependants: list[list[int]] = [[] for _ in fork.branches]
    for index, needs in enumerate(fork.needs or ()):
        for need in needs:
            dependants[last - need].append(last - index)

    async def unwind_branch(index: int, runner: Runner) -> bool:
        nonlocal cleared
        clear = await unwind(fork.branches[last - index], run_undo, into, run, runner)
        cleared += clear
        return clear

    limit = fork.limit if run.policy.parallel_undo else 1
    await runner.branches(Group(run, dependants, limit, unwind_branch, lambda: run.abort is not None))
    return cleared == len(fork.branches)


def side_by_side(stack: Stack) -> Stack:
    """The same undos, each in a branch of its own, as `parallel_undo=True` runs them."""
    return push(None, Fork([push(None, undo) for undo in reversed(undos(stack))]))
