"""What a run that has not ended would leave standing, if its process stopped now."""

from collections.abc import Iterator
from itertools import islice

from saga_result._core.lane import Lane
from saga_result._core.report import MOST_KEYS, what_stands
from saga_result._core.runner import Runner
from saga_result._model.keys import Place
from saga_result._model.text import listing
from saga_result._stack.pending import UndoStack, pending
from saga_result._stack.stack import Stack, lay, undos, without


def stack_of(lane: Lane) -> Stack:
    """All its undos that have not run: those of the scopes that it is in, and of its running branches too."""
    books = lane.run.books if lane.run.has_books else None
    stack = whole_stack(lane)
    return without(stack, books.missing) if books and books.missing else stack


def whole_stack(lane: Lane) -> Stack:
    stack = lane.stack if lane.doing is None or isinstance(lane.doing, Place) else lane.doing.stack()
    scope, inherited = lane.scope, lane.parent and lane.parent.scope
    while scope is not None and scope is not inherited:
        stack, scope = lay(scope.below, stack), scope.outer
    return stack


def so_far(runner: Runner) -> tuple[UndoStack, tuple[str, ...]]:
    """The pending undos, and the names of the steps in doubt."""
    if (lane := runner.lane) is None:
        return UndoStack(), ()
    return pending(stack_of(lane), None), tuple(lane.run.books.doubts.values()) if lane.run.has_books else ()


def running_steps(lane: Lane) -> Iterator[Place]:
    lanes = [lane]
    for each in lanes:
        if isinstance(each.doing, Place):
            yield each.doing
        elif each.doing is not None:
            lanes += each.doing.lanes


def log(lane: Lane, level: int, news: str, *, even_if_nothing: bool) -> None:
    run = lane.run
    standing, doubts = undos(stack_of(lane)), run.books.doubts if run.has_books else {}
    running = {place.key: place.name for place in running_steps(lane) if place.key not in doubts}
    if even_if_nothing or standing or doubts or running or run.pivot:
        message, fields = what_stands(f"{news}; running: {listing(running.values())}", standing, doubts, run.pivot)
        run.log(level, message, {**fields, "saga_running": list(islice(running, MOST_KEYS))})
