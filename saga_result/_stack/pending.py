"""`UndoStack`, the undos that a run leaves to its caller, and `unwind`, which runs them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Never

from saga_result._model.misuse import described
from saga_result._model.saga import Named, Saga, named
from saga_result._model.text import listing
from saga_result._stack.stack import Stack, push, undos


class UndoStack:
    """Undos that have not run, as `Journal.pending`, `Journal.undos` and `RollbackError.pending` give them.

    Run them with `unwind`. A stack never changes, and has a `len`. Iterating gives a saga for each undo, newest first,
    which runs that one under its own keys.
    """

    __slots__ = ("_cause", "_elsewhere", "_size", "_stack")

    def __init__(self) -> None:
        self._stack: Stack = None
        self._cause: object = None  # What `rollback_cause()` gives these undos.
        self._elsewhere: tuple[str, ...] = ()  # The names of newer undos, whose code stayed in another process.
        self._size: int | None = None  # Counted on demand, since most stacks that observers get are never read.

    def __len__(self) -> int:
        if self._size is None:
            self._size = len(undos(self._stack)) + len(self._elsewhere)
        return self._size

    def __iter__(self) -> Iterator[Saga[None, Never]]:
        singles = [by_name_only([name]) for name in self._elsewhere]
        singles += (pending(push(None, undo), self._cause) for undo in undos(self._stack))
        for single in singles:
            node = _unwinding(single, undo_names(single)[0])
            node._unused = 0  # Looking at what is pending is not forgetting to run it.
            yield node

    def dumps(self) -> str:
        """Write the undos down, for `loads` in another process. It needs the extra `dumps`.

        Returns:
            JSON text with their arguments, keys and order. It is not signed or encrypted.

        Raises:
            TypeError: An undo is not one call of an annotated step, or its arguments cannot be stored. Or the stack
                came in a pickled error, and has only the names of its undos.
        """
        from saga_result._wire.undos import dumps  # It needs pydantic.

        if self._elsewhere:
            raise TypeError("only the names of these undos left their process: call dumps() where the saga ran")
        return dumps(self._stack)

    @staticmethod
    def loads(text: str | bytes, steps: Iterable[object]) -> "UndoStack":
        """Read undos that `dumps` wrote. It runs nothing.

        Args:
            text: What `dumps` gave.
            steps: The undos' steps, or instances whose methods they are. No other code can be named by the text.

        Returns:
            A stack for `unwind`.

        Raises:
            ValueError: The text is damaged or from a later version, or it needs a step that is not in `steps`.
        """
        from saga_result._wire.undos import loads

        return pending(loads(text, steps), None)

    def __reduce__(self) -> tuple[object, ...]:
        if self._stack:
            raise TypeError("a pickled UndoStack could not be run: store stack.dumps(), and read it with loads")
        return by_name_only, (undo_names(self),)

    def __copy__(self) -> "UndoStack":
        return self

    def __deepcopy__(self, memo: object) -> "UndoStack":
        return self

    def __repr__(self) -> str:
        return f"<UndoStack: {listing(undo_names(self))}>"


def pending(stack: Stack, cause: object, elsewhere: Sequence[str] = ()) -> UndoStack:
    public = UndoStack()
    public._stack, public._cause, public._elsewhere = stack, cause, tuple(elsewhere)
    return public


def undo_names(stack: UndoStack) -> list[str]:
    return [*stack._elsewhere, *(undo.name for undo in undos(stack._stack))]


def by_name_only(names: list[str]) -> UndoStack:
    """What is left of a stack in another process. An error that reports on it takes only the names along."""
    return pending(None, None, names)


by_name_only.__module__ = "saga_result._stack"  # The path that pickles store, whichever file holds the function.


class Unwind(Named):
    __slots__ = ("pending",)
    pending: UndoStack


def unwind(stack: UndoStack) -> Saga[None, Never]:
    """Make a saga that runs pending undos, as in `run(unwind(journal.pending))`.

    They run newest first, each under its own keys. One that fails holds back those that came before it, and the run
    raises `RollbackError`.

    Args:
        stack: The undos to run.

    Returns:
        A saga that gives None once every undo has succeeded.

    Raises:
        TypeError: `stack` is not an `UndoStack`.
    """
    if not isinstance(stack, UndoStack):
        raise TypeError(f"unwind needs an UndoStack, such as journal.pending, got {described(stack)}")
    return _unwinding(stack, "unwind")


def _unwinding(stack: UndoStack, name: str) -> Unwind:
    node = named(Unwind(), name)
    node.pending = stack
    return node
