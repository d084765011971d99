"""What a trial is asked to do: which faults strike where, and in which order branches take turns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Fault(StrEnum):
    """The kinds of fault that `check_saga` tries.

    - `REFUSAL`: a step refuses, with each of its declared errors.
    - `DUPLICATE`: a step or an undo is delivered twice, with the same key.
    - `CRASH`: a step raises before its effect.
    - `LOST_REPLY`: a step or an undo takes effect, and then raises.
    - `UNDO_FAILURE`: an undo raises or refuses, once.
    - `CANCELLATION`: the run is cancelled at a step, if it has `compensate_on_cancel=True`.
    - `ORDER`: branches, and the undos of `parallel_undo`, take turns in another order.

    >>> sorted(set(Fault) - {Fault.DUPLICATE, Fault.LOST_REPLY})[:2]
    [<Fault.CANCELLATION: 'cancellation'>, <Fault.CRASH: 'crash'>]
    """

    REFUSAL = "refusal"
    DUPLICATE = "duplicate"
    CRASH = "crash"
    LOST_REPLY = "lost_reply"
    UNDO_FAILURE = "undo_failure"
    CANCELLATION = "cancellation"
    ORDER = "order"


@dataclass(frozen=True)
class FaultPlan:
    """Several faults for one trial, as `fault_plans` draws them. Give it to `check_saga(setup, plan=...)`.

    A plan fits any saga. Each of `faults` is a kind and a number, which picks among the places where that kind can
    strike after the fault before it, counting round. `order` picks in the same way among the branches that wait.

    >>> FaultPlan(faults=((Fault.REFUSAL, 1), (Fault.DUPLICATE, 0))).order
    ()
    """

    faults: tuple[tuple[Fault, int], ...] = ()
    order: tuple[int, ...] = ()


class Strike(NamedTuple):
    kind: Fault
    position: str  # The step's key, without the run id.
    variant: int = 0  # Which of the errors on the menu.

    def __str__(self) -> str:
        return f"{self.kind}{f'.{self.variant}' if self.variant else ''}@{self.position}"


class Plan(NamedTuple):
    strikes: tuple[Strike, ...] = ()
    order: tuple[int, ...] = ()  # Which of the waiting calls goes next, wherever there is a choice; then the first.

    def plus(self, strike: Strike) -> "Plan":
        return Plan((*self.strikes, strike), self.order)

    def without(self, positions: Iterable[str]) -> "Plan":
        spared = set(positions)
        return Plan(tuple(strike for strike in self.strikes if strike.position not in spared), self.order)

    def __str__(self) -> str:
        order = [f"order@{'.'.join(map(str, self.order))}"] if self.order else []
        return " ".join([*map(str, self.strikes), *order]) or "clean"


def parse_plan(text: str) -> Plan:
    """Read what `str(plan)` wrote."""
    if not isinstance(text, str):
        raise TypeError(f"replay must be the string from a report's Replay line, got {type(text).__name__}")
    plan = Plan()
    for word in [] if text == "clean" else text.split() or [text]:
        if re.fullmatch(r"order@\d+(\.\d+)*", word):
            plan = Plan(plan.strikes, tuple(map(int, word.partition("@")[2].split("."))))
        elif (found := re.fullmatch(r"(?!order)(\w+)(?:\.(\d+))?@([\w-]+)", word)) and found[1] in set(Fault):
            plan = plan.plus(Strike(Fault(found[1]), found[3], int(found[2] or 0)))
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
