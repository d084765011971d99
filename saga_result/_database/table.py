"""The key table. This is a stored format, so what was once written stays readable.

    step_key     The step's idempotency key.
    version      The format of the row.
    step         The name of the step that wrote it.
    state        "done", "refused", or "barred" if the step's fence came first. "running" is never committed.
    answer       The reply as JSON, as `_wire.replies` packs it. While running, a token of the delivery.
    created_ms   When it was written, in milliseconds since 1970.

PostgreSQL and SQLite both take these statements as they are.
"""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, Protocol

from saga_result._model import checks

NAME = "saga_result_keys"
INDEX = "saga_result_keys_created"
LONGEST_KEY = 160
VERSION = 1

RUNNING, DONE, REFUSED, BARRED = "running", "done", "refused", "barred"

_PRUNED_AT_ONCE = 5000  # So that no step waits long behind a prune.
_IS_MISSING = (f"no such table: {NAME}", f'relation "{NAME}" does not exist')


class Transaction(Protocol):
    """A connection for one delivery. A statement begins a transaction if none is open."""

    def execute(self, sql: str, values: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        """Give the statement's rows. Its parameters are written `:name`."""

    def commit(self) -> None: ...

    def rollback(self) -> None: ...


class Row(NamedTuple):
    step_key: str
    step: str
    state: str
    answer: str
    version: int = VERSION


def check_dialect(name: str) -> None:
    if name not in ("postgresql", "sqlite"):
        raise TypeError(f"a Database needs PostgreSQL or SQLite, and this one is {name}: use @step and step_info().key")


def claim(transaction: Transaction, *rows: Row) -> list[Row]:
    """Write each row unless its key has one, and give the rows that stand. It waits for any that is being written."""
    sql, names = _claiming(len(rows))
    try:
        found = transaction.execute(sql, dict(zip(names, chain(*rows), strict=True), now=_now_ms()))
    except Exception as error:
        if any(words in str(error) for words in _IS_MISSING):
            error.add_note("Create the key table first: with db.create_table(), Alembic or Django's migrate.")
        raise
    by_key = {each[0]: Row(*each) for each in found}
    for row in by_key.values():
        if row.version > VERSION:
            raise TypeError(
                f"the key {row.step_key} is stored in format {row.version}, and this saga_result reads up to "
                f"{VERSION}: upgrade it"
            )
    return [by_key[row.step_key] for row in rows]


@cache
def _claiming(rows: int) -> tuple[str, list[str]]:
    """The statement that claims so many rows, and the names of their values."""
    columns, names = ", ".join(Row._fields), [[f"{name}{index}" for name in Row._fields] for index in range(rows)]
    values = ", ".join(f"(:{', :'.join(each)}, :now)" for each in names)
    # The update changes nothing. It is there because DO NOTHING would not return the row that it met.
    conflict = f"ON CONFLICT (step_key) DO UPDATE SET state = {NAME}.state"
    sql = f"INSERT INTO {NAME} ({columns}, created_ms) VALUES {values} {conflict} RETURNING {columns}"
    return sql, list(chain(*names))


def settle(transaction: Transaction, claimed: Row, answer: str) -> bool:
    """Turn a claim into a success. Say whether the claim was still there."""
    return bool(
        transaction.execute(
            f"UPDATE {NAME} SET state = :done, answer = :answer WHERE step_key = :key AND answer = :token RETURNING 1",
            {"done": DONE, "answer": answer, "key": claimed.step_key, "token": claimed.answer},
        )
    )


def prune(transaction: Transaction, older_than: float | timedelta) -> int:
    before = _now_ms() - int(checks.seconds("older_than", older_than, zero=True) * 1000)
    old = f"SELECT step_key FROM {NAME} WHERE created_ms <= :before LIMIT {_PRUNED_AT_ONCE}"
    total, deleted = 0, _PRUNED_AT_ONCE
    while deleted == _PRUNED_AT_ONCE:
        rows = transaction.execute(f"DELETE FROM {NAME} WHERE step_key IN ({old}) RETURNING 1", {"before": before})
        transaction.commit()
        deleted = len(rows)
        total += deleted
    return total


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
