"""An undo: what to run to reverse one action, and under which keys."""

from collections.abc import Callable
from typing import Any

from saga_result._model.keys import Keys, Place, Position
from saga_result._model.saga import AnySaga, name_of


class Undo:
    """It has no `__init__`, which would add a tenth to the cost of a step. `compensating.new_undo` makes each one."""

    __slots__ = ("action", "keys", "make", "position", "value")
    make: Callable[[Any], AnySaga]
    value: object  # `make(value)` gives the saga to run. It is pure, and cannot fail.
    action: Place | str  # The one step that it reverses, or else the name of its action.
    keys: Keys  # Those of the lane that pushed it, and...
    position: Position  # ...its position there.

    def saga(self) -> AnySaga:
        saga = self.make(self.value)
        saga._use()
        return saga

    @property
    def name(self) -> str:
        return name_of(self.saga())

    @property
    def action_name(self) -> str:
        return self.action if isinstance(self.action, str) else self.action.name


def as_built(saga: AnySaga) -> AnySaga:
    """The `make` of an undo whose value is its saga."""
    return saga
