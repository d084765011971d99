"""Idempotency keys, and `step_info()`, which gives a running step its own.

A key says where in its run a step was called, which is why it is the same on every attempt and every replay. Engines
store keys, so both ways of making them are part of the stored format.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

_LONGEST_LANE = 96  # Leaves room for a step's number within a key's 128 characters...
_LONGEST_NAMED_LANE = 70  # ...or for its name too.

Position = int | str


class StepInfo(NamedTuple):
    """What `step_info()` tells a running step.

    Attributes:
        run_id: The run's id: 32 hexadecimal digits.
        name: The step's name.
        attempt: The number of this attempt, counting from 1.
        key: The step's idempotency key: at most 128 letters, digits and hyphens. It is the same on every attempt and
            replay.
        action_key: In an undo, the key of the one step being undone. It is None elsewhere, and when the action took
            effect in more steps than one.
    """

    run_id: str
    name: str
    attempt: int
    key: str
    action_key: str | None


class Place:
    """Where a step was called. Most steps never ask for their key, so it is made when one does."""

    __slots__ = ("keys", "name", "position")
    keys: Keys
    position: Position
    name: str

    @property
    def key(self) -> str:
        key, home = self.first_key, self.keys.home
        return key if home is None or home.renewals is None else home.renewals.current(key)

    @property
    def first_key(self) -> str:
        return f"{self.keys.prefix}-{self.position}"

    def info(self, attempt: int = 1) -> StepInfo:
        return StepInfo(self.keys.run.run_id(), self.name, attempt, self.key, self.keys.action_key)


class Renewals:
    """New keys for the steps of undos that refused. Under its old key, a service would only repeat its refusal."""

    def __init__(self) -> None:
        self._refusals: Counter[str] = Counter()
        self._doubted: set[str] = set()

    def current(self, first_key: str) -> str:
        return f"{first_key}-r{count}" if (count := self._refusals[first_key]) else first_key

    def doubt(self, key: str) -> None:
        """The step may have landed under this key, so it must keep it whatever it answers later."""
        self._doubted.add(key)

    def settle(self, key: str) -> None:
        """The step has refused for good under this key, so no earlier attempt can have landed."""
        self._doubted.discard(key)

    def refuse(self, place: Place) -> None:
        if place.key not in self._doubted:
            self._refusals[place.first_key] += 1

    def history_of(self, place: Place) -> tuple[int, bool]:
        """How often the step has refused, and whether it is doubted, for `restore` in another process."""
        return self._refusals[place.first_key], place.key in self._doubted

    def restore(self, place: Place, refusals: int, doubted: bool) -> None:
        self._refusals[place.first_key] = refusals
        if doubted:
            self.doubt(place.key)


class Owner:
    """What keys know of their run."""

    renewals: Renewals | None = None  # They outlive the run, so every stack that holds its undos uses the same keys.

    def run_id(self) -> str:
        """32 hexadecimal digits: unique to the run, and the same on every call and every replay."""
        raise NotImplementedError

    def renewed(self) -> Renewals:
        self.renewals = self.renewals or Renewals()
        return self.renewals


class Keys:
    """Makes the keys of one lane, by position. That is cheapest, and enough where the code cannot change in mid-run.

    <run id>-3           the third step (or group) of the run
    <run id>-3b2-1       the first step of that group's second branch
    <run id>-u2-1        the first step of the second undo that the run pushed
    """

    __slots__ = ("_origin", "_prefix", "action", "home", "run")
    by_name = False

    def __init__(self, run: Owner) -> None:
        self.run = run
        self.action: Place | None = None  # In an undo, the one step that it reverses.
        self.home: Owner | None = None  # In an undo, the run that pushed it.
        self._origin: tuple[Keys, Position] | None = None  # For an undo, the lane that pushed it and its position.
        self._prefix: str | None = None

    @property
    def prefix(self) -> str:
        """The lane's own key, which starts those of its steps."""
        if self._prefix is None:
            self._prefix = self._origin[0]._lane(f"u{self._origin[1]}") if self._origin else self.run.run_id()
        return self._prefix

    @property
    def action_key(self) -> str | None:
        return self.action.key if self.action else None

    def of_step(self, place: Place) -> Position:
        """The position that a step's key has. It is given the step's number in the lane."""
        return place.position

    def of_push(self, number: Position, last: Place | None) -> Position:
        """The same for an undo. `last` is the latest step that it reverses."""
        return number

    def of_branches(self, number: int, names: Sequence[str]) -> list[Keys]:
        return [self._branch(f"{number}b{index}") for index in range(1, len(names) + 1)]

    def of_undo(self, run: Owner, position: Position, action: Place | None, *, by_name: bool) -> Keys:
        """An undo takes its keys from where it was pushed, so they are the same whichever run unwinds it."""
        keys = NamedKeys(run) if by_name or self.by_name else Keys(run)
        keys._origin, keys.action, keys.home = (self, position), action, self.home or self.run
        return keys

    def _branch(self, position: str) -> Keys:
        keys = type(self)(self.run)
        keys._prefix, keys.action, keys.home = self._lane(position), self.action, self.home
        return keys

    def _lane(self, position: str) -> str:
        key = f"{self.prefix}-{position}"
        return key if len(key) <= _LONGEST_LANE else _shortened(key)


