"""What mypy and pyright make of `Database`. Each ignored line must be rejected."""

from typing import Never, assert_type

from returns.result import Result, Success
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import Session, sessionmaker

from saga_result import Saga, django
from saga_result.sqlalchemy import Database

db, async_db, django_db = Database(sessionmaker()), Database(async_sessionmaker()), django.Database()


@db.step
def reserve(session: Session, units: int) -> Result[int, str]:
    return Success(units)


@db.step(name="give back")
def release(session: Session, units: int) -> None: ...


@async_db.step(timeout=5)
async def reserve_async(session: AsyncSession, units: int) -> Result[int, str]:
    return Success(units)


@async_db.step
async def release_async(session: AsyncSession, units: int) -> None: ...


@django_db.step
def reserve_in_django(units: int) -> Result[int, str]:
    return Success(units)


@django_db.step(timeout=5)
def release_in_django(units: int) -> None: ...


async def accepted() -> None:
    assert_type(db, Database[Session])
    assert_type(async_db, Database[AsyncSession])
    _ = assert_type(reserve(1), Saga[int, str])
    _ = assert_type(release(units=1), Saga[None, Never])
    _ = assert_type(reserve_async(1), Saga[int, str])
    _ = assert_type(release_async(1), Saga[None, Never])
    _ = assert_type(reserve_in_django(1), Saga[int, str])
    _ = assert_type(release_in_django(1), Saga[None, Never])
    assert_type(db.create_table(), None)
    assert_type(await async_db.create_table(), None)
    assert_type(db.prune(60), int)
    assert_type(await async_db.prune(60), int)
    assert_type(django_db.prune(60), int)


def rejected(session: Session) -> None:
    def blocking(session: Session) -> None: ...
    async def awaited() -> None: ...

    _ = reserve(session)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    _ = reserve_async("one")  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    async_db.step(blocking)  # type: ignore[arg-type]  # pyright: ignore[reportCallIssue, reportArgumentType]
    django_db.step(awaited)  # type: ignore[arg-type]  # pyright: ignore[reportCallIssue, reportArgumentType]
