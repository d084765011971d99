"""The immutable undo stack.

A stack is None when empty, or a tuple that ends with the stack below it. Nothing is ever changed or copied:

    push      (entry, below)           `entry` is an `Entry`
    splice    (None, upper, below)     a whole stack, such as a branch's, laid on another in constant time
"""

from collections.abc import Iterable, Iterator
from typing import Any, Never

from saga_result._model.saga import AnySaga, Saga, Succeed, Unwind, described, leaf, name_of
from saga_result._model.text import listing

Stack = tuple[Any, ...] | None

# The undo; the fiber that pushed it and its number there, which make its keys; what it undoes (the place of one
# step, else the action's saga); and the keys of the steps in doubt that it settles. Plain tuples are the cheapest
# thing to build, and there is one for every compensated step.
Entry = tuple[AnySaga, Any, int, Any, tuple[str, ...]]


def splice(upper: Stack, below: Stack) -> Stack:
    return (None, upper, below) if upper and below else upper or below


def entries(stack: Stack) -> Iterator[Entry]:
    """Newest first."""
    later = [stack]
    while later:
        stack = later.pop()
        while stack:
            if stack[0] is None:
                later.append(stack[2])
            else:
                yield stack[0]
            stack = stack[1]


def stacked(newest_first: Iterable[Entry]) -> Stack:
    stack: Stack = None
    for entry in reversed(list(newest_first)):
        stack = (entry, stack)
    return stack


class UndoStack:
    """Undos that have not run, as `Journal.pending` and `RollbackError.pending` give them. It never changes.

    It has a `len`. Iterating gives a saga for each undo, newest first, which runs that one under its own keys.
    """

    __slots__ = ("_cause", "_size", "_stack")

    def __init__(self) -> None:
        self._stack: Stack = None
        self._cause: object = None
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Saga[None, Never]]:
        for entry in entries(self._stack):
            one = leaf(Unwind(), name_of(entry[0]), frozen((entry, None), self._cause))
            one._used = True  # Looking at what is pending is not forgetting to run it.
            yield one

    def __reduce__(self) -> tuple[Any, ...]:
        return by_name_only, (undo_names(self),)

    def __copy__(self) -> "UndoStack":
        return self

    def __deepcopy__(self, memo: object) -> "UndoStack":
        return self

    def __repr__(self) -> str:
        return f"<UndoStack: {listing(undo_names(self))}>"


def frozen(stack: Stack, cause: object) -> UndoStack:
    """`cause` is what `rollback_cause()` will give these undos."""
    public = UndoStack()
    public._stack, public._cause, public._size = stack, cause, sum(1 for _ in entries(stack))
    return public


def action_name(entry: Entry) -> str:
    """The name of what an entry undoes."""
    action = entry[3]
    name: str = action[2].name if type(action) is tuple else name_of(action)
    return name


def undo_names(stack: UndoStack) -> list[str]:
    return [name_of(entry[0]) for entry in entries(stack._stack)]


def by_name_only(names: list[str]) -> UndoStack:
    """What is left of a stack in another process. An undo is code and live arguments, so only its name can travel."""
    undos = [leaf(Succeed(), name, None) for name in names]
    for undo in undos:
        undo._used = True
    return frozen(stacked((undo, None, 0, undo, ()) for undo in undos), None)


def unwind(stack: UndoStack) -> Saga[None, Never]:
    """The fold over `stack`, as a saga: `run(unwind(journal.pending))`.

    Each undo runs newest first, under the keys that it always had. If any fails, the run ends in `RollbackError`.
    """
    if not isinstance(stack, UndoStack):
        raise TypeError(f"unwind needs an UndoStack, such as journal.pending, got {described(stack)}")
    return leaf(Unwind(), "unwind", stack)
