"""Async steps on a pooled engine, cut short in the middle of their transaction."""

import asyncio

import pytest
from returns.result import Failure
from sqlalchemy import AsyncAdaptedQueuePool, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from saga_result import Journal, run_async, with_precompensation
from saga_result.sqlalchemy import Database
from tests.database.shops import with_driver

ON = ["async"]


@pytest.mark.parametrize("by", ["timeout", "cancellation"])
def test_a_step_that_is_cut_short_is_rolled_back_and_frees_its_connection(shop, by):
    url = with_driver(shop.url, is_async=True)
    engine = create_async_engine(url, poolclass=AsyncAdaptedQueuePool, pool_size=1, max_overflow=0, pool_timeout=5)
    db, written, journal = Database(async_sessionmaker(engine)), asyncio.Event(), Journal()

    @db.step(timeout=0.3 if by == "timeout" else None)
    async def reserve(session):
        await session.execute(text("UPDATE stock SET units = units - 3"))
        written.set()
        await asyncio.Event().wait()

    @db.step
    async def release(session):
        await session.execute(text("UPDATE stock SET units = units + 3"))

    async def main():
        saga = with_precompensation(reserve(), release()).catch(TimeoutError, lambda _: "no reply")
        task = asyncio.create_task(run_async(saga, compensate_on_cancel=True, observers=[journal]))
        if by == "cancellation":
            await written.wait()
            task.cancel()
        await asyncio.wait([task])
        await engine.dispose()
        return task

    task = asyncio.run(main())
    assert task.cancelled() if by == "cancellation" else task.result() == Failure("no reply")
    assert (shop.stock, shop.states, list(journal.in_doubt)) == (10, ["barred", "done"], [])
