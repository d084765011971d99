"""What the library costs besides the time of a run: scaling, memory and import."""

import os
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks import baselines, ours, work
from benchmarks.harness import Figures, interleave, side_by_side

_ours = partial(ours.blocking, ours.body, ours.DEF)


def scaling(large: int, small: int) -> Figures:
    """That many steps succeed, and then one refuses."""
    sides = {partial(_ours, numbers): numbers for numbers in (work.refusing(large + 1), work.refusing(small + 1))}
    return side_by_side(*sides, verify=lambda who: work.check_sequence(sides[who], _ours), reset=work.effects.clear)


def bytes_an_undo(undos: int) -> Figures:
    return _held(_ours, undos), _held(baselines.exit_stack, undos)


def _held(contestant: Callable[[Iterable[int]], object], undos: int) -> float:
    numbers, held = work.refusing(undos + 1), []

    def probing() -> Iterator[int]:
        yield from numbers[:-1]
        # Every undo is now pending. The record of effects is the benchmark's own memory.
        held.append(tracemalloc.get_traced_memory()[0] - sys.getsizeof(work.effects))
        yield numbers[-1]

    work.effects.clear()
    tracemalloc.start()
    try:
        contestant(probing())
    finally:
        tracemalloc.stop()
    work.check_sequence(numbers, contestant)
    return held[0] / undos


def import_time(our_module: str, their_module: str) -> Figures:
    """Each sample is a fresh process, less the interpreter's own start."""
    with TemporaryDirectory() as cache:
        # A cache of our own is warm for both sides, even where the installed files are read-only.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def sample(module: str) -> float:
            code = f"from time import perf_counter as now; began = now(); import {module}; print(now() - began)"
            return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

        sides = partial(sample, our_module), partial(sample, their_module)
        interleave(*sides, rounds=1)
        return interleave(*sides)
