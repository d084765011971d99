"""One delivery of a step: claim its key, call it if it has no answer yet, and store that answer."""

import json
import os
from collections.abc import Callable

from returns.result import Failure, Result, Success

from saga_result._database import table
from saga_result._database.table import Row, Transaction
from saga_result._model.database import key_prefix
from saga_result._model.keys import step_info
from saga_result._model.step import AWAITABLE, BROKEN, DONE, REFUSED, Reply, Step
from saga_result._wire.replies import replies_of

Answer = Result[object, object]

_AS_ON_AN_ENGINE = "A Database step stores its answer as an engine does: return an id or a dataclass, and no ORM row."


class Delivery:
    def __init__(self, step: Step, *, is_fence: bool) -> None:
        info, prefix = step_info(), key_prefix.get()
        self._step, self._is_fence, self._is_undo = step, is_fence, is_fence or info.action_key is not None
        try:
            self._replies = replies_of(step, self._is_undo)
        except TypeError as error:
            error.add_note(_AS_ON_AN_ENGINE)
            raise
        self._claim = Row(prefix + info.key, step.name, table.RUNNING, os.urandom(16).hex())
        # A fence has no action's key only if its action was never sent.
        self._bars = (
            [Row(prefix + info.action_key, step.name, table.BARRED, "")] if is_fence and info.action_key else []
        )

    def make(self, transaction: Transaction, call: Callable[[], object]) -> Answer:
        """`call` runs the user's function in the transaction. If this raises, the caller rolls that back."""
        own, *action = table.claim(transaction, self._claim, *self._bars)
        if own != self._claim:
            transaction.rollback()
            return self._read(own)
        for row in action:
            _check_whole(row)
        if self._is_fence and not any(row.state == table.DONE for row in action):
            return self._succeed(transaction, Reply(DONE, None))
        reply = self._step.returned(call(), awaited=True)
        if reply.verdict is DONE:
            return self._succeed(transaction, reply)
        if reply.verdict is REFUSED:
            return self._refuse(transaction, reply)
        if reply.verdict is AWAITABLE:
            raise TypeError(f"the step {self._step.name!r} returned an awaitable: return a Result, or None")
        raise reply.payload

    def _succeed(self, transaction: Transaction, reply: Reply) -> Answer:
        text, answer = self._written(reply)
        if not table.settle(transaction, self._claim, text):
            raise RuntimeError(
                f"the step {self._step.name!r} rolled its transaction back and then returned a success, so nothing "
                "was committed: return a Failure, or use a savepoint to undo a part of the work"
            )
        transaction.commit()
        return answer

    def _refuse(self, transaction: Transaction, reply: Reply) -> Answer:
        """A savepoint would cost every success a statement, so the claim is dropped with the writes and made again.

        Another delivery can get in between. Then its answer is the step's, and this refusal is forgotten.
        """
        text, answer = self._written(reply)
        transaction.rollback()
        [row] = table.claim(transaction, own := self._claim._replace(state=table.REFUSED, answer=text))
        transaction.commit()
        return answer if row == own else self._read(row)

    def _written(self, reply: Reply) -> tuple[str, Answer]:
        """The answer as text, and as a repeat will read it. So nothing is committed that could not be read."""
        texts: list[str] = []
        packed, _ = self._replies.pack(reply, lambda data: texts.append(json.dumps(data)))
        if packed.verdict is not BROKEN:
            return texts[0], self._decoded(texts[0])
        if self._is_undo and reply.verdict is DONE:  # An undo must not fail over its value. A repeat gets None.
            return self._written(Reply(DONE, None))[0], Success(reply.payload)
        raise TypeError(f"{packed.payload}. Its transaction was rolled back")

    def _read(self, row: Row) -> Answer:
        name = self._step.name
        if row.state == table.BARRED:
            raise RuntimeError(f"the step {name!r} came after its undo {row.step!r}, so it was not run")
        if row.step != name:
            raise RuntimeError(f"the key {row.step_key} of the step {name!r} has been used by the step {row.step!r}")
        _check_whole(row)
        return self._decoded(row.answer)

    def _decoded(self, text: str) -> Answer:
        reply = self._replies.unpack(json.loads(text))
        return Success(reply.payload) if reply.verdict is DONE else Failure(reply.payload)


def _check_whole(row: Row) -> None:
    if row.state == table.RUNNING:
        raise RuntimeError(
            f"the step {row.step!r} committed by itself and then did not finish, so a part of it may stand: put that "
            f"right, delete the key {row.step_key} from {table.NAME}, and take the COMMIT out of the step"
        )
