"""Connecting the operator's command to a system database."""

import base64
import io
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from dbos import DBOSClient, Serializer
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from saga_result import OperatorError
from saga_result._engine import Decisions, printable
from saga_result.dbos._notes import AttemptFailed
from saga_result.dbos._system_database import SystemDatabase


class _NoUserClasses(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (module, name) == (AttemptFailed.__module__, AttemptFailed.__name__):
            return AttemptFailed
        raise pickle.UnpicklingError(name)


class _PlainData(Serializer):
    """A saga's checkpoints are text. Those of other steps are pickles of the user's classes, which must not be run."""

    def name(self) -> str:
        return "py_pickle"

    def serialize(self, data: object) -> str:
        return base64.b64encode(pickle.dumps(data)).decode()

    def deserialize(self, serialized_data: str) -> object:
        try:
            return _NoUserClasses(io.BytesIO(base64.b64decode(serialized_data))).load()
        except (pickle.UnpicklingError, ValueError):
            return None


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Decisions]:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise OperatorError(
            "--dbos needs a database URL, such as sqlite:///app.sqlite or postgresql://host/db"
        ) from None
    if parsed.get_backend_name() == "sqlite" and not Path(parsed.database or "").is_file():  # It would be created.
        raise OperatorError(f"there is no SQLite database at '{printable(parsed.database or '')}'")
    with SystemDatabase.reaching():
        client = DBOSClient(system_database_url=url, serializer=_PlainData(), retry_connection_errors=False)
    try:
        yield Decisions(SystemDatabase(client))
    finally:
        client.destroy()
