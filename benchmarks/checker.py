"""`check_saga` on an in-memory saga, beside one clean run of that saga."""

from dataclasses import dataclass

from returns.result import Result, Success

from benchmarks import ours, work
from benchmarks.harness import Contestant, Figures, side_by_side
from saga_result import run, step


@dataclass(frozen=True)
class Taken:
    seat: int


class Theatre:
    """Sound, so that the checker runs every trial: both effects are idempotent."""

    def __init__(self) -> None:
        self.booked: set[int] = set()

    @step
    def book(self, seat: int) -> Result[int, Taken]:
        self.booked.add(seat)
        work.effects.append(seat)
        return Success(seat)

    @step
    def release(self, seat: int) -> None:
        self.booked.discard(seat)
        work.undo(seat)


def measure(seats: work.Numbers, *, others: work.Numbers = (), durable: bool = False) -> Figures:
    """`others` are the seats of a second run in the same theatre."""
    from saga_result.testing import Scenario, check_saga  # Only these rows need the extra `testing`.

    def setup() -> Scenario:
        theatre = Theatre()
        first, *rest = (ours.body(each, theatre.book, theatre.release) for each in (seats, others) if each)
        return Scenario(first, alongside=rest, snapshot=lambda: theatre.booked)

    def check() -> object:
        return check_saga(setup, durable=durable)

    def run_once() -> object:
        theatre = Theatre()
        return run(ours.body(seats, theatre.book, theatre.release))

    def verify(who: Contestant) -> None:
        if who is check:
            work.require({-seat for seat in seats[:-1]} <= set(work.effects), who)
        else:
            work.check_sequence(seats, who)

    return side_by_side(check, run_once, verify=verify, reset=work.effects.clear)
