"""The state of a run, and of each lane in it.

Keys come from position alone, which is what makes them the same on replay. They are part of the stored format:

    <run id>-3           the third step (or group) of the run
    <run id>-3b2-1       the first step of that group's second branch
    <run id>-u2-1        the first step of the second undo that the run pushed
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from saga_result._core.faults import ABORT, CANCEL, EXCEPTION, ROLLBACK, Fault, Refused, rank
from saga_result._core.options import DEFAULT, Policy
from saga_result._core.runner import WARNING, Runner
from saga_result._errors import RollbackError
from saga_result._model.events import Event, Lane, Observer, State, Watcher
from saga_result._model.info import StepInfo
from saga_result._model.saga import AnySaga, name_of
from saga_result._model.step import Reply, Step
from saga_result._model.text import listing, printable, type_name
from saga_result._stack import Entry, Stack

if TYPE_CHECKING:
    from saga_result._core.calls import Call

Place = tuple["Fiber", int, Step]  # Where a step was called.

_LONGEST_LANE = 96  # Leaves room for a step's number within a key's 128 characters.


class Run:
    """What the lanes of one run share."""

    # What every step reads is in a slot. The rest has its default on the class, so that a plain run sets little.
    __slots__ = ("__dict__", "abort", "managed", "observers", "runner", "saga")

    policy: Policy = DEFAULT
    watchers: Sequence[Watcher] = ()
    doubts: dict[str, str] | None = None  # The names of the steps in doubt, by key.
    owed = 0  # The undos pushed and not yet run or dropped. Kept for runners that are never `direct`.
    rollbacks: tuple[RollbackError, ...] = ()  # The ones that this run made, not those that a step raised.
    intercept: Callable[[Call], Reply | None] | None = None  # May answer in a step's stead.
    audit: Callable[[], Exception | None] | None = None  # May fail the run once it is over.

    def __init__(self, saga: AnySaga, runner: Runner) -> None:
        self.saga = saga
        self.runner = runner
        self.observers: Sequence[Observer] = ()
        self.managed = False  # Whether every step must go through the runner.
        self.abort: Fault | None = None

    def log(self, level: int, message: str) -> None:
        if not self.runner.replaying() and not self.suspended():
            label = "" if self.policy.label is None else f" [{printable(self.policy.label)}]"
            name = printable(name_of(self.saga))
            self.runner.log(level, f"saga {name}{label} (run {self.runner.run_id()}): {message}")

    def suspended(self) -> bool:
        return self.abort is not None and self.runner.suspends(self.abort.error)

    def tell(self, observer: Callable[[Any], object], news: object) -> None:
        try:
            observer(news)
        except BaseException as error:
            if not self.ignores(error):
                raise

    def ignores(self, error: BaseException) -> bool:
        """Whether what came out of an observer was its own doing, and not a signal's."""
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return False
        self.log(WARNING, f"an observer raised {type_name(error)}, which was ignored")
        return True

    def settle(self, faults: Sequence[Fault]) -> Fault:
        """Pick the one failure that goes on, and log the others."""
        winner, losers = rank(faults)
        if losers:
            lost = listing(type_name(fault.error) + (f" from {fault.step}" if fault.step else "") for fault in losers)
            self.log(WARNING, f"{type_name(winner.error)} wins over other failures: {lost}")
        return winner


class Undoing(NamedTuple):
    entry: Entry
    cause: object


