"""Each runner behind one call. An engine also replays each case, and every pass must see the same."""

import asyncio
import os
import signal
import uuid
from contextlib import contextmanager, suppress
from contextvars import Context
from datetime import timedelta
from functools import partial

from dbos import DBOS, SetWorkflowID
from dbos._error import DBOSAwaitedWorkflowCancelledError
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ActivityError
from temporalio.worker import Replayer, Worker

from saga_result import Retry, dbos, run, run_async, temporal
from tests.conformance.play import CASES, Case, play
from tests.conformance.workflows import Play
from tests.conformance.world import STEPS, world

ONCE = Retry(on=Exception, attempts=1)


def drive(work):
    """Run a coroutine that never suspends."""
    with suppress(StopIteration):
        work.send(None)
        raise AssertionError("the coroutine suspended")


class Runner:
    column = None  # Its heading in the tables of docs/runners.md.
    durable = True
    in_rounds = False  # Whether every branch's step must end before any branch goes on.
    repeats_events = False  # Whether every observer hears a replay.
    cancellation = None  # What a cancelled run raises, where a saga can be cancelled.
    passes = 2

    def __call__(self, *sagas, then_unwind=False, **options):
        if self.durable:  # The engines' own defaults wait for minutes.
            options.setdefault("retry", ONCE)
        case_id = uuid.uuid4().hex
        case = CASES[case_id] = Case(sagas, options, then_unwind)
        world.cancels_once = self.cancellation is KeyboardInterrupt
        self.execute(case_id)
        assert len(CASES.pop(case_id).passes) >= self.passes
        assert all(each.seen() == case.passes[0].seen() for each in case.passes)
        return case.passes[0]

    def passed_through(self, error, raised):
        """Whether the caller got what the step raised."""
        return type(error) is type(raised) and error.args == raised.args


def blocking(run):
    async def call(saga, **options):
        return run(saga, **options)

    return call


class InProcess(Runner):
    column, durable, passes = "`run`, `run_async`", False, 1

    def passed_through(self, error, raised):
        return error is raised


class Run(InProcess):
    cancellation = KeyboardInterrupt

    def execute(self, case_id):
        world.cancel = partial(os.kill, os.getpid(), signal.SIGINT)
        drive(play(case_id, blocking(run)))


class RunAsync(InProcess):
    cancellation = asyncio.CancelledError

    def execute(self, case_id):
        async def main():
            world.cancel = partial(asyncio.get_running_loop().call_soon_threadsafe, asyncio.current_task().cancel)
            await play(case_id, run_async)

        asyncio.run(main())


class Temporal(Runner):
    column = "Temporal"
    cancellation = asyncio.CancelledError

    def __init__(self, background, client, queue, local):
        self.background, self.client, self.queue, self.local = background, client, queue, local
        self.replayer = Replayer(workflows=[Play], plugins=[temporal.SagaPlugin()])

    def execute(self, case_id):
        async def main():
            handle = self.client.get_workflow_handle(case_id)
            world.cancel = lambda: self.background.start(handle.cancel())
            await self.client.start_workflow(Play.run, args=[case_id, self.local], id=case_id, task_queue=self.queue)
            with suppress(WorkflowFailureError):
                await handle.result()
            await self.replayer.replay_workflow(await handle.fetch_history())

        self.background(main())

    def passed_through(self, error, raised):
        failure = error if self.local else error.cause
        return isinstance(error, ActivityError) is not self.local and failure.type == type(raised).__name__


@contextmanager
def temporal_worker(background, client, queue, **config):
    async def start():
        throttle = timedelta(milliseconds=100)  # So that an activity hears a cancellation soon.
        worker = Worker(client, task_queue=queue, max_heartbeat_throttle_interval=throttle, **config)
        return worker, asyncio.create_task(worker.run())

    async def stop():
        await worker.shutdown()
        await running

    worker, running = background(start())
    try:
        yield worker
    finally:
        background(stop())


@contextmanager
def on_temporal(background, client, local=False, **config):
    queue = uuid.uuid4().hex
    with temporal_worker(
        background, client, queue, workflows=[Play], plugins=[temporal.SagaPlugin(steps=STEPS)], **config
    ):
        yield Temporal(background, client, queue, local)


class Dbos(Runner):
    column = "DBOS"
    in_rounds = repeats_events = True

    def __init__(self, is_async):
        self.is_async = is_async

        # The first pass cancels itself at its very end, and resuming it is a recovery from its checkpoints.
        @DBOS.workflow(name="play")
        def play_sync(case_id):
            drive(play(case_id, blocking(dbos.run)))
            if len(CASES[case_id].passes) == 1:
                Context().run(DBOS.cancel_workflow, case_id)

        @DBOS.workflow(name="play_async")
        async def play_async(case_id):
            await play(case_id, dbos.run_async)
            if len(CASES[case_id].passes) == 1:
                await asyncio.create_task(DBOS.cancel_workflow_async(case_id), context=Context())

        self.play = (lambda case_id: asyncio.run(play_async(case_id))) if is_async else play_sync

    def execute(self, case_id):
        with suppress(DBOSAwaitedWorkflowCancelledError), SetWorkflowID(case_id):
            self.play(case_id)
        DBOS.resume_workflow(case_id, queue_name="quick").get_result(polling_interval_sec=0.02)


@contextmanager
def launched(url, register):
    """Start DBOS with the workflows that `register` defines, and give what it gives."""
    DBOS(config={"name": "tests", "system_database_url": url, "application_version": "1", "log_level": "ERROR"})
    try:
        registered = register()
        DBOS.launch()
        DBOS.register_queue("quick", polling_interval_sec=0.02)
        yield registered
    finally:
        DBOS.destroy(destroy_registry=True)


class Resonate(Runner):
    column = "Resonate"
    in_rounds = repeats_events = True

    def __init__(self, background, engine):
        self.background, self.engine = background, engine

    def execute(self, case_id):
        async def main():
            await self.engine.run(case_id, "play", case_id).result()

        self.background(main())


@contextmanager
def on_resonate(background, url):
    from saga_result import resonate
    from tests.engines.resonate_worker import connect

    async def elsewhere(ctx):
        return None

    async def play_and_suspend(ctx, case_id):
        await play(case_id, partial(resonate.run_async, ctx))
        await ctx.rpc("elsewhere")  # Suspends, so the function is replayed from its top.

    async def start():
        engine = connect(url)
        engine.register(play_and_suspend, name="play")
        engine.register(elsewhere, name="elsewhere")
        return engine

    engine = background(start())
    try:
        yield Resonate(background, engine)
    finally:
        background(engine.stop())
