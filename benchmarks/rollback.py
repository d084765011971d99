"""Rolling back a network and the branches built on it, when the steps take no time and the undos do."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from functools import partial
from random import Random

from benchmarks import ours, peers, work
from benchmarks.harness import Contestant, Row, at_most, side_by_side
from benchmarks.work import Needs
from saga_result import run, run_async, step

NETWORK, BRANCHES = 1, 50
FIRSTS = range(2, 2 * BRANCHES + 2, 2)  # Each branch is such a step, and then the next number.
NEEDS: Needs = {
    NETWORK: (),
    **dict.fromkeys(FIRSTS, (NETWORK,)),
    **{first + 1: (first,) for first in FIRSTS},
    work.REFUSES: tuple(first + 1 for first in FIRSTS),
}
UNDONE = [number for number in NEEDS if number != work.REFUSES]


def rows() -> Iterator[Row]:
    random = Random(0)
    yield from _rows("undos of 20 ms", dict.fromkeys(UNDONE, 0.02))
    yield from _rows("undos of 2 to 100 ms", {number: 0.002 * 50 ** random.random() for number in UNDONE})


def _rows(undos: str, seconds: Mapping[int, float]) -> Iterator[Row]:
    def undo(number: int) -> None:
        time.sleep(seconds[number])
        work.undo(number)

    async def undo_async(number: int) -> None:
        await asyncio.sleep(seconds[number])
        work.undo(number)

    on_threads, on_tasks = (step(work.act), step(undo)), (step(work.act_async), step(undo_async))

    def blocking() -> object:
        return run(ours.graph(NEEDS, *on_threads, limit=BRANCHES), parallel_undo="branches")

    async def awaiting() -> object:
        return await run_async(ours.graph(NEEDS, *on_tasks), parallel_undo="branches")

    slowest = max(FIRSTS, key=lambda first: seconds[first] + seconds[first + 1])

    def critical_path() -> None:
        for number in (slowest + 1, slowest, NETWORK):
            time.sleep(seconds[number])

    def verify(who: Contestant) -> None:
        if who is not critical_path:
            _check(who)

    for how, mine, against, theirs, target in (
        ("`run_async`", awaiting, "its critical path", critical_path, at_most(1.3)),
        ("`run`", blocking, "its critical path", critical_path, at_most(1.3)),
        ("`run_async`", awaiting, "sagaz", peers.with_sagaz(NEEDS, undo_async), at_most(1)),
        ("`run`", blocking, "taskflow", peers.with_taskflow_graph(NEEDS, "parallel", undo, BRANCHES), at_most(1)),
    ):
        measure = partial(side_by_side, mine, theirs, verify=verify, reset=work.effects.clear)
        yield Row(f"Rollback of {BRANCHES} branches, {undos}, {how}", against, measure, target)


def _check(who: Contestant) -> None:
    """Each step was undone once, before all that it needs."""
    undone = [-effect for effect in work.effects if effect < 0]
    work.require(sorted(undone) == sorted(UNDONE), who)
    work.require(all(undone.index(each) < undone.index(need) for each in UNDONE for need in NEEDS[each]), who)
