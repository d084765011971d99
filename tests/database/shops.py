"""One naive shop, with no idempotency code, on each kind of `Database`."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal

import django
from django import conf
from django.core.management import call_command
from django.db import connections, transaction
from returns.result import Failure, Result, Success
from sqlalchemy import NullPool, create_engine, event, make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, sessionmaker

import saga_result.django
import saga_result.sqlalchemy
from saga_result import run, with_precompensation
from saga_result.testing import inject

STOCK = 10


@dataclass(frozen=True)
class Hold:
    left: int
    price: Decimal = Decimal("9.90")


@dataclass(frozen=True)
class OutOfStock:
    short_by: int


def with_driver(url, *, is_async=False):
    drivers = {"sqlite": ("pysqlite", "aiosqlite"), "postgresql": ("psycopg", "asyncpg")}
    url = make_url(url)
    return url.set(drivername=f"{url.drivername}+{drivers[url.drivername][is_async]}")


class Shop:
    """`reserve` and `release` are its steps. Each calls `hooks[its name]`, if there is one, after it has written."""

    def __init__(self, url):
        self.url, self.hooks, self.calls = url, {}, []
        self._outside = create_engine(with_driver(url), poolclass=NullPool)

    def query(self, *statements):
        with self._outside.begin() as connection:
            results = [connection.execute(text(statement)) for statement in statements]
            return [tuple(row) for row in results[-1]] if results[-1].returns_rows else None

    def install(self):
        self.create_key_table()
        self.query("CREATE TABLE stock (units INTEGER)", "INSERT INTO stock VALUES (0)")

    def restock(self, units=STOCK):
        self.query(f"UPDATE stock SET units = {units}")

    def reset(self):
        self.hooks, self.calls = {}, []
        self.query(f"UPDATE stock SET units = {STOCK}", "DELETE FROM saga_result_keys")

    @property
    def stock(self):
        return self.query("SELECT units FROM stock")[0][0]

    @property
    def states(self):
        return sorted(state for (state,) in self.query("SELECT state FROM saga_result_keys"))

    def held(self, units):
        return with_precompensation(self.reserve(units), self.release(units))

    def release_alone(self, units):
        """Run only the fence, as a run does whose `reserve` has timed out."""
        return run(inject(self.held(units), {self.reserve: TimeoutError()}).catch(TimeoutError, lambda _: "no reply"))

    def _reserve(self, sql, units):
        [(left,)] = sql(f"UPDATE stock SET units = units - {units} RETURNING units")
        return self._hooked("reserve", sql) or (Success(Hold(left)) if left >= 0 else Failure(OutOfStock(-left)))

    def _release(self, sql, units):
        [(left,)] = sql(f"UPDATE stock SET units = units + {units} RETURNING units")
        return self._hooked("release", sql) or Success(left)

    def _hooked(self, name, sql):
        self.calls.append(name)
        return self.hooks.get(name, lambda sql: None)(sql)


def _sql_in(session):
    return lambda statement: session.execute(text(statement)).all()


class OnSqlalchemy(Shop):
    def __init__(self, url):
        super().__init__(url)
        self.engine = create_engine(with_driver(url), poolclass=NullPool)
        self.sessions = sessionmaker(self.engine)
        self.db = saga_result.sqlalchemy.Database(self.sessions)

        @self.db.step
        def reserve(session: Session, units: int) -> Result[Hold, OutOfStock]:
            return self._reserve(_sql_in(session), units)

        @self.db.step(name="release")
        def release(session: Session, units: int) -> Result[int, str]:
            return self._release(_sql_in(session), units)

        self.reserve, self.release = reserve, release

    def create_key_table(self):
        self.db.create_table()

    def prune(self, older_than):
        return self.db.prune(older_than)

    @contextmanager
    def watching(self, see):
        """Call `see` before each statement."""

        def listener(connection, cursor, statement, *rest):
            see(statement)

        event.listen(self.engine, "before_cursor_execute", listener)
        yield
        event.remove(self.engine, "before_cursor_execute", listener)

    def run_after(self, statement, saga, **options):
        """Run a saga while its caller's transaction is open."""
        with self.sessions() as session:
            session.execute(text(statement))
            return run(saga, **options)


class OnAsyncSqlalchemy(OnSqlalchemy):
    def __init__(self, url):
        Shop.__init__(self, url)
        engine = create_async_engine(with_driver(url, is_async=True), poolclass=NullPool)
        self.engine, self.sessions = engine.sync_engine, async_sessionmaker(engine)
        self.db = saga_result.sqlalchemy.Database(self.sessions)

        @self.db.step
        async def reserve(session: AsyncSession, units: int) -> Result[Hold, OutOfStock]:
            return await session.run_sync(lambda inner: self._reserve(_sql_in(inner), units))

        @self.db.step(name="release")
        async def release(session: AsyncSession, units: int) -> Result[int, str]:
            return await session.run_sync(lambda inner: self._release(_sql_in(inner), units))

        self.reserve, self.release = reserve, release

    def create_key_table(self):
        asyncio.run(self.db.create_table())

    def prune(self, older_than):
        return asyncio.run(self.db.prune(older_than))

    def run_after(self, statement, saga, **options):
        async def caller():
            async with self.sessions() as session:
                await session.execute(text(statement))
                return await saga_result.run_async(saga, **options)

        return asyncio.run(caller())


class OnDjango(Shop):
    def __init__(self, url):
        super().__init__(url)
        self.alias = _alias_for(make_url(url))
        self.db = saga_result.django.Database(self.alias)

        @self.db.step
        def reserve(units: int) -> Result[Hold, OutOfStock]:
            return self._reserve(self._sql, units)

        @self.db.step(name="release")
        def release(units: int) -> Result[int, str]:
            return self._release(self._sql, units)

        self.reserve, self.release = reserve, release

    def _sql(self, statement):
        with connections[self.alias].cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()

    def create_key_table(self):
        call_command("migrate", database=self.alias, verbosity=0)

    def prune(self, older_than):
        return self.db.prune(older_than)

    def watching(self, see):
        def wrapper(execute, statement, *rest):
            if statement != "BEGIN":  # Django sends it on SQLite, for a bare transaction too.
                see(statement)
            return execute(statement, *rest)

        return connections[self.alias].execute_wrapper(wrapper)

    def run_after(self, statement, saga, **options):
        with transaction.atomic(self.alias):
            self._sql(statement)
            return run(saga, **options)


def _alias_for(url):
    """Django has one set of settings for a process, so each database is added to them as an alias."""
    if not conf.settings.configured:
        memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        conf.settings.configure(INSTALLED_APPS=["saga_result.django"], DATABASES={"default": memory})
        django.setup()
    connections.settings[url.database] = connections.settings["default"] | {
        "ENGINE": f"django.db.backends.{url.drivername.replace('sqlite', 'sqlite3')}",
        "NAME": url.database,
        "USER": url.username or "",
        "PASSWORD": url.password or "",
        "HOST": url.host or "",
        "PORT": url.port or "",
    }
    return url.database


KINDS = {"sqlalchemy": OnSqlalchemy, "async": OnAsyncSqlalchemy, "django": OnDjango}
