"""Check that concurrent runs lose no undo and leak no task or thread, and that memory stays flat."""

import argparse
import asyncio
import gc
import logging
import resource
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.trial import Mix, Trial

FULL = Mix(most_stages=5, def_share=0.3)
LIGHT = Mix(most_stages=1, def_share=0.01)  # Every path is still taken, and a million runs take minutes.

WAVE = 200  # Runs at once, while memory is watched.
READINGS = 10
# What caches and fragmentation may add, whatever the number of runs. One object kept per run is far more.
SLACK_BLOCKS = 500
SLACK_BYTES = 8 * 2**20


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    endings: Counter[str] = field(default_factory=Counter)
    landed: int = 0
    undone: int = 0
    most_threads: int = 0

    def __str__(self) -> str:
        endings = ", ".join(f"{count:,} {ending}" for ending, count in self.endings.most_common())
        effects = f"{self.landed:,} effects landed and {self.undone:,} were undone"
        return f"{endings}; {effects}; at most {self.most_threads:,} threads were seen"


class Reading(NamedTuple):
    blocks: int  # Of Python's allocator: it shows one small object.
    peak_bytes: int  # Resident: it shows one large buffer that grows.


def concurrent(runs: int, seed: int) -> Report:
    """Have that many runs in flight at once, and audit each."""
    report = Report()
    asyncio.run(_wave(range(runs), seed, FULL, report))
    return report


def endurance(runs: int, seed: int) -> tuple[Report, list[Reading]]:
    """Make that many runs in waves on one loop, and read the memory after each tenth of them."""
    report, readings = Report(), []

    async def waves() -> None:
        for part in range(READINGS):
            indices = range(runs * part // READINGS, runs * (part + 1) // READINGS)
            for at in range(0, len(indices), WAVE):
                await _wave(indices[at : at + WAVE], seed, LIGHT, report)
            readings.append(_read_memory())

    asyncio.run(waves())
    first, last = readings[0], readings[-1]
    if last.blocks - first.blocks > SLACK_BLOCKS or last.peak_bytes - first.peak_bytes > SLACK_BYTES:
        report.problems.append(f"memory grew from {first} to {last}")
    return report, readings


async def _wave(indices: range, seed: int, mix: Mix, report: Report) -> None:
    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: report.problems.append(f"the event loop reported {context}")
    )
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    waiting, everyone = len(indices), asyncio.Event()

    async def gate() -> None:
        """Hold each run in its first step until all have begun, so that they really are concurrent."""
        nonlocal waiting
        waiting -= 1
        if not waiting:
            everyone.set()
        await everyone.wait()

    async def play(index: int) -> None:
        trial = Trial(f"{seed}/{index}", mix, gate)
        report.problems.extend(await trial.play())
        report.endings[trial.ending] += 1
        report.landed += sum(effect.landed for effect in trial.effects)
        report.undone += sum(effect.undos for effect in trial.effects if effect.landed)
        report.most_threads = max(report.most_threads, threading.active_count())

    await asyncio.gather(*map(play, indices))
    # Looked for while the loop still runs, since closing it would tidy leaks away.
    report.problems += [f"leaked {task}" for task in asyncio.all_tasks() - tasks]
    report.problems += [f"leaked {thread}" for thread in set(threading.enumerate()) - threads]


def _read_memory() -> Reading:
    # The interpreter's cache of attribute look-ups keeps thousands of names alive, and fills slowly.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()
    unit = 1 if sys.platform == "darwin" else 1024
    return Reading(sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--concurrent", type=int, default=10_000, help="runs in flight at once")
    parser.add_argument("--total", type=int, default=1_000_000, help="runs over which memory is watched")
    options = parser.parse_args()
    logging.getLogger("saga_result").addHandler(logging.NullHandler())  # Most runs fail on purpose, and say so.

    # Memory comes first, because the crowd of concurrent runs would set a peak that hides any growth.
    began = time.monotonic()
    long, readings = endurance(options.total, options.seed)
    print(f"{options.total:,} runs, {WAVE} at a time, in {time.monotonic() - began:.0f} s: {long}")
    print("  allocated blocks:", *(f"{reading.blocks:,}" for reading in readings))
    print("  peak resident MiB:", *(f"{reading.peak_bytes / 2**20:.1f}" for reading in readings), flush=True)

    began = time.monotonic()
    crowd = concurrent(options.concurrent, options.seed)
    print(f"{options.concurrent:,} runs at once, in {time.monotonic() - began:.0f} s: {crowd}")

    problems = long.problems + crowd.problems
    print(*problems[:20], f"{len(problems):,} problems, with seed {options.seed}", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
