"""The state of one lane: the run's own sequence of steps, a branch, or an undo."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from saga_result._core.run import Run
from saga_result._core.surroundings import Scope, Surroundings
from saga_result._model.events import LaneInfo
from saga_result._model.keys import Keys, Place
from saga_result._model.saga import AnySaga, Invoke
from saga_result._stack.stack import Stack
from saga_result._stack.undo import Undo

_NONE = Surroundings()


@dataclass(slots=True, eq=False)
class Undoing:
    undo: Undo
    cause: object
    refused: list[Place]  # Its steps that refused, with nothing landing after them that may have taken their place.


class Spread(Protocol):
    """A group or a rollback that a lane is waiting for."""

    @property
    def lanes(self) -> Collection[Lane]: ...

    def stack(self) -> Stack:
        """What the lane's stack would be if this ended now."""


class Lane:
    __slots__ = (
        "cleaning",
        "doing",
        "frames",
        "info",
        "inside",
        "keys",
        "landed",
        "last",
        "late",
        "parent",
        "pushes",
        "run",
        "scope",
        "shielded",
        "stack",
        "steps",
        "undoing",
    )

    def __init__(self, run: Run, keys: Keys) -> None:
        self.run = run
        self.keys = keys
        self.parent: Lane | None = None
        self.undoing: Undoing | None = None  # Set in an undo's lane, and in its branches.
        self.info: LaneInfo | None = None  # What observers are told of it.
        self.frames: list[object] = []  # What is left to do, innermost last: bodies, scopes and pure nodes.
        self.doing: Place | Spread | None = None  # What it is waiting for. Only `standing` reads this.
        self.stack: Stack = None  # The undos pushed in the innermost scope.
        self.scope: Scope | None = None
        self.inside = _NONE
        self.steps = self.pushes = 0  # They number its steps and groups, and its undos.
        self.landed = 0  # How many steps have landed, in its branches too.
        self.last: Place | None = None  # The latest of them.
        self.cleaning = 0  # How many bodies around it hold a failure.
        self.shielded = False  # No cancellation can stop it: it has raised one already, or it is an undo.
        self.late: Place | None = None  # A step that succeeded after a cancellation arrived, and has no undo so far.

    def branch(self, keys: Keys) -> Lane:
        lane = Lane(self.run, keys)
        lane.parent, lane.undoing, lane.scope, lane.inside = self, self.undoing, self.scope, self.inside
        lane.cleaning, lane.shielded = self.cleaning, self.shielded
        return lane

    def undo(self, undo: Undo, saga: AnySaga, cause: object) -> Lane:
        run, action = self.run, None if isinstance(undo.action, str) else undo.action
        # An undo of several steps may take another path when it is run again, so position cannot tell them apart.
        by_name = type(saga) is not Invoke and not run.host.format_1
        lane = Lane(run, undo.keys.of_undo(run.host, undo.position, action, by_name=by_name))
        lane.parent, lane.undoing, lane.shielded = self, Undoing(undo, cause, []), True
        if run.has_books and run.books.hooks:
            lane.inside = Surroundings(
                hooks=tuple(dict.fromkeys((*run.books.hooked.get(undo, ()), *self.inside.hooks)))
            )
        return lane

    def doubt(self, place: Place) -> None:
        key = place.key
        self.run.books.doubts[key] = place.name
        if self.inside.fence is not None:
            self.inside.fence.append(key)
        if self.keys.home is not None:
            self.keys.home.renewed().doubt(key)
