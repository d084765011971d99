"""What a run takes from the world, other than calling its steps."""

from collections.abc import Mapping
from typing import Protocol

from saga_result._core.outcomes import Outcome
from saga_result._core.surroundings import Scope
from saga_result._model.keys import Keys, Owner
from saga_result._stack.stack import Stack
from saga_result._stack.undo import Undo

WARNING, ERROR = 30, 40  # The levels of `logging`, which is slow to import.


class Tracer(Protocol):
    """Hears how a run's structure unfolds, which observers do not. The checker judges a rollback by it."""

    def body_started(self, name: str) -> None: ...

    def raised(self, exception: Exception) -> None:
        """An exception has become an outcome. A body or a `catch` may yet handle it."""

    def scope_ended(self, scope: Scope | None, outcome: Outcome, inside: Stack, pushed: Undo | None) -> None:
        """`inside` is what was pushed within the scope, and `pushed` its own undo. None stands for the whole run."""


class Host(Owner):
    keys: type[Keys] = Keys
    tracer: Tracer | None = None
    durable = False  # Whether an engine stores the run, and may replay it.
    format_1 = False  # Whether the run was begun under stored format 1, whose rules its replay must follow.

    def now(self) -> float:
        """Seconds since the epoch, for observers."""
        raise NotImplementedError

    def clock(self) -> float:
        """Seconds since any fixed moment, for decisions. A replay must read the same times."""
        raise NotImplementedError

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        raise NotImplementedError

    def is_cancellation(self, exception: BaseException) -> bool:
        """Whether what is not an `Exception` asks the run to stop. Anything else is an abort."""
        return False

    def cancelled(self) -> None:
        """The run has just heard of its cancellation. A signal's handler may be calling."""

    def suspends(self, exception: BaseException) -> bool:
        """Whether an abort means that the engine will go on with this run later, so that nothing is left standing."""
        return False

    def replaying(self) -> bool:
        """Whether the engine is going over what has been logged and observed before."""
        return False
