"""Noticing that the caller of a step holds locks, for which the step's own transaction might wait for ever.

A transaction that has only read is no obstacle, and a session opens one for any query. So statements are watched.
"""

import re
import weakref
from contextvars import ContextVar

from sqlalchemy import Connection, Engine, RootTransaction, event

from saga_result.sqlalchemy._transaction import commits_each_statement

_WRITE = r"(INSERT|UPDATE|DELETE|MERGE|REPLACE)\b"
_TAKES_LOCKS = re.compile(
    rf"\s*(?:(?:/\*.*?\*/|--[^\n]*\n)\s*)*+({_WRITE}|(LOCK|TRUNCATE|CREATE|ALTER|DROP|BEGIN\s+(IMMEDIATE|EXCLUSIVE))\b"
    rf"|WITH\b.*[()]\s*{_WRITE}|.*\bFOR\s+(NO\s+KEY\s+|KEY\s+)?(UPDATE|SHARE)\b)",
    re.IGNORECASE | re.DOTALL,
)

# Of this thread or task, and of those that started it.
_lockers: ContextVar[tuple[weakref.ref[RootTransaction], ...]] = ContextVar("saga_result.lockers", default=())


def watch(engine: Engine) -> None:
    if not event.contains(engine, "before_cursor_execute", _note):
        event.listen(engine, "before_cursor_execute", _note)


def holds_locks(engine: Engine) -> bool:
    return any(each.connection.engine.url == engine.url for each in _open_lockers())


def _open_lockers() -> list[RootTransaction]:
    return [each for ref in _lockers.get() if (each := ref()) is not None and each.is_active]


def _note(connection: Connection, cursor: object, statement: str, *rest: object) -> None:
    transaction, known = connection.get_transaction(), _open_lockers()
    if transaction is None or transaction in known:
        return
    if _TAKES_LOCKS.match(statement) and not commits_each_statement(connection):
        _lockers.set(tuple(map(weakref.ref, (*known, transaction))))
