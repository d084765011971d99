"""Learning from the interpreter which scopes each call is in, and how they end.

A `Probe` is a frame laid on top of a scope's own, which notes the outcome and passes it on. So the checker is told
what was committed or unwound, and never works it out by rules of its own.
"""

from types import GeneratorType
from typing import Any, NamedTuple

from saga_result._core.faults import REFUSAL, Fault
from saga_result._core.fiber import Fiber
from saga_result._core.scopes import Committing, Compensating, Frame, Lashing, Precompensating, Scope
from saga_result._model.saga import Catch, name_of
from saga_result._stack import Entry, action_name, entries

Kinds = tuple[type[Exception], ...]


class Probe(Frame):
    __slots__ = ("atlas", "catches", "dropped", "kind", "node", "outer", "refused", "succeeded")

    def __init__(self, atlas: "Atlas", scope: Scope | None) -> None:
        """With no scope, it stands for the whole run."""
        self.atlas = atlas
        self.kind = type(scope)
        self.node = None if scope is None else scope.node
        self.outer: Probe | None = None
        self.catches: Kinds = ()
        self.succeeded = self.refused = self.dropped = False

    @property
    def committed(self) -> bool:
        return self.kind is Committing and self.succeeded

    @property
    def pushed(self) -> bool:
        return self.kind is Precompensating or (self.kind is Compensating and self.succeeded)

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        self.succeeded = type(outcome) is not Fault
        self.refused = type(outcome) is Fault and outcome.kind is REFUSAL
        if self.pushed:
            self.atlas.pushed_by[fiber, fiber.pushes + 1] = self
        elif self.kind is Lashing and self.refused:
            self.atlas.recoveries.append(self)
            self.atlas.unwound_by.update({(entry[1], entry[2]): self for entry in entries(fiber.stack)})
        elif self.committed or (self.node is None and self.succeeded):
            self.dropped = fiber.stack is not None
            self.atlas.dropped += map(_names, entries(fiber.stack))
        return outcome


class Undo(NamedTuple):
    """The undo that a call is a step of."""

    name: str
    action: str
    identity: tuple[Fiber, int]
    scope: Probe | None  # The one that pushed it, if a step ran there.
    in_doubt: bool  # Whether its action is.


class Atlas:
    """The scopes of one trial."""

    def __init__(self) -> None:
        self.pushed_by: dict[tuple[Fiber, int], Probe] = {}
        self.unwound_by: dict[tuple[Fiber, int], Probe] = {}
        self.recoveries: list[Probe] = []  # Each `lash` that met a refusal.
        self.dropped: list[tuple[str, str]] = []  # The undos that were never needed, each with its action.
        self.bodies: set[str] = set()
        self._rooted = False

    def locate(self, fiber: Fiber) -> tuple[Probe | None, Kinds, Undo | None]:
        """For a fiber at a call: the innermost scope, the classes that are caught around it, and its undo."""
        if fiber.undoing is None:
            return *self._survey(fiber), None
        lanes = [fiber]
        while (parent := lanes[-1].parent) is not None and parent.undoing is not None:
            lanes.append(parent)
        entry = (lanes[-1].undoing or fiber.undoing).entry
        identity = (entry[1], entry[2])
        catches = tuple(kind for lane in lanes for each in lane.frames if type(each) is Catch for kind in each.kinds)
        undo = Undo(*_names(entry), identity, self.pushed_by.get(identity), bool(entry[4]))
        return self.unwound_by.get(identity), catches, undo

    def _survey(self, fiber: Fiber) -> tuple[Probe | None, Kinds]:
        """Look outwards as far as the first probe, and lay one on each scope on the way."""
        met: list[Probe | Catch] = []
        known = None
        lane: Fiber | None = fiber
        while lane is not None and known is None:
            frames = lane.frames
            for index in reversed(range(len(frames))):
                frame = frames[index]
                if type(frame) is Probe:
                    known = frame
                    break
                if type(frame) is Catch:
                    met.append(frame)
                elif type(frame) is GeneratorType:
                    self.bodies.add(frame.__qualname__)
                elif isinstance(frame, Scope):
                    met.append(Probe(self, frame))
                    frames.insert(index + 1, met[-1])
            if lane.parent is None and not self._rooted:
                self._rooted = True
                frames.insert(0, Probe(self, None))
            lane = lane.parent
        scope, catches = (known, known.catches) if known and known.node else (None, ())
        for each in reversed(met):
            if isinstance(each, Catch):
                catches = tuple(dict.fromkeys((*each.kinds, *catches)))
            else:
                each.outer, each.catches, scope = scope, catches, each
        return scope, catches


def outwards(scope: Probe | None) -> list[Probe]:
    chain = []
    while scope is not None:
        chain.append(scope)
        scope = scope.outer
    return chain


def _names(entry: Entry) -> tuple[str, str]:
    return name_of(entry[0]), action_name(entry)
