"""A session as the transaction of one delivery."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, event, text
from sqlalchemy.orm import Session

_statement = lru_cache(maxsize=16)(text)


class SessionTransaction:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._committing = False
        event.listen(session, "before_commit", self._check_commit)
        if commits_each_statement(self.connection()):
            raise TypeError("a Database needs transactions, and this engine is in AUTOCOMMIT: give it one that is not")

    def connection(self) -> Connection:
        if not self.session.in_transaction():
            self.session.begin()  # The sessionmaker may have autobegin=False.
        return self.session.connection()

    def execute(self, sql: str, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        return self.connection().execute(_statement(sql), values).all()

    def commit(self) -> None:
        self._committing = True
        self.session.commit()
        self._committing = False

    def rollback(self) -> None:
        self.session.rollback()

    def _check_commit(self, session: Session) -> None:
        if not self._committing and not session.in_nested_transaction():
            raise RuntimeError(
                "a Database step must not commit, since its writes are committed with its key when it returns: "
                "call session.flush() if you need an id"
            )


def commits_each_statement(connection: Connection) -> bool:
    pooled = connection.connection
    autocommit = getattr(pooled.dbapi_connection, "autocommit", None) is True
    if connection.dialect.name != "sqlite":
        return autocommit
    driver: Any = pooled.driver_connection
    # A common recipe turns the driver's own transactions off, and sends BEGIN from an event.
    return (autocommit or driver.isolation_level is None) and not driver.in_transaction
