"""What the lanes of one run share."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from saga_result._core.host import WARNING, Host
from saga_result._core.observer import Observer
from saga_result._core.options import DEFAULT, Policy
from saga_result._core.outcomes import Failed, losers_to, winner_of
from saga_result._core.surroundings import Fence
from saga_result._errors import RollbackError
from saga_result._model.events import Event
from saga_result._model.saga import AnySaga, name_of
from saga_result._model.step import Hook
from saga_result._model.text import listing, printable, type_name
from saga_result._stack.undo import Undo


class Thrown(NamedTuple):
    """An exception that has been thrown into a body."""

    exception: BaseException
    failed: Failed | None  # What it stands for, should it come out again. None for one leaf of a group.
    doubt: Failed | None  # The failure that left a step in doubt, and that is unanswered while this is being handled.


class Books:
    """What only a run with something unusual in it needs to remember."""

    def __init__(self) -> None:
        self.doubts: dict[str, str] = {}  # The names of the steps in doubt, by key.
        self.told_early = False  # Whether the log says what stood before the end, and so must say how it ended.
        self.fences: dict[Undo, Fence] = {}
        self.blocked: dict[Undo, Failed] = {}  # The undos that cannot be built, and so fail like this if they are run.
        self.missing: set[Undo] = set()  # Those of them that no later run could build either.
        self.undone: set[Undo] = set()  # Only a durable run keeps these.
        self.rollbacks: list[RollbackError] = []  # Their `pending` grows to all that stands when the run ends.
        self.thrown: dict[int, Thrown] = {}  # By the `id` of the exception.
        self.hooks: dict[Callable[[], Hook], Hook] = {}
        self.hooked: dict[Undo, tuple[Hook, ...]] = {}  # The hooks that were around each undo when it was pushed.


class Run:
    __slots__ = (
        "_books",
        "abort",
        "cancellation",
        "cancelled_at",
        "committed",
        "deadline",
        "expiry",
        "has_books",
        "host",
        "listeners",
        "observers",
        "pending_undos",
        "pivot",
        "policy",
        "saga",
        "simple",
    )

    def __init__(self, saga: AnySaga, host: Host) -> None:
        self.saga = saga
        self.host = host
        self.policy: Policy = DEFAULT
        self.observers: Sequence[Observer] = ()
        self.listeners: Sequence[Callable[[Event], object]] = ()
        self.simple = not host.durable and host.tracer is None  # A hook, a time limit or a cancellation ends this.
        self.has_books = False
        self.committed = False  # Whether a `commit` has made any step stand for good.
        self.pivot: str | None = None  # The name of the latest `pivot` that has succeeded.
        self.pending_undos = 0  # The undos pushed and not yet run or dropped. Only a durable run counts them.

        # Only `cancellation` changes these.
        self.deadline: float | None = None  # By the host's clock.
        self.expiry: Exception | None = None  # What the run ends in once that has passed.
        self.abort: Failed | None = None
        self.cancellation: BaseException | None = None
        self.cancelled_at = 0.0

    @property
    def books(self) -> Books:
        if not self.has_books:
            self._books, self.has_books = Books(), True
        return self._books

    @property
    def suspended(self) -> bool:
        return self.abort is not None and self.host.suspends(self.abort.error)

    def log(self, level: int, message: str, fields: Mapping[str, object] = MappingProxyType({})) -> None:
        if not self.host.replaying() and not self.suspended:
            name, label, run_id = name_of(self.saga), self.policy.label, self.host.run_id()
            title = printable(name if label is None else f"{name} [{label}]")
            fields = {"saga": name, "saga_label": label, "saga_run_id": run_id, **fields}
            self.host.log(level, f"saga {title} (run {run_id}): {message}", fields)

    def settle(self, failures: Sequence[Failed]) -> Failed:
        """Pick the one failure that goes on, and log the others."""
        winner = winner_of(failures)
        if losers := losers_to(winner, failures):
            lost = listing(
                type_name(each.error) + (f" from {each.place.name}" if each.place else "") for each in losers
            )
            self.log(WARNING, f"{type_name(winner.error)} wins over other failures: {lost}")
        return winner
