"""`Database` steps beside the bare transaction, and `UndoStack.dumps` and `loads` beside `json`.

Run it alone with `python -m benchmarks.database`. Set `SAGA_POSTGRES_URL` for the rows on PostgreSQL.
"""

import asyncio
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from typing import Never

import django
from django import conf
from django.core.management import call_command
from django.db import connections, transaction
from returns.result import Result, Success
from sqlalchemy import URL, NullPool, create_engine, make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, sessionmaker

import saga_result.django
import saga_result.sqlalchemy
from benchmarks.harness import Contestant, Figures, Row, main, side_by_side
from saga_result import Journal, Steps, UndoStack, run, run_async, saga, step, succeed, with_compensation

TAKE = "UPDATE stock SET units = units - 1"
TAKE_CLAUSE = text(TAKE)


@dataclass(frozen=True)
class Line:
    sku: str
    units: int


Answer = Result[list[Line], Never]


@contextmanager
def empty_database(server: str | None) -> Iterator[URL]:
    if server is None:
        with tempfile.TemporaryDirectory() as folder:
            yield make_url(f"sqlite:///{folder}/shop.db")
        return
    url = make_url(server).set(drivername="postgresql+psycopg", database=f"bench_{uuid.uuid4().hex}")
    admin = create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {url.database}")
        try:
            yield url
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {url.database} WITH (FORCE)")


Sides = Iterator[tuple[Contestant, Contestant]]


@contextmanager
def on_sqlalchemy(url: URL, lines: list[Line]) -> Sides:
    engine = create_engine(url)
    sessions = sessionmaker(engine)
    db = saga_result.sqlalchemy.Database(sessions)
    db.create_table()

    @db.step
    def take(session: Session) -> Answer:
        session.execute(TAKE_CLAUSE)
        return Success(lines)

    def bare() -> None:
        with sessions.begin() as session:
            session.execute(TAKE_CLAUSE)

    yield lambda: run(take()), bare
    engine.dispose()


@contextmanager
def on_async_sqlalchemy(url: URL, lines: list[Line]) -> Sides:
    driver = "sqlite+aiosqlite" if url.drivername == "sqlite" else "postgresql+asyncpg"
    engine = create_async_engine(url.set(drivername=driver))
    sessions = async_sessionmaker(engine)
    db = saga_result.sqlalchemy.Database(sessions)

    @db.step
    async def take(session: AsyncSession) -> Answer:
        await session.execute(TAKE_CLAUSE)
        return Success(lines)

    async def ours() -> None:
        await run_async(take())

    async def bare() -> None:
        async with sessions.begin() as session:
            await session.execute(TAKE_CLAUSE)

    with asyncio.Runner() as loop:  # The pool's connections belong to one loop.
        loop.run(db.create_table())
        yield lambda: loop.run(ours()), lambda: loop.run(bare())
        loop.run(engine.dispose())


@contextmanager
def on_django(url: URL, lines: list[Line]) -> Sides:
    if not conf.settings.configured:
        memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        conf.settings.configure(INSTALLED_APPS=["saga_result.django"], DATABASES={"default": memory})
        django.setup()
    alias, backend = uuid.uuid4().hex, "sqlite3" if url.drivername == "sqlite" else "postgresql"
    place = {"NAME": url.database, "USER": url.username, "PASSWORD": url.password, "HOST": url.host, "PORT": url.port}
    connections.settings[alias] = connections.settings["default"] | place | {"ENGINE": f"django.db.backends.{backend}"}
    call_command("migrate", database=alias, verbosity=0)

    def write() -> Answer:
        with connections[alias].cursor() as cursor:
            cursor.execute(TAKE)
        return Success(lines)

    take = saga_result.django.Database(alias).step(write)
    yield lambda: run(take()), transaction.atomic(alias)(write)
    connections[alias].close()


def a_step(library: Callable, server: str | None, size: int) -> Figures:
    with empty_database(server) as url:
        outside = create_engine(url, poolclass=NullPool)
        with outside.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE stock (units INTEGER)")
            connection.exec_driver_sql("INSERT INTO stock VALUES (0)")
        seen = [0]

        def verify(_: Contestant) -> None:
            with outside.connect() as connection:
                seen.append(connection.scalar(text("SELECT units FROM stock")))
            assert seen[-1] < seen[-2]

        with library(url, [Line(f"sku-{number}", number) for number in range(size)]) as sides:
            return side_by_side(*sides, verify=verify)


@step
def release(line: Line) -> None: ...


@saga
def holds(lines: list[Line]) -> Steps[None, Never]:
    for line in lines:
        yield from with_compensation(succeed(line), release)


def undos(verb: str, size: int) -> Figures:
    """By hand, a queue's message has the name, the key and the argument of each undo."""
    lines, journal = [Line(f"sku-{number}", number) for number in range(size)], Journal()
    run(holds(lines), observers=[journal])

    def write() -> str:
        return json.dumps([{"step": "release", "key": "0" * 37, "line": asdict(line)} for line in lines])

    ours, theirs = journal.undos.dumps(), write()

    def read() -> list[object]:
        return [partial(release, Line(**each["line"])) for each in json.loads(theirs)]

    def verify(side: Contestant) -> None:
        made = side()
        assert made.count('"sku-') == size if verb == "dumps" else len(made) == size

    if verb == "dumps":
        return side_by_side(journal.undos.dumps, write, verify=verify)
    return side_by_side(partial(UndoStack.loads, ours, steps=[release]), read, verify=verify)


def rows() -> Iterator[Row]:
    postgres = os.environ.get("SAGA_POSTGRES_URL")
    servers = {"SQLite": None, **({"PostgreSQL": postgres} if postgres else {})}
    libraries = {"SQLAlchemy": on_sqlalchemy, "async SQLAlchemy": on_async_sqlalchemy, "Django": on_django}
    for (server, url), (name, library), size in product(servers.items(), libraries.items(), (1, 1000)):
        work = f"A Database step, {name} on {server}, an answer of {size:,} dataclass{'es' * (size > 1)}"
        yield Row(work, "the bare transaction", partial(a_step, library, url, size))
    for verb, size in product(("dumps", "loads"), (3, 1000)):
        yield Row(f"`UndoStack.{verb}`, {size:,} undos", f"`json.{verb}`, by hand", partial(undos, verb, size))


if __name__ == "__main__":
    main(rows())
