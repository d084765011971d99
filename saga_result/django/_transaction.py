"""Django's connection as the transaction of one delivery."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from django.db import connections, transaction

from saga_result._database.table import check_dialect

_WORKER = "saga-step"  # The name of the threads on which runners call `def` steps.


class Atomic:
    """An `atomic` block that is entered by the first statement, and left by `commit` or `rollback`."""

    def __init__(self, using: str, blocks: ExitStack) -> None:
        self._using, self._blocks = using, blocks
        self._is_open = False

    def execute(self, sql: str, values: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        if not self._is_open:
            self._blocks.enter_context(transaction.atomic(self._using))
            self._is_open = True
        statement, names = _positional(sql)
        with connections[self._using].cursor() as cursor:
            cursor.execute(statement, [values[name] for name in names])
            return list(cursor.fetchall())

    def commit(self) -> None:
        self._leave()

    def rollback(self) -> None:
        transaction.set_rollback(True, self._using)
        self._leave()

    def _leave(self) -> None:
        self._is_open = False
        self._blocks.close()


@contextmanager
def opened(using: str) -> Iterator[Atomic]:
    connection = _connection(using)
    try:
        with ExitStack() as blocks:
            yield Atomic(using, blocks)
    finally:
        if threading.current_thread().name == _WORKER:  # No request ends on it, so Django would never close this.
            connection.close()


def is_in_transaction(using: str) -> bool:
    """The block that `TestCase` puts around a test does not count, as for Django's own `atomic(durable=True)`."""
    connection = _connection(using)
    if connection.in_atomic_block:
        return not all(getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    return not (connection.settings_dict["AUTOCOMMIT"] if connection.connection is None else connection.autocommit)


def _connection(using: str) -> Any:
    connection = connections[using]
    check_dialect(connection.vendor)
    return connection


@lru_cache(maxsize=16)
def _positional(sql: str) -> tuple[str, list[str]]:
    """The statement as Django takes it, and the names of its parameters in order."""
    return re.sub(r":\w+", "%s", sql), re.findall(r":(\w+)", sql)