class Fiber:
    """One lane as it runs: the run itself, a branch, or an undo."""

    __slots__ = (
        "_lane",
        "cancel",
        "cancelled",
        "doubts",
        "frames",
        "landed",
        "last",
        "parent",
        "pushes",
        "run",
        "runner",
        "stack",
        "steps",
        "undoing",
    )

    def __init__(
        self,
        run: Run,
        runner: Runner,
        parent: Fiber | None = None,
        undoing: Undoing | None = None,
        lane: Lane | None = None,
    ) -> None:
        self.run = run
        self.runner = runner
        self.parent = parent
        self.undoing = undoing
        self._lane = lane
        self.frames: list[Any] = []  # What is left to do, innermost last.
        self.stack: Stack = None
        self.steps = self.pushes = 0
        self.landed = 0  # The steps that took effect or may have, those of its branches too.
        self.last: Place | None = None  # The latest of them.
        self.doubts: list[str] | None = None  # The keys of those in doubt.
        self.cancel: BaseException | None = None  # A cancellation that has arrived, and is not yet raised.
        self.cancelled = False  # Whether one has been raised, so that any further step is clean-up.

    @property
    def lane(self) -> Lane:
        if self._lane is None:
            if self.parent is None or self.undoing is None:
                self._lane = Lane(self.run.runner.run_id())
            else:
                self._lane = undo_lane(self.undoing.entry, self.parent)
        return self._lane

    def key(self, position: int | str) -> str:
        return f"{(self._lane or self.lane).key}-{position}"

    def lane_key(self, position: str) -> str:
        key = self.key(position)
        if len(key) <= _LONGEST_LANE:
            return key
        from hashlib import sha256  # Slow to import, and only deep nesting needs it.

        return f"{key[:32]}-h{sha256(key.encode()).hexdigest()[:32]}"

    @property
    def action_key(self) -> str | None:
        action = self.undoing and self.undoing.entry[3]
        return action[0].key(action[1]) if type(action) is tuple else None

    def info(self, place: Place, attempt: int = 1) -> StepInfo:
        return StepInfo(self.run.runner.run_id(), place[2].name, attempt, self.key(place[1]), self.action_key)

    def emit(self, name: str, key: str, state: State, attempt: int = 0, error: object = None) -> None:
        run = self.run
        if run.abort is not None and run.suspended():
            return
        runner = run.runner
        fields = (
            name,
            key,
            state,
            attempt,
            error,
            self.undoing and self.action_key,
            runner.now(),
            self._lane or self.lane,
        )
        event = tuple.__new__(Event, fields)  # Half the cost of calling the class.
        for observer in run.watchers if runner.durable and runner.replaying() else run.observers:
            try:
                observer(event)
            except BaseException as signal:
                if not run.ignores(signal):  # Raised from here, it would lose the step that is being told of.
                    self._outside_undos().interrupt(signal)

    def _outside_undos(self) -> Fiber:
        fiber = self
        while fiber.undoing and fiber.parent:
            fiber = fiber.parent
        return fiber

    def push(self, undo: AnySaga, action: object, settles: tuple[str, ...] = ()) -> None:
        self.pushes += 1
        self.run.owed += 1
        self.stack = ((undo, self, self.pushes, action, settles), self.stack)

    def fault(self, exception: BaseException, step: str | None = None) -> Fault:
        """Classify what was raised in this lane."""
        if type(exception) is Refused:
            return exception.fault
        if isinstance(exception, Exception):
            return Fault(ROLLBACK if isinstance(exception, RollbackError) else EXCEPTION, exception, step)
        if self.run.abort is not None or self.runner.classify(exception) is ABORT:
            return self.abort(exception)
        first, self.cancel, self.cancelled = self.cancel, None, True
        return Fault(CANCEL, exception if first is None else first, step)

    def abort(self, exception: BaseException) -> Fault:
        if self.run.abort is None:
            self.run.abort = Fault(ABORT, exception)
        return self.run.abort

    def interrupt(self, exception: BaseException) -> None:
        """Note a cancellation, to be raised at the next safe point."""
        if self.runner.classify(exception) is ABORT:
            self.abort(exception)
        elif self.cancel is None and not self.cancelled:
            self.cancel = exception

    def stopped(self) -> Fault | None:
        """Raise what has been noted: the fault that keeps the next step from starting, if there is one."""
        return self.run.abort or (None if self.cancel is None else self.fault(self.cancel))

    def checkpoint(self, outcome: Any) -> Any:
        """A safe point: let what has been noted overtake `outcome`."""
        if (self.cancel is None and self.run.abort is None) or (stop := self.stopped()) is None:
            return outcome
        return self.run.settle((stop, outcome)) if type(outcome) is Fault else stop


def undo_lane(entry: Entry, parent: Fiber, group: str | None = None) -> Lane:
    """An undo takes its keys from where it was pushed, so they are the same whenever and wherever it runs."""
    return tuple.__new__(Lane, (entry[1].lane_key(f"u{entry[2]}"), parent.lane.key, (), group, True))
