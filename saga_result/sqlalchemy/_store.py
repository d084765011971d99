"""The database behind a sessionmaker."""

from collections.abc import Hashable
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.ext.asyncio import AsyncEngine, async_sessionmaker
from sqlalchemy.orm import sessionmaker

from saga_result._database.table import check_dialect
from saga_result._model.misuse import described
from saga_result.sqlalchemy._locks import holds_locks, watch


class SessionStore:
    def __init__(self, sessions: sessionmaker[Any] | async_sessionmaker[Any]) -> None:
        self._sessions = sessions
        self._watched: Engine | None = None
        if sessions.kw.get("bind") is not None:  # Otherwise it is to be configured when the program starts.
            self.engine()

    @property
    def table(self) -> Hashable:
        return self._sessions

    def engine(self) -> Engine:
        bind = self._sessions.kw.get("bind")
        engine = bind.sync_engine if isinstance(bind, AsyncEngine) else bind
        if not isinstance(engine, Engine) or self._sessions.kw.get("binds"):
            got = "binds=" if self._sessions.kw.get("binds") else described(bind)
            raise TypeError(
                f"each step needs one transaction of its own, so a Database's sessions must be bound to one engine, "
                f"got {got}: write sessionmaker(engine)"
            )
        if engine is not self._watched:
            check_dialect(engine.dialect.name)
            watch(engine)
            self._watched = engine
        return engine

    def objection(self, step: str) -> Exception | None:
        try:
            if not holds_locks(self.engine()):
                return None
        except TypeError as error:
            return error
        return RuntimeError(
            f"the step {step!r} was not run, because its caller has an open transaction that has written or locked "
            "rows, and the step could wait for it for ever: commit first, or move those writes into a step"
        )
