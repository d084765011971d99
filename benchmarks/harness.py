"""Timing two contestants side by side, and printing the table. It imports no contestant."""

import argparse
import asyncio
import gc
import inspect
import os
import platform
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

Contestant = Callable[[], Any]  # One whole piece of work: a `def` or an `async def` function, or a `partial` of one.
Figures = tuple[float, float]  # Ours, then theirs.

ROUNDS = 15
FEWEST_ROUNDS = 3
BATCH_SECONDS = 0.025
ROW_SECONDS = 3.0  # Slow work gets fewer rounds, to stay near this.


class Target(NamedTuple):
    text: str
    met: Callable[[float, float], bool]


def at_most(ratio: float) -> Target:
    return Target(f"≤ {ratio:g}", lambda ours, theirs: ours <= ratio * theirs)


def under(limit: float, unit: str) -> Target:
    """A target for our own figure, whatever theirs is."""
    return Target(f"ours < {limit:g} {unit}", lambda ours, _: ours < limit)


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{_rounded(seconds * scale)} {unit}"


class Row(NamedTuple):
    """`measure` is called only if the row is picked. `show` formats one of its figures."""

    work: str
    against: str
    measure: Callable[[], Figures]
    target: Target | None = None
    show: Callable[[float], str] = duration


def interleave(ours: Callable[[], float], theirs: Callable[[], float], rounds: int = ROUNDS) -> Figures:
    """Sample each side once a round, taking turns to go first. Give the round with the median ratio.

    A shared machine changes speed from one second to the next, so each side's own median may be of another machine.
    """
    samples: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for side in (1, 0) if turn % 2 else (0, 1):
            samples[side].append((ours, theirs)[side]())
    return sorted(zip(*samples, strict=True), key=lambda pair: pair[0] / pair[1])[rounds // 2]


def side_by_side(
    ours: Contestant,
    theirs: Contestant,
    *,
    verify: Callable[[Contestant], object],
    reset: Callable[[], object] = lambda: None,
) -> Figures:
    """Give the seconds that one call of each takes.

    Each is first called once and passed to `verify`, which raises if the effects are wrong. `reset` runs before each
    batch of calls, off the clock. The collector stays on, as garbage is a cost that users pay.
    """
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:

        def batch(contestant: Contestant, calls: int) -> float:
            reset()
            gc.collect()
            if inspect.iscoroutinefunction(contestant):
                return loop.run(_time_async(contestant, calls)) / calls
            return _time(contestant, calls) / calls

        samplers, round_seconds = [], 0.0
        for contestant in (ours, theirs):
            calls, each = 1, batch(contestant, 1)
            verify(contestant)
            if each < ROW_SECONDS / ROUNDS:  # A first call is cold, so it says little about quick work.
                each = batch(contestant, calls)
            while calls * each < BATCH_SECONDS:
                calls = max(calls + 1, int(1.2 * BATCH_SECONDS / each))
                each = batch(contestant, calls)
            samplers.append(partial(batch, contestant, calls))
            round_seconds += calls * each
        return interleave(*samplers, rounds=max(FEWEST_ROUNDS, min(ROUNDS, int(ROW_SECONDS / round_seconds))))


def _time(contestant: Contestant, calls: int) -> float:
    began = perf_counter()
    for _ in range(calls):
        contestant()
    return perf_counter() - began


async def _time_async(contestant: Contestant, calls: int) -> float:
    began = perf_counter()
    for _ in range(calls):
        await contestant()
    return perf_counter() - began


def main(rows: Iterable[Row]) -> None:
    """Print the rows that the command line picks."""
    parser = argparse.ArgumentParser(description="Print a Markdown table of benchmarks.")
    parser.add_argument("only", nargs="*", help="keep the rows whose 'work | compared with' holds any of these")
    wanted = [text.lower() for text in parser.parse_args().only] or [""]
    picked = [row for row in rows if any(text in f"{row.work} | {row.against}".lower() for text in wanted)]
    if not picked:
        parser.error("no row matches")
    print_table(picked)


def print_table(rows: Iterable[Row]) -> None:
    """Measure each row, and print it as soon as it is known."""
    gc.collect()
    gc.freeze()  # Or each full collection would walk the modules of every contestant, at the cost of one.
    print(f"{platform.python_implementation()} {platform.python_version()} on {_cpu()}, {os.cpu_count()} cores.")
    print("Each row is the median of interleaved rounds. The ratio is ours over theirs, so lower is better.\n")
    print("| Work | Compared with | Ours | Theirs | Ratio | Target | Met |\n|---|---|--:|--:|--:|---|---|", flush=True)
    for work, against, measure, target, show in rows:
        ours, theirs = measure()
        verdict = ("", "") if target is None else (target.text, "yes" if target.met(ours, theirs) else "**no**")
        cells = work, against, show(ours), show(theirs), _rounded(ours / theirs), *verdict
        print(f"| {' | '.join(cells)} |", flush=True)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def _cpu() -> str:
    with suppress(OSError):  # On Linux, `platform` knows only the architecture.
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
