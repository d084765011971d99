"""Telling observers. Nothing that one does can change the outcome."""

from collections.abc import Callable, Iterable, Sequence
from types import CoroutineType
from typing import TypeVar

from saga_result._core import cancellation
from saga_result._core.host import WARNING
from saga_result._core.lane import Lane
from saga_result._core.observer import Observer, RunEnd, RunStart
from saga_result._core.run import Run
from saga_result._model.events import Event, LaneInfo, State
from saga_result._model.saga import name_of
from saga_result._model.text import type_name
from saga_result._stack.pending import UndoStack

T = TypeVar("T")


def attach(run: Run, standing: Callable[[], tuple[UndoStack, tuple[str, ...]]]) -> RunStart:
    host, policy = run.host, run.policy
    start = RunStart(host.run_id(), name_of(run.saga), policy.label, host.now(), host.replaying, standing)
    observers, listeners = [], []
    for each in policy.observers:
        if isinstance(each, Observer):
            observers.append(observer := each.attach(start) or each)
            each = observer.on_event
        if getattr(each, "__func__", None) is not Observer.on_event:  # With nobody listening, no event is made.
            listeners.append(each)
    run.observers, run.listeners = observers, listeners
    return start


def tell_start(run: Run, start: RunStart) -> None:
    _tell(run, [observer.on_start for observer in _hearing(run)], start)


def tell_end(run: Run, end: RunEnd) -> None:
    _tell(run, [observer.on_end for observer in reversed(_hearing(run))], end)


def emit(lane: Lane, name: str, key: str, state: State, attempt: int = 0, error: object = None) -> None:
    run = lane.run
    host, listeners = run.host, run.listeners
    if host.durable:
        if run.suspended:
            return
        if host.replaying():
            listeners = [observer.on_event for observer in _hearing(run)]
    action = lane.keys.action
    fields = (name, key, state, attempt, error, action and action.key, host.now(), lane.info)
    event = tuple.__new__(Event, fields)  # Half the cost of calling the class.
    _tell(run, listeners, event)


def describe(lane: Lane, group: str | None = None, needs: tuple[str, ...] = ()) -> None:
    """Say where a new lane lies, for the events that it will emit."""
    parent = lane.parent.keys.prefix if lane.parent else None
    lane.info = LaneInfo(lane.keys.prefix, parent, needs, group, lane.undoing is not None)


def _hearing(run: Run) -> Sequence[Observer]:
    return [each for each in run.observers if each.hears_replays] if run.host.replaying() else run.observers


def _tell(run: Run, listeners: Iterable[Callable[[T], object]], news: T) -> None:
    for listener in listeners:
        try:
            if (answer := listener(news)) is not None and type(answer) is CoroutineType:
                answer.close()
                run.log(WARNING, "an observer returned a coroutine, which was not run: an observer cannot be async")
        except (KeyboardInterrupt, SystemExit) as signal:  # Raised from here, it would lose the step being told of.
            cancellation.interrupt(run, signal)
        except BaseException as error:
            run.log(WARNING, f"an observer raised {type_name(error)}, which was ignored")