class NamedKeys(Keys):
    """Makes keys from names, so that a deploy which adds, removes or reorders steps gives none another's key.

    <run id>-charge-97488fba-2              the second call of `charge` in the run; the digits are of its name
    <run id>-b<24 digits>-charge-...        in a branch; the digits are of its name and its occurrence
    <run id>-u<24 digits>-refund-...        in an undo; the digits are of the key of the step that it reverses
    """

    __slots__ = ("_seen",)
    by_name = True

    def __init__(self, run: Owner) -> None:
        super().__init__(run)
        self._seen: Counter[str] = Counter()

    @property
    def prefix(self) -> str:
        prefix = super().prefix
        return prefix if len(prefix) <= _LONGEST_NAMED_LANE else _shortened(prefix)

    def of_step(self, place: Place) -> Position:
        return self._occurrence(spelled(place.name))

    def of_push(self, number: Position, last: Place | None) -> Position:
        # Two undos of one step may be pushed by different lanes, so it is the step's own lane that counts them.
        counter = last.keys if last and isinstance(last.keys, NamedKeys) else self
        return counter._occurrence(f" {last.key if last else self.prefix}")

    def of_branches(self, number: int, names: Sequence[str]) -> list[Keys]:
        return [self._branch(self._occurrence(f"b {name}")) for name in names]

    def _occurrence(self, what: str) -> str:
        self._seen[what] += 1
        return f"{what}-{self._seen[what]}"

    def _lane(self, position: str) -> str:
        return f"{self.prefix[:32]}-{position[0]}{_digest(f'{self.prefix} {position}')[:24]}"


def _shortened(key: str) -> str:
    return f"{key[:32]}-h{_digest(key)[:32]}"


def _digest(text: str) -> str:
    from hashlib import sha256  # Slow to import, and a plain run does not need it.

    return sha256(text.encode(errors="backslashreplace")).hexdigest()


@lru_cache(maxsize=1024)
def spelled(name: str) -> str:
    """A name in the letters that a key may have. The digits keep two names that read alike apart."""
    letters = "".join(char if char.isascii() and char.isalnum() else "-" for char in name[-32:])
    return f"{letters}-{_digest(name)[:8]}"


current: ContextVar[Place | StepInfo | None] = ContextVar("saga_result.step", default=None)


def step_info() -> StepInfo:
    """Ask, inside a step, for its idempotency key and its attempt.

    Returns:
        The facts about the step that is running.

    Raises:
        RuntimeError: No step is running here. A `@saga` body is not a step.

    Examples:
        >>> from saga_result import plain_step, run
        >>> run(plain_step(lambda: step_info().attempt)())
        <Success: 1>
    """
    found = current.get()
    if found is None:
        raise RuntimeError("step_info() works only inside a running step: call it in a @step, not in a @saga body")
    return found.info() if isinstance(found, Place) else found
