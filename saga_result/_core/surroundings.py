"""What the steps inside a scope need to know of it. `scopes` has what happens when one is entered and left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from saga_result._model.keys import Place
from saga_result._model.saga import Around
from saga_result._model.step import Hook
from saga_result._stack.stack import Stack
from saga_result._stack.undo import Undo

Fence: TypeAlias = "list[str | Fence]"  # The keys of the steps in doubt behind it, and the fences inside it.


@dataclass(slots=True, eq=False)
class Action:
    """An action that is running. The branches inside it share it."""

    outer: Action | None
    needs_value: bool  # Its undo is built from its value, as with `with_compensation`.
    bare: Place | None = None  # The latest step that landed in it, outside any inner action.


@dataclass(slots=True, eq=False)
class Surroundings:
    """What a step inherits from all the scopes around it."""

    action: Action | None = None
    fence: Fence | None = None
    committing: bool = False
    hooks: tuple[Hook, ...] = ()  # Innermost first.


@dataclass(slots=True, eq=False)
class Scope:
    """It gives its saga an empty stack, so that what the saga pushed is simply the stack when it ends."""

    node: Around
    outer: Scope | None
    outside: Surroundings
    below: Stack
    landed: int  # The lane's count of landed steps, and...
    shielded: bool  # ...whether it was shielded, when the scope was entered.
    pushed: Undo | None = None  # Its precompensation, which must not be pushed twice if Ctrl-C has it left again.
    pivoted: bool = False  # Whether a `pivot` inside it has dropped the undos from before.
