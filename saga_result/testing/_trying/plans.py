"""What a trial is asked to do: which faults strike where, and in which order branches take turns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from string import ascii_uppercase
from typing import NamedTuple

LETTERS = ascii_uppercase  # They name the runs of a scenario.


class Fault(StrEnum):
    """The kinds of fault that `check_saga` tries.

    Attributes:
        REFUSAL: A step refuses, with each of its declared errors.
        DUPLICATE: A step or an undo is delivered twice, with the same key, and the saga gets the later answer.
        CRASH: A step raises before its effect, or at a `fault_point`.
        LOST_REPLY: A step or an undo takes effect, and then raises.
        LATE: An attempt times out, and lands later. It strikes steps with a precompensation, a `Retry` or a `timeout`.
        UNDO_FAILURE: An undo raises or refuses, once, before its effect or at a `fault_point`.
        CANCELLATION: The run is cancelled at a step, if it has `compensate_on_cancel=True`.
        ORDER: Branches, the undos of `parallel_undo`, and the runs of `alongside` take turns in another order.

    Examples:
        >>> sorted(set(Fault) - {Fault.DUPLICATE, Fault.LOST_REPLY})[:2]
        [<Fault.CANCELLATION: 'cancellation'>, <Fault.CRASH: 'crash'>]
    """

    REFUSAL = "refusal"
    DUPLICATE = "duplicate"
    CRASH = "crash"
    LOST_REPLY = "lost_reply"
    LATE = "late"
    UNDO_FAILURE = "undo_failure"
    CANCELLATION = "cancellation"
    ORDER = "order"


@dataclass(frozen=True)
class FaultPlan:
    """Several faults for one trial, as `fault_plans` draws them. Give it to `check_saga(setup, plan=...)`.

    A plan fits any saga, because its numbers count round when they are too large.

    Attributes:
        faults: Each is a kind and a number. The number picks among the places where that kind can strike, after the
            fault before it.
        order: At each turn, picks among the branches that wait, and among the runs.

    Examples:
        >>> FaultPlan(faults=((Fault.REFUSAL, 1), (Fault.DUPLICATE, 0))).order
        ()
    """

    faults: tuple[tuple[Fault, int], ...] = ()
    order: tuple[int, ...] = ()


def run_id_of(letter: str) -> str:
    """The same in every trial, so that worlds which store keys can be compared."""
    return f"{LETTERS.index(letter):032x}"


def position_in(letter: str, key: str) -> str:
    """A step's key without the run id, as in "2", or "B:2" in the second run."""
    return key[33:] if letter == LETTERS[0] else f"{letter}:{key[33:]}"


def run_at(position: str) -> str:
    return position[0] if position[1:2] == ":" else LETTERS[0]


class Strike(NamedTuple):
    """One fault at one position."""

    kind: Fault
    position: str
    variant: int = 0  # Which of those on the menu.
    moment: int = 0  # The fault point of a crash. For `LATE`, 1 is after the next step, and 0 after the last.

    @property
    def halfway(self) -> bool:
        return self.moment > 0 and self.kind is not Fault.LATE

    def __str__(self) -> str:
        variant, moment = f".{self.variant}" * bool(self.variant), f"/{self.moment}" * bool(self.moment)
        return f"{self.kind}{variant}{moment}@{self.position}"


class Plan(NamedTuple):
    strikes: tuple[Strike, ...] = ()
    order: tuple[int, ...] = ()  # Which of the waiting calls goes next, wherever there is a choice; then the first.
    turns: str = ""  # The letter of the run that takes each step. After these, a run goes on to its end.
    only: str = ""  # The letters of the runs that take part, unless all do.
    durable: bool = False  # Whether answers are stored, and the run is replayed on them.

    def plus(self, strike: Strike) -> "Plan":
        return self._replace(strikes=(*self.strikes, strike))

    def without(self, positions: Iterable[str]) -> "Plan":
        spared = set(positions)
        return self._replace(strikes=tuple(strike for strike in self.strikes if strike.position not in spared))

    def swapping(self, old: Strike, new: Strike) -> "Plan":
        return self._replace(strikes=tuple(new if strike == old else strike for strike in self.strikes))

    def __str__(self) -> str:
        named = {"order": ".".join(map(str, self.order)), "turns": self.turns, "only": self.only}
        words = [*map(str, self.strikes), *(f"{name}@{value}" for name, value in named.items() if value)]
        return " ".join(words + ["durable"] * self.durable) or "clean"


def parse_plan(text: str) -> Plan:
    """Read what `str(plan)` wrote."""
    if not isinstance(text, str):
        raise TypeError(f"replay must be the string from a report's Replay line, got {type(text).__name__}")
    plan = Plan()
    for word in [] if text == "clean" else text.split() or [text]:
        name, _, value = word.partition("@")
        found = re.fullmatch(r"(?!order)([a-z_]+)(?:\.(\d+))?(?:/(\d+))?@([\w:-]+)", word)
        if word == "durable":
            plan = plan._replace(durable=True)
        elif re.fullmatch(r"order@\d+(\.\d+)*", word):
            plan = plan._replace(order=tuple(map(int, value.split("."))))
        elif re.fullmatch(r"(turns|only)@[A-Z]+", word):
            plan = plan._replace(turns=value) if name == "turns" else plan._replace(only=value)
        elif found and found[1] in set(Fault):
            plan = plan.plus(Strike(Fault(found[1]), found[4], int(found[2] or 0), int(found[3] or 0)))
        else:
            raise ValueError(f"replay cannot read {word!r}: copy the string from a report, such as 'refusal@2'")
    return plan


def checked_kinds(faults: Iterable[Fault]) -> frozenset[Fault]:
    if isinstance(faults, str) or not isinstance(faults, Iterable):
        raise TypeError(f"faults must be a collection of Fault, such as [Fault.REFUSAL], got {faults!r}")
    kinds = list(faults)
    for kind in kinds:
        if kind not in list(Fault):
            raise ValueError(f"unknown fault {kind!r}: the kinds are {', '.join(Fault)}")
    if not kinds:
        raise ValueError("faults is empty, so nothing would be checked: leave it out to try every kind")
    return frozenset(map(Fault, kinds))
