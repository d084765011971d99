"""The engines' rows. A time is that of a batch of sagas over their number, so 0.9 times the rate is a ratio of 1.11."""

import asyncio
import gc
import itertools
import os
import shutil
import sys
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from time import perf_counter
from typing import Never

from dbos import DBOS
from returns.pipeline import is_successful
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from benchmarks.durable import work
from benchmarks.durable.work import Job
from benchmarks.durable.workflows import ByHand, Ours
from benchmarks.harness import Figures, Row, at_most, interleave
from saga_result import Graph, dbos, step, succeed, temporal

JOBS = {
    "3 empty steps succeed": Job(3, False),
    "3 empty steps, the last refuses": Job(3, True),
    "30 empty steps succeed": Job(30, False),
    "3 steps that write succeed": Job(3, False, writes=True),
    "3 steps that write, the last refuses": Job(3, True, writes=True),
}
TARGETS = {JOBS["30 empty steps succeed"]: at_most(1.1)}


def compare(ours: Callable[[int], object], theirs: Callable[[int], object], job: Job, steps: int) -> Figures:
    """Each side runs a given number of sagas. A batch is about `steps` steps, and its effects are checked."""
    count = max(1, steps // job.steps)

    def sample(side: Callable[[int], object]) -> float:
        work.effects.clear()
        gc.collect()  # Or a full collection falls on one side by chance.
        began = perf_counter()
        side(count)
        took = perf_counter() - began
        assert Counter(work.effects) == Counter(work.expected(job) * count)
        return took / count

    with work.ledger_for(job):
        sample(ours), sample(theirs)
        return interleave(partial(sample, ours), partial(sample, theirs), rounds=15)


def at_once(loop: asyncio.Runner, start: Callable[[], object]) -> Callable[[int], object]:
    async def batch(count: int) -> None:
        await asyncio.gather(*(start() for _ in range(count)))

    return lambda count: loop.run(batch(count))


@activity.defn(name="book")
async def book_activity(request: work.Booking) -> work.Booking:
    if request.refused:
        raise ApplicationError("sold out", non_retryable=True, category=ApplicationErrorCategory.BENIGN)
    return work.book(request)


@activity.defn(name="cancel")
async def cancel_activity(booking: work.Booking) -> None:
    work.cancel(booking)


@contextmanager
def temporal_server() -> Iterator[tuple[asyncio.Runner, Callable]]:
    async def start() -> Callable:
        server = await WorkflowEnvironment.start_local(
            dev_server_existing_path=shutil.which("temporal"), dev_server_log_level="never"
        )
        await stack.enter_async_context(server)
        plugin = temporal.SagaPlugin(steps=work.ASYNC_STEPS)
        activities = [book_activity, cancel_activity]
        worker = Worker(
            server.client, task_queue="q", workflows=[Ours, ByHand], activities=activities, plugins=[plugin]
        )
        serving = asyncio.create_task(worker.run())
        stack.push_async_callback(asyncio.wait, [serving])
        stack.push_async_callback(worker.shutdown)

        async def execute(run: Callable, *args: object) -> object:
            handle = await server.client.start_workflow(run, args=args, id=uuid.uuid4().hex, task_queue="q")
            await handle.result()
            return handle

        return execute

    stack = AsyncExitStack()
    with asyncio.Runner() as loop:
        try:
            with quiet_stdout():  # The server prints its address where the table goes.
                execute = loop.run(start())
            yield loop, execute
        finally:
            loop.run(stack.aclose())


@contextmanager
def quiet_stdout() -> Iterator[None]:
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def on_temporal(job: Job, local: bool) -> Figures:
    with temporal_server() as (loop, execute):
        ours, theirs = partial(execute, Ours.run, job, local), partial(execute, ByHand.run, job)
        return compare(at_once(loop, ours), at_once(loop, theirs), job, 120)


def history_events(job: Job, kind: str = "") -> Figures:
    """How many there are whose kind starts so."""
    with temporal_server() as (loop, execute):
        handles = loop.run(execute(Ours.run, job, False)), loop.run(execute(ByHand.run, job))
        histories = (loop.run(handle.fetch_history()).events for handle in handles)
        ours, theirs = (sum(each.WhichOneof("attributes").startswith(kind) for each in events) for events in histories)
        return ours, theirs


@contextmanager
def dbos_on(url: str | None) -> Iterator[asyncio.Runner]:
    """Define the workflows inside it, and then launch."""
    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
        url = url or f"sqlite:///{folder}/dbos.sqlite"
        DBOS(config={"name": "bench", "system_database_url": url, "application_version": "1", "log_level": "CRITICAL"})
        try:
            yield loop
        finally:
            DBOS.destroy(destroy_registry=True)


def on_dbos(job: Job, url: str | None, is_async: bool) -> Figures:
    with dbos_on(url) as loop:
        book, cancel, book_async, cancel_async = (
            DBOS.step()(each) for each in (work.book, work.cancel, work.book_async, work.cancel_async)
        )

        @DBOS.workflow()
        def ours(job: Job) -> bool:
            return is_successful(dbos.run(work.bookings(job, work.SYNC_STEPS)))

        @DBOS.workflow()
        def theirs(job: Job) -> bool:
            booked = []
            try:
                for request in work.requests(job):
                    booked.append(book(request))
            except work.Refused:
                for booking in reversed(booked):
                    cancel(booking)
                return False
            return True

        @DBOS.workflow()
        async def ours_async(job: Job) -> bool:
            return is_successful(await dbos.run_async(work.bookings(job)))

        @DBOS.workflow()
        async def theirs_async(job: Job) -> bool:
            return await work.by_hand(job, book_async, cancel_async)

        def in_turn(workflow: Callable) -> Callable[[int], object]:
            return lambda count: [loop.run(workflow(job)) if is_async else workflow(job) for _ in range(count)]

        DBOS.launch()
        return compare(*map(in_turn, (ours_async, theirs_async) if is_async else (ours, theirs)), job, 90)


def uneven_graph_on_dbos(chains: int, length: int, url: str | None) -> Figures:
    """Each chain has one step of 100 ms among steps of 5 ms, and at a different place, which is the worst for rounds.

    By hand, each chain is a child workflow, since steps that overlap freely within one workflow cannot be replayed.
    """
    plan = [[0.1 if place == chain % length else 0.005 for place in range(length)] for chain in range(chains)]
    done: list[float] = []

    async def pause(seconds: float) -> None:
        await asyncio.sleep(seconds)
        done.append(seconds)

    with dbos_on(url) as loop:
        our_step, their_step = step(pause), DBOS.step()(pause)

        @DBOS.workflow()
        async def ours() -> None:
            graph, ends = Graph[Never](), []
            for chain, times in enumerate(plan):
                before = []
                for place, seconds in enumerate(times):
                    before = [graph.add(f"{chain}.{place}", our_step(seconds), after=before)]
                ends += before
            await dbos.run_async(graph.build(graph.add("end", succeed(None), after=ends)))

        @DBOS.workflow()
        async def child(times: list[float]) -> None:
            for seconds in times:
                await their_step(seconds)

        @DBOS.workflow()
        async def theirs() -> None:
            for handle in [await DBOS.start_workflow_async(child, times) for times in plan]:
                await handle.get_result()

        def sample(workflow: Callable) -> float:
            done.clear()
            began = perf_counter()
            loop.run(workflow())
            assert len(done) == chains * length
            return perf_counter() - began

        DBOS.launch()
        sample(ours), sample(theirs)
        return interleave(partial(sample, ours), partial(sample, theirs), rounds=5)


def on_resonate(job: Job) -> Figures:
    from resonate.resonate import Resonate
    from resonate.retry import Never

    from saga_result import resonate

    async def book(ctx: object, request: work.Booking) -> work.Booking:
        return work.book(request)

    async def cancel(ctx: object, booking: work.Booking) -> None:
        work.cancel(booking)

    async def ours(ctx, job: Job) -> bool:
        return is_successful(await resonate.run_async(ctx, work.bookings(job)))

    async def theirs(ctx, job: Job) -> bool:
        once = ctx.options(retry_policy=Never())
        return await work.by_hand(job, partial(once.run, book), partial(once.run, cancel))

    async def batch(function: Callable, count: int) -> None:
        engine = Resonate(env={})  # A new one each time: in memory, it slows as its promises pile up.
        engine.register(function)
        try:
            await asyncio.gather(*(engine.run(str(number), function, job).result() for number in range(count)))
        finally:
            await engine.stop()

    with asyncio.Runner() as loop:
        return compare(lambda n: loop.run(batch(ours, n)), lambda n: loop.run(batch(theirs, n)), job, 120)


def rows() -> Iterator[Row]:
    by_hand = "a workflow written by hand"
    for name, job in JOBS.items():
        yield Row(f"Temporal, {name}", by_hand, partial(on_temporal, job, False), TARGETS.get(job))
        yield Row(f"Temporal, local activities, {name}", by_hand, partial(on_temporal, job, True))
    yield Row(
        "Temporal, history events, the third step refuses",
        by_hand,
        partial(history_events, Job(3, True)),
        at_most(1),
        str,
    )
    activities = partial(history_events, Job(3, False), "activity_task_scheduled")
    yield Row("Temporal, activities, 3 steps succeed", by_hand, activities, at_most(1), str)

    postgres = os.environ.get("SAGA_POSTGRES_URL")
    databases = {"SQLite": None, **({"PostgreSQL": postgres} if postgres else {})}
    for (database, url), runner, (name, job) in itertools.product(
        databases.items(), ("run", "run_async"), JOBS.items()
    ):
        yield Row(
            f"DBOS on {database}, `{runner}`, {name}",
            by_hand,
            partial(on_dbos, job, url, runner != "run"),
            TARGETS.get(job),
        )
    for (database, url), (chains, length) in itertools.product(databases.items(), ((2, 2), (10, 10))):
        yield Row(
            f"DBOS on {database}, a graph of {chains} chains of {length} uneven steps",
            "a child workflow for each chain",
            partial(uneven_graph_on_dbos, chains, length, url),
        )

    if sys.version_info >= (3, 12):
        for name, job in JOBS.items():
            yield Row(f"Resonate in memory, {name}", by_hand, partial(on_resonate, job), TARGETS.get(job))
