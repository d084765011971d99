"""The stack: None when empty, or a pair of its newest item and the stack below. It is never changed or copied.

An item is an `Undo`, or a `Fork`: the stacks of a group's branches, side by side. A fork of one branch lays a whole
stack on another in constant time.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, TypeAlias, final

from saga_result._stack.undo import Undo


@final
class Fork(NamedTuple):
    branches: Sequence[Stack]  # In the order that they were declared.
    needs: Sequence[Sequence[int]] | None = None  # For each, the earlier ones that it was built on.
    limit: int | None = None


Stack: TypeAlias = "tuple[Undo | Fork, Stack] | None"


def push(stack: Stack, item: Undo | Fork) -> Stack:
    return item, stack


def lay(stack: Stack, upper: Stack) -> Stack:
    """Put all of `upper` on top of `stack`."""
    return push(stack, Fork((upper,))) if upper and stack else upper or stack


def join(stack: Stack, fork: Fork) -> Stack:
    """Push a fork, unless at most one of its branches has anything to undo."""
    filled = [branch for branch in fork.branches if branch]
    return push(stack, fork) if len(filled) > 1 else lay(stack, filled[0] if filled else None)


def items(stack: Stack, *, open_forks: bool = False) -> Iterator[Undo | Fork]:
    """Newest first. A fork of one branch is always opened, and with `open_forks` all are, later branches first."""
    later = [stack]
    while later:
        stack = later.pop()
        while stack:
            item, stack = stack
            if type(item) is Fork and (open_forks or len(item.branches) == 1):
                later += (stack, *item.branches)
                break
            yield item


def undos(stack: Stack) -> list[Undo]:
    """In the order that they are run, one at a time."""
    return [item for item in items(stack, open_forks=True) if isinstance(item, Undo)]


def without(stack: Stack, gone: Container[Undo]) -> Stack:
    """The same stack, forks and all, less some undos."""
    nested = [stack]
    for each in nested:  # A list that grows, and not recursion, because forks may be nested to any depth.
        nested += (branch for item in items(each) if isinstance(item, Fork) for branch in item.branches)
    kept: dict[int, Stack] = {}
    for each in reversed(nested):
        rest: Stack = None
        for item in reversed(list(items(each))):
            if isinstance(item, Fork):
                rest = join(rest, item._replace(branches=[kept[id(branch)] for branch in item.branches]))
            elif item not in gone:
                rest = push(rest, item)
        kept[id(each)] = rest
    return kept[id(stack)]
