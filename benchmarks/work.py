"""The work that every contestant does, and the checks that it was done.

A saga is given as its steps' numbers. Step `n` records `n` and builds a `Success`; its undo records `-n`.
"""

from collections.abc import Iterable, Mapping, Sequence

from returns.result import Failure, Result, Success

Numbers = Sequence[int]
Needs = Mapping[int, tuple[int, ...]]  # Each step, in an order that can be run, and the steps that it waits for.

REFUSES = 0  # The number of a step that says no.
effects: list[int] = []


def act(number: int) -> Result[int, str]:
    if number == REFUSES:
        return Failure("refused")
    effects.append(number)
    return Success(number)


def undo(number: int) -> None:
    effects.append(-number)


async def act_async(number: int) -> Result[int, str]:
    return act(number)


async def undo_async(number: int) -> None:
    undo(number)


def succeeding(steps: int) -> Numbers:
    return tuple(range(1, steps + 1))


def refusing(steps: int) -> Numbers:
    return (*succeeding(steps - 1), REFUSES)


def chain(numbers: Numbers) -> Needs:
    return {number: tuple(numbers[:at][-1:]) for at, number in enumerate(numbers)}


def independent(steps: int) -> Needs:
    return dict.fromkeys(succeeding(steps), ())


def lattice(side: int) -> Needs:
    """`side` layers of `side` nodes, each of which needs two nodes of the layer before."""
    return {
        layer * side + at + 1: tuple((layer - 1) * side + (at + shift) % side + 1 for shift in (0, 1) if layer)
        for layer in range(side)
        for at in range(side)
    }


def check_sequence(numbers: Numbers, who: object) -> None:
    """The steps ran in order and, if one refused, were undone newest first."""
    done = [number for number in numbers if number != REFUSES]
    undone = [-number for number in reversed(done)] if REFUSES in numbers else []
    require(effects == done + undone, who)


def check_graph(needs: Needs, who: object) -> None:
    """Each node ran once, after all that it needs, and none was undone."""
    require(sorted(effects) == sorted(needs), who)
    require(all(effects.index(need) < effects.index(node) for node in needs for need in needs[node]), who)


def require(holds: bool, who: object) -> None:
    if not holds:
        raise AssertionError(f"{who!r:.200} did not do the work; its effects begin {effects[:10]}")


def name(number: int) -> str:
    return f"step{number}"


def names(numbers: Iterable[int]) -> list[str]:
    return [name(number) for number in numbers]
