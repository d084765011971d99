"""`Database` for SQLAlchemy. The async kind runs the same code as the other, through `AsyncSession.run_sync`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from functools import partial
from typing import Any, Concatenate, Generic, Never, ParamSpec, Protocol, TypeVar, Unpack, overload

from returns.result import Result
from sqlalchemy import MetaData, inspect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import Session, sessionmaker
from sqlalchemy.util import await_only

from saga_result._database import table
from saga_result._database.delivery import Delivery
from saga_result._database.steps import database_step
from saga_result._model.decorators import StepOptions
from saga_result._model.misuse import described
from saga_result._model.saga import Saga
from saga_result.sqlalchemy._schema import key_table
from saga_result.sqlalchemy._store import SessionStore
from saga_result.sqlalchemy._transaction import SessionTransaction

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")
S_co = TypeVar("S_co", bound=Session | AsyncSession, covariant=True)
Sync = TypeVar("Sync", bound=Session)
Async = TypeVar("Async", bound=AsyncSession)


class SessionStepDecorator(Protocol[S_co]):
    @overload
    def __call__(self, function: Callable[Concatenate[S_co, P], Result[T, E]], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[S_co, P], Awaitable[Result[T, E]]], /
    ) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[S_co, P], Awaitable[None] | None], /
    ) -> Callable[P, Saga[None, Never]]: ...


class Database(Generic[S_co]):
    """Makes steps that take effect exactly once on PostgreSQL or SQLite, however often they are delivered.

    Args:
        sessions: A `sessionmaker` or an `async_sessionmaker` that is bound to one engine, now or before its first step.
            With the second, steps are `async def`, and `create_table` and `prune` are awaited.

    Raises:
        TypeError: `sessions` is neither, or is bound to a connection, several engines or another kind of database.

    Examples:
        >>> from returns.result import Success
        >>> from sqlalchemy import create_engine, text
        >>> from saga_result import run
        >>> engine = create_engine("sqlite://")
        >>> db = Database(sessionmaker(engine))
        >>> db.create_table()
        >>> @db.step
        ... def double(session: Session, number: int) -> Result[int, Never]:
        ...     return Success(session.scalar(text("SELECT 2 * :number"), {"number": number}))
        >>> run(double(21))
        <Success: 42>
        >>> db.prune(older_than=0)
        1
        >>> engine.dispose()
    """

    @overload
    def __init__(self: Database[Sync], sessions: sessionmaker[Sync], /) -> None: ...
    @overload
    def __init__(self: Database[Async], sessions: async_sessionmaker[Async], /) -> None: ...
    def __init__(self, sessions: sessionmaker[Any] | async_sessionmaker[Any], /) -> None:
        if not isinstance(sessions, sessionmaker | async_sessionmaker):
            raise TypeError(
                f"a Database opens a session for each attempt, so it needs a sessionmaker or an async_sessionmaker, "
                f"got {described(sessions)}: write Database(sessionmaker(engine))"
            )
        self._sessions = sessions
        self._is_async = issubclass(sessions.class_, AsyncSession)  # A plain sessionmaker may be given that class.
        self._store = SessionStore(sessions)

    @overload
    def step(
        self, function: Callable[Concatenate[S_co, P], Result[T, E]], /, **options: Unpack[StepOptions]
    ) -> Callable[P, Saga[T, E]]: ...
    @overload
    def step(
        self, function: Callable[Concatenate[S_co, P], Awaitable[Result[T, E]]], /, **options: Unpack[StepOptions]
    ) -> Callable[P, Saga[T, E]]: ...
    @overload
    def step(
        self, function: Callable[Concatenate[S_co, P], Awaitable[None] | None], /, **options: Unpack[StepOptions]
    ) -> Callable[P, Saga[None, Never]]: ...
    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> SessionStepDecorator[S_co]: ...
    def step(self, function: Any = None, /, **options: Unpack[StepOptions]) -> Any:
        """`@step` for a function whose first parameter is a session, which its callers leave out.

        Each attempt has its own session and transaction, which the function must not commit. A `Success` commits the
        writes, the key and the answer together. A `Failure` discards the writes and keeps the answer. A repeated key
        gets that answer. As the precompensation of a step of this `Database`, it is a fence: it runs only if that step
        has landed, and otherwise bars it from landing.

        The step raises `RuntimeError`, without running, if its caller's open transaction has written or locked rows.

        Args:
            function: It takes the session first, and returns a `Result` or `None`. Leave it out to give options only.
            **options: Those of `saga_result.step`.

        Returns:
            A function that takes the other arguments and gives a `Saga`. Without `function`, a decorator.

        Raises:
            TypeError: The function takes no session first, is a generator, or is `async def` when the sessions are not
                async, or the reverse.
        """
        if function is None:
            return partial(self.step, **options)
        return database_step(function, options, self._store, self._deliver, awaits=self._is_async, takes_session=True)

    @overload
    def create_table(self: Database[Session]) -> None: ...
    @overload
    def create_table(self: Database[AsyncSession]) -> Coroutine[object, object, None]: ...
    def create_table(self) -> object:
        """Create the key table, unless it is there. Several processes may call it at once.

        With Alembic, use `key_table` instead.

        Returns:
            `None`, or with async sessions a coroutine to await.

        Raises:
            TypeError: The sessions are not bound to one engine, or that engine is in `AUTOCOMMIT`.
        """

        def create(transaction: SessionTransaction, _: object) -> None:
            keys = key_table(MetaData())
            try:
                keys.create(transaction.connection(), checkfirst=True)
                transaction.commit()
            except DBAPIError:  # Another process may have made it since the check.
                transaction.rollback()
                if not inspect(transaction.connection()).has_table(keys.name):
                    raise

        return self._in_session(create)

    @overload
    def prune(self: Database[Session], older_than: float | timedelta) -> int: ...
    @overload
    def prune(self: Database[AsyncSession], older_than: float | timedelta) -> Coroutine[object, object, int]: ...
    def prune(self, older_than: float | timedelta) -> object:
        """Delete old keys, in batches that each have a transaction of their own.

        A step whose key is gone can take effect again, so keep keys for longer than any saga may stay unfinished.

        Args:
            older_than: The age from which a key is deleted, in seconds or as a `timedelta`.

        Returns:
            The number of keys deleted, or with async sessions a coroutine that gives it.

        Raises:
            TypeError: `older_than` is neither a number nor a `timedelta`.
            ValueError: It is negative, or not finite.
        """
        return self._in_session(lambda transaction, _: table.prune(transaction, older_than))

    def _deliver(self, delivery: Delivery, function: Callable[..., Any]) -> object:
        def make(transaction: SessionTransaction, session: object) -> object:
            return delivery.make(
                transaction, lambda: await_only(function(session)) if self._is_async else function(session)
            )

        return self._in_session(make)

    def _in_session(self, work: Callable[[SessionTransaction, object], object]) -> object:
        """`work` is also given the session as the user knows it. Closing that rolls back what is not committed."""
        self._store.engine()
        if self._is_async:
            return self._in_async_session(work)
        with self._sessions() as session:
            return work(SessionTransaction(session), session)

    async def _in_async_session(self, work: Callable[[SessionTransaction, object], object]) -> object:
        async with self._sessions() as session:
            return await session.run_sync(lambda inner: work(SessionTransaction(inner), session))
