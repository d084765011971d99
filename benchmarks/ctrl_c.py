"""Press Ctrl-C at a random moment of each of many runs, and check that what stands is always reported."""

import argparse
import logging
import random
import re
import signal
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from saga_result import (
    Graph,
    Journal,
    Saga,
    Steps,
    fail,
    parallel,
    plain_step,
    run,
    saga,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)

Work = Saga[Any, Any]

FAULTS = "silent losses", "doubled undos", "handlers left replaced", "other exceptions"
LOST, DOUBLED, REPLACED, CRASHED = FAULTS


class Ledger:
    """The effects of one run, and what that run logged."""

    def __init__(self) -> None:
        self.effects: list[str] = []
        self.said = ""

    def filter(self, record: logging.LogRecord) -> bool:
        self.said += record.getMessage() if record.levelno == logging.ERROR else ""
        return False

    def do(self, name: str, is_async: bool = False) -> Work:
        async def awaiting(name: str) -> None:
            self.effects.append(name)

        return plain_step(awaiting if is_async else self.effects.append, name=name)(name)

    def undoable(self, name: str, is_async: bool = False) -> Work:
        return with_compensation(self.do(name, is_async), lambda _: self.do(f"undo_{name}", is_async))

    def unreported(self) -> list[str]:
        named = re.findall(r"\w+", self.said.partition("in doubt:")[2])
        return [name for name in self.standing() if name not in named]

    def standing(self) -> list[str]:
        return [name for name in self.effects if not name.startswith("undo_") and f"undo_{name}" not in self.effects]


@saga
def _in_turn(*sagas: Callable[[], Work]) -> Steps[None, Any]:
    for each in sagas:
        yield from each()


def _scopes(ledger: Ledger) -> Work:
    undo = plain_step(lambda _: ledger.effects.append("undo_b"), name="undo_b")
    return _in_turn(
        lambda: with_precompensation(ledger.do("a"), ledger.do("undo_a")),
        lambda: with_compensation(ledger.do("b").map(str), undo),
    )


def _graph(ledger: Ledger) -> Work:
    graph = Graph[Any]()
    first = graph.add("first", ledger.undoable("a"))
    return graph.build(graph.add("second", lambda _: ledger.undoable("b"), first), limit=1)


SHAPES: dict[str, Callable[[Ledger], Work]] = {
    "pipeline": lambda ledger: ledger.undoable("a").bind(lambda _: ledger.undoable("b")),
    "body": lambda ledger: _in_turn(partial(ledger.undoable, "a"), partial(ledger.undoable, "b")),
    "scopes": _scopes,
    "lash": lambda ledger: ledger.undoable("a").bind(lambda _: ledger.undoable("b").bind(fail).lash(succeed)),
    "graph": _graph,
    "threads": lambda ledger: parallel(ledger.undoable("a"), ledger.undoable("b")),
    "async": lambda ledger: ledger.undoable("a").bind(lambda _: ledger.undoable("b", is_async=True)),
}


@dataclass
class Trial:
    ledger: Ledger
    interrupted: bool  # Whether the caller got a `KeyboardInterrupt`.
    faults: list[str]


def trial(shape: str, pressing: AbstractContextManager[object], *, undoes: bool, observed: bool) -> Trial:
    """Run a shape and then a refusal inside `pressing`. Then audit the log, and run what the journal has pending."""
    ledger, journal, interrupted, crashed = Ledger(), Journal(), False, False
    work = SHAPES[shape](ledger).bind(fail)
    options: Any = ({"compensate_on_cancel": True} if undoes else {}) | ({"observers": [journal]} if observed else {})
    logger, before = logging.getLogger("saga_result"), signal.signal(signal.SIGINT, signal.default_int_handler)
    logger.addFilter(ledger)
    try:
        with pressing:
            run(work, **options)
    except KeyboardInterrupt:
        interrupted = True
    except Exception:
        crashed = True
    finally:
        logger.removeFilter(ledger)
        replaced = signal.signal(signal.SIGINT, before) is not signal.default_int_handler

    lost = ledger.unreported()
    if observed:
        run(unwind(journal.pending))
        lost += [name for name in ledger.standing() if name not in journal.in_doubt]
    doubled = [name for name, count in Counter(ledger.effects).items() if count > 1 and name not in journal.in_doubt]
    found = {LOST: lost, DOUBLED: doubled, REPLACED: replaced, CRASHED: crashed}
    return Trial(ledger, interrupted, [fault for fault in FAULTS if found[fault]])


class Finger:
    """Sends a real SIGINT after a delay, unless the block has ended by then."""

    def __init__(self) -> None:
        self.pressed = self._ready = False
        signal.signal(signal.SIGALRM, self._press)

    def _press(self, *_: object) -> None:
        if self._ready:
            self.pressed = True
            signal.raise_signal(signal.SIGINT)

    @contextmanager
    def after(self, seconds: float) -> Iterator[None]:
        self._ready = True
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            self._ready = False
            signal.setitimer(signal.ITIMER_REAL, 0)


def _duration(shape: str) -> float:
    times = []
    for _ in range(20):
        began = time.perf_counter()
        trial(shape, nullcontext(), undoes=False, observed=True)
        times.append(time.perf_counter() - began)
    return min(times)


def measure(runs: int, seed: int) -> Counter[str]:
    """Count the faults in so many runs that Ctrl-C reached."""
    chance, counts = random.Random(seed), Counter[str]()
    durations = {shape: _duration(shape) for shape in SHAPES}
    while counts["runs"] < runs:
        shape, finger = chance.choice(list(SHAPES)), Finger()
        pressing = finger.after(chance.uniform(1e-6, durations[shape]))
        found = trial(shape, pressing, undoes=chance.random() < 0.5, observed=True)
        if finger.pressed:
            counts.update(["runs", *found.faults])
            counts["ignored"] += not found.interrupted and CRASHED not in found.faults
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # An interrupted run leaves sagas that were built and never run.
    sys.unraisablehook = lambda _: None  # Python drops a Ctrl-C that lands in a finaliser. Those are counted below.
    counts = measure(arguments.runs, arguments.seed)
    print(f"{counts['runs']:,} interrupted runs:", ", ".join(f"{counts[fault]} {fault}" for fault in FAULTS))
    print(f"{counts['ignored']} of them went on to their end, as if Ctrl-C had not been pressed")
    return any(counts[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
