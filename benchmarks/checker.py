"""`check_saga` on an in-memory saga, beside one clean run of that saga.

python -m benchmarks.checker    # Each kind of check, small and large.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from returns.result import Result, Success

from benchmarks import ours, work
from benchmarks.harness import Contestant, Figures, side_by_side
from saga_result import run, step
from saga_result.testing import Report, Scenario, check_saga, fault_point


@dataclass(frozen=True)
class Taken:
    seat: int


class Theatre:
    """Sound, so that the checker runs every trial: both effects are idempotent."""

    def __init__(self) -> None:
        self.booked: set[int] = set()

    def take(self, seat: int) -> Result[int, Taken]:
        self.booked.add(seat)
        work.effects.append(seat)
        return Success(seat)

    book = step(take)

    @step
    def release(self, seat: int) -> None:
        self.booked.discard(seat)
        work.undo(seat)


class TheatreWithFaultPoints(Theatre):
    @step
    def book(self, seat: int) -> Result[int, Taken]:
        fault_point()
        return self.take(seat)


class TheatreWithTimeouts(Theatre):
    book = step(Theatre.take, timeout=5)  # So it may land late.


def checked(
    seats: work.Numbers, others: work.Numbers = (), *, durable: bool = False, kind: type[Theatre] = Theatre
) -> Report:
    """`others` are the seats of a second run in the same theatre."""

    def setup() -> Scenario:
        theatre = kind()
        first, *rest = (ours.body(each, theatre.book, theatre.release) for each in (seats, others) if each)
        return Scenario(first, alongside=rest, snapshot=lambda: theatre.booked)

    return check_saga(setup, durable=durable)


def measure(seats: work.Numbers, *, others: work.Numbers = (), durable: bool = False) -> Figures:
    def check() -> object:
        return checked(seats, others, durable=durable)

    def run_once() -> object:
        theatre = Theatre()
        return run(ours.body(seats, theatre.book, theatre.release))

    def verify(who: Contestant) -> None:
        if who is check:
            work.require({-seat for seat in seats[:-1]} <= set(work.effects), who)
        else:
            work.check_sequence(seats, who)

    return side_by_side(check, run_once, verify=verify, reset=work.effects.clear)


def _timed(check: Callable[[], Report]) -> str:
    """The median of three, in processor time, which other work on the machine changes least."""
    times = []
    for _ in range(3):
        work.effects.clear()
        began = time.process_time()
        report = check()
        times.append(time.process_time() - began)
    return f"{statistics.median(times):.2f} s, {report.trials:,} trials"


def main() -> None:
    kinds: dict[str, Callable[[work.Numbers], Report]] = {
        "The default": checked,
        "A `timeout` on each step, so that each can land late": partial(checked, kind=TheatreWithTimeouts),
        "A `fault_point` in each step": partial(checked, kind=TheatreWithFaultPoints),
        "`durable=True`": partial(checked, durable=True),
        "Two runs, with half of the steps each": lambda seats: checked(seats[::2], seats[1::2]),
    }
    print("| Check | 10 steps | 100 steps |\n|---|--:|--:|")
    for title, check in kinds.items():
        figures = (_timed(partial(check, work.succeeding(size))) for size in (10, 100))
        print(f"| {title} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
