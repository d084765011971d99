"""What a run that has not ended would leave standing, if its process stopped now."""

from collections.abc import Iterator
from itertools import islice

from saga_result._core.lane import Lane
from saga_result._core.report import MOST_KEYS, what_stands
from saga_result._core.runner import Runner
from saga_result._core.surroundings import Scope
from saga_result._model.keys import Place
from saga_result._model.saga import Precompensate, name_of
from saga_result._model.text import listing
from saga_result._stack.pending import UndoStack, pending
from saga_result._stack.stack import Stack, lay, undos, without
from saga_result._stack.undo import Undo, as_built


def stack_of(lane: Lane) -> Stack:
    """All its undos that have not run: those of the scopes that it is in, and of its running branches too."""
    books = lane.run.books if lane.run.has_books else None
    stack = whole_stack(lane)
    return without(stack, books.missing) if books and books.missing else stack


def whole_stack(lane: Lane) -> Stack:
    stack = lane.stack if lane.doing is None or isinstance(lane.doing, Place) else lane.doing.stack()
    for scope in _scopes(lane):
        stack = lay(scope.below, stack)
    return stack


def so_far(runner: Runner) -> tuple[UndoStack, tuple[str, ...]]:
    """The pending undos, and the names of the steps in doubt."""
    if (lane := runner.lane) is None:
        return UndoStack(), ()
    return pending(stack_of(lane), None), tuple(lane.run.books.doubts.values()) if lane.run.has_books else ()


def _lanes(lane: Lane) -> list[Lane]:
    lanes = [lane]
    for each in lanes:
        if each.doing is not None and not isinstance(each.doing, Place):
            lanes += each.doing.lanes
    return lanes


def _scopes(lane: Lane) -> Iterator[Scope]:
    """Those that the lane itself has entered, innermost first."""
    scope, inherited = lane.scope, lane.parent and lane.parent.scope
    while scope is not None and scope is not inherited:
        yield scope
        scope = scope.outer


def _precompensations(lane: Lane) -> Iterator[Undo]:
    """Those whose action is running. They are not on a stack yet and have no key, so they are only for the log."""
    for scope in _scopes(lane):
        if isinstance(scope.node, Precompensate) and not (scope.pushed or scope.pivoted or lane.undoing):
            undo = Undo()
            undo.make, undo.value, undo.action = as_built, scope.node.undo, name_of(scope.node)
            yield undo


def log(lane: Lane, level: int, news: str, *, even_if_nothing: bool) -> None:
    run, lanes = lane.run, _lanes(lane)
    standing = [undo for each in lanes for undo in _precompensations(each)] + undos(stack_of(lane))
    doubts, places = run.books.doubts if run.has_books else {}, [each.doing for each in lanes]
    running = {each.key: each.name for each in places if isinstance(each, Place) and each.key not in doubts}
    if even_if_nothing or standing or doubts or running or run.pivot:
        run.books.told_early = True
        message, fields = what_stands(f"{news}; running: {listing(running.values())}", standing, doubts, run.pivot)
        run.log(level, message, {**fields, "saga_running": list(islice(running, MOST_KEYS))})
