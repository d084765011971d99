"""The rows of the table, and their targets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks import baselines, checker, footprint, ours, peers, rollback, tracing, work
from benchmarks.harness import Contestant, Row, Target, at_most, side_by_side, under
from benchmarks.ours import ASYNC, DEF
from benchmarks.work import Needs, Numbers

Shaped = Callable[[Any], Any]  # A contestant, once it is given the numbers or the needs.

THREE, HUNDRED = work.succeeding(3), work.succeeding(100)
SUCCESSES = THREE, HUNDRED
SEQUENCES = *SUCCESSES, work.refusing(3), work.refusing(100)

_run = partial(ours.blocking, ours.body, DEF)
_run_async = partial(ours.awaiting, ours.body, ASYNC)


def rows() -> Iterator[Row]:
    yield from _baselines()
    yield from _scopes()
    yield from rollback.rows()
    yield from _light_peers()
    yield from _heavy_peers()
    yield from _pipelines_and_mixed_steps()
    yield from _branches()
    yield from _tools()
    yield from _footprint()


def _baselines() -> Iterator[Row]:
    for numbers in SEQUENCES:
        target = at_most(1.5) if numbers in SUCCESSES else at_most(2.5) if len(numbers) == 3 else None
        yield _by_hand(numbers, "`run`", _run, "`ExitStack`", baselines.exit_stack, target)
    for numbers in SEQUENCES:
        target = at_most(1.5) if numbers in SUCCESSES else at_most(3) if len(numbers) == 3 else None
        yield _by_hand(numbers, "`run_async`", _run_async, "`AsyncExitStack`", baselines.async_exit_stack, target)
    for against, chain in (
        ("`FutureResult` chain, no undos", baselines.future_chain),
        ("`FutureResult` chain, undos by `lash`", baselines.future_chain_with_undos),
    ):
        yield _by_hand(THREE, "`run_async`", _run_async, against, chain, at_most(0.75))


def _scopes() -> Iterator[Row]:
    for numbers in SEQUENCES:
        target = at_most(2) if numbers in SUCCESSES else None
        yield _by_hand(numbers, "`SagaScope`", ours.async_scope, "`AsyncExitStack`", baselines.async_exit_stack, target)
        yield _by_hand(numbers, "`SagaScope`", ours.scope, "`ExitStack`", baselines.exit_stack)


def _light_peers() -> Iterator[Row]:
    for against, peer, how, mine in (
        ("benzene-resilience", peers.with_benzene, "`run_async`", _run_async),
        ("simple-saga", peers.with_simple_saga, "`run`", _run),
        ("simple-saga", peers.with_simple_saga_async, "`run_async`", _run_async),
        ("larzstate", peers.with_larzstate, "`run`", _run),
    ):
        for numbers in SEQUENCES:
            yield _row(numbers, how, mine, against, peer(numbers), None)


def _heavy_peers() -> Iterator[Row]:
    """These keep a record of each run, so we keep one too."""
    sync, async_ = "`run`, `Journal`, `Retry`", "`run_async`, `Journal`, `Retry`"
    blocking, awaiting = ours.blocking_journalled, ours.awaiting_journalled
    for against, peer, how, mine in (
        ("python-cqrs", peers.with_cqrs, async_, partial(awaiting, ours.body, ASYNC)),
        ("sagaz", lambda numbers: peers.with_sagaz(work.chain(numbers)), async_, partial(awaiting, ours.body, ASYNC)),
        ("taskflow", peers.with_taskflow, sync, partial(blocking, ours.body, DEF)),
    ):
        for numbers in SEQUENCES:
            yield _row(numbers, how, mine, against, peer(numbers), at_most(0.2 if numbers in SUCCESSES else 0.5))

    needs = work.lattice(10)
    on_tasks, on_threads = partial(awaiting, ours.graph, ASYNC), partial(blocking, ours.graph, DEF)
    serial = partial(blocking, partial(ours.graph, limit=1), DEF)
    for how, mine, against, theirs in (
        (async_, on_tasks, "python-cqrs, in sequence (it has no graphs)", peers.with_cqrs(tuple(needs))),
        (async_, on_tasks, "sagaz", peers.with_sagaz(needs)),
        (f"`limit=1`, {sync}", serial, "taskflow, serial engine", peers.with_taskflow_graph(needs, "serial")),
        (sync, on_threads, "taskflow, parallel engine", peers.with_taskflow_graph(needs, "parallel")),
    ):
        yield _row(needs, how, mine, against, theirs, at_most(0.5))


def _pipelines_and_mixed_steps() -> Iterator[Row]:
    for how, runner, build, steps, against, baseline in (
        ("`bind`, `run`", ours.blocking, ours.pipeline, DEF, "`ExitStack`", baselines.exit_stack),
        ("`bind`, `run_async`", ours.awaiting, ours.pipeline, ASYNC, "`AsyncExitStack`", baselines.async_exit_stack),
        ("`def` under `run_async`", ours.awaiting, ours.body, DEF, "`asyncio.to_thread`", baselines.to_thread),
        ("`async def` under `run`", ours.blocking, ours.body, ASYNC, "`asyncio.run`", baselines.asyncio_run),
    ):
        for numbers in SUCCESSES:
            target = at_most(1.5 if build is ours.pipeline else 2)
            yield _by_hand(numbers, how, partial(runner, build, steps), against, baseline, target)


def _branches() -> Iterator[Row]:
    for how, mine, against, baseline in (
        ("`parallel`, `run_async`", partial(ours.awaiting, ours.branches, ASYNC), "`asyncio.gather`", baselines.gather),
        (
            "`parallel`, `run`",
            partial(ours.blocking, ours.branches, DEF),
            "`ThreadPoolExecutor`",
            baselines.thread_pool,
        ),
    ):
        for size in (3, 100):
            yield _by_hand(work.independent(size), how, mine, against, baseline, at_most(2))
    on_tasks = partial(ours.awaiting, ours.graph, ASYNC)
    for side in (2, 10):
        yield _by_hand(
            work.lattice(side), "`run_async`", on_tasks, "`asyncio.TaskGroup`", baselines.task_graph, at_most(2)
        )


def _tools() -> Iterator[Row]:
    for numbers in SEQUENCES[:3]:
        yield Row(f"{_title(numbers)}, `run`, `Tracing`", "spans by hand", partial(tracing.measure, numbers))
    for size, target in ((10, under(1, "s")), (100, None)):
        measure = partial(checker.measure, work.succeeding(size))
        yield Row(f"`check_saga` on {size} steps", "one `run` of that saga", measure, target)
    ten = work.succeeding(10)
    durable = partial(checker.measure, ten, durable=True)
    yield Row("`check_saga` on 10 steps, `durable=True`", "one `run` of that saga", durable, under(1, "s"))
    together = partial(checker.measure, ten[:5], others=ten[5:])
    yield Row("`check_saga` on two runs of 5 steps", "one `run` of one of them", together, under(5, "s"))


def _footprint() -> Iterator[Row]:
    scaling = partial(footprint.scaling, 1_000_000, 100_000)
    yield Row("1,000,000 steps and their unwind", "100,000 of ours", scaling, at_most(12))
    memory = partial(footprint.bytes_an_undo, 100_000)
    yield Row("Memory a pending undo, of 100,000", "`ExitStack`", memory, under(500, "B"), "{:.0f} B".format)
    imports = partial(footprint.import_time, "saga_result", "returns.result")
    yield Row("`import saga_result`", "`import returns.result`", imports, at_most(1.5))


def _row(
    shape: Numbers | Needs, how: str, mine: Shaped, against: str, theirs: Contestant, target: Target | None
) -> Row:
    verify = partial(work.check_graph if isinstance(shape, dict) else work.check_sequence, shape)
    measure = partial(side_by_side, partial(mine, shape), theirs, verify=verify, reset=work.effects.clear)
    return Row(f"{_title(shape)}, {how}", against, measure, target)


def _by_hand(
    shape: Numbers | Needs, how: str, mine: Shaped, against: str, baseline: Shaped, target: Target | None = None
) -> Row:
    return _row(shape, how, mine, against, partial(baseline, shape), target)


def _title(shape: Numbers | Needs) -> str:
    if isinstance(shape, dict):
        return f"{len(shape)}-node graph" if any(shape.values()) else f"{len(shape)} branches"
    return f"{len(shape)} steps, the last refuses" if work.REFUSES in shape else f"{len(shape)} steps succeed"
