"""Which scopes each call is in, and how they end. The core tells, so the checker has no rules of its own for that."""

from typing import NamedTuple

from saga_result._core.lane import Lane
from saga_result._core.outcomes import REFUSAL, Failed, Outcome
from saga_result._core.surroundings import Scope
from saga_result._model.saga import Commit, Lash, Pivot
from saga_result._stack.stack import Stack, undos
from saga_result._stack.undo import Undo


class Reversal(NamedTuple):
    """The undo that a call is a step of."""

    name: str
    action: str
    identity: Undo
    scope: Scope | None  # The one that pushed it.
    in_doubt: bool  # Whether its action is.


class Atlas:
    """The `Tracer` of one trial."""

    def __init__(self) -> None:
        self.pushers: set[Scope] = set()
        self.commits: dict[Scope, bool] = {}  # Each that succeeded, and whether it dropped an undo.
        self.pivots: list[Scope] = []  # Each that succeeded, in order.
        self.recoveries: list[Scope] = []  # Each `lash` that met a refusal.
        self.unsure: dict[str, Scope | None] = {}  # Where the steps are that raised, and have not succeeded since.
        self.dropped: list[tuple[str, str]] = []  # The undos that were never needed, each with its action.
        self.bodies: set[str] = set()
        self.exceptions: list[Exception] = []  # All that were raised, handled or not.
        self._pushed_by: dict[Undo, Scope] = {}
        self._unwound_by: dict[Undo, Scope] = {}

    def body_started(self, name: str) -> None:
        self.bodies.add(name)

    def raised(self, exception: Exception) -> None:
        self.exceptions.append(exception)

    def scope_ended(self, scope: Scope | None, outcome: Outcome, inside: Stack, pushed: Undo | None) -> None:
        if scope is not None and pushed is not None:
            self.pushers.add(scope)
            self._pushed_by[pushed] = scope
        elif type(outcome) is Failed:
            if scope is not None and isinstance(scope.node, Lash) and outcome.kind is REFUSAL:
                self.recoveries.append(scope)
                self._unwound_by.update(dict.fromkeys(undos(inside), scope))
        elif scope is None or isinstance(scope.node, Commit):
            self.dropped += ((undo.name, undo.action_name) for undo in undos(inside))
            if scope is not None:
                self.commits[scope] = inside is not None
            if scope is not None and isinstance(scope.node, Pivot):
                self.pivots.append(scope)

    def locate(self, lane: Lane) -> tuple[Scope | None, Reversal | None, int]:
        """The innermost scope of a forward step. For a step of an undo, the `lash` that is unwinding, and the undo."""
        while lane.parent is not None and lane.parent.undoing is not None:
            lane = lane.parent
        if lane.undoing is None:
            return lane.scope, None, len(self.pivots)
        undo = lane.undoing.undo
        pusher = self._pushed_by.get(undo)
        in_doubt = any(pusher in outwards(scope) for scope in self.unsure.values())
        return (
            self._unwound_by.get(undo),
            Reversal(undo.name, undo.action_name, undo, pusher, in_doubt),
            len(self.pivots),
        )


def outwards(scope: Scope | None) -> list[Scope]:
    chain = []
    while scope is not None:
        chain.append(scope)
        scope = scope.outer
    return chain
