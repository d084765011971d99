"""A step's reply as an engine stores it: `{"version": 1, "verdict": "done", "payload": ...}`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from returns.result import Failure, Result

from saga_result._model.hints import returned_by
from saga_result._model.step import BROKEN, DONE, REFUSED, Reply, Step, Verdict, declared
from saga_result._wire.codec import OPEN, VERSION, Codec


class Replies:
    """Packs and unpacks the replies of one step."""

    def __init__(self, step: Step, lenient: bool = False) -> None:
        """`lenient` is for an undo that was never registered: a poor annotation is no reason not to run it."""
        self._name = step.name
        try:
            values, errors = declared(step)
            self._codecs = {DONE: Codec(values).checked(step.name), REFUSED: Codec(errors).checked(step.name)}
        except TypeError:
            if not lenient:
                raise
            self._codecs = {DONE: OPEN, REFUSED: OPEN}

    def pack(
        self, reply: Reply, check: Callable[[object], object] = bool, *, keep_value: bool = True
    ) -> tuple[Reply, dict[str, Any]]:
        """Give the reply as it will be read, and its data. What is no `Exception` is the engine's: raise it."""
        if reply.verdict not in self._codecs and not isinstance(reply.payload, Exception):
            raise reply.payload
        if reply.verdict is DONE and not keep_value:
            reply = Reply(DONE, None)
        try:
            check(data := pack(reply, self._codecs.get(reply.verdict, OPEN)))
            return reply, data
        except Exception as error:
            broken = Reply(BROKEN, TypeError(f"the step {self._name!r} ran, but its answer was not stored: {error}"))
            return broken, pack(broken)

    def unpack(self, data: dict[str, Any]) -> Reply:
        verdict = verdict_of(data)
        try:
            return Reply(verdict, self._codecs.get(verdict, OPEN).decode(data["payload"]), data.get("retry"))
        except TypeError as error:
            raise TypeError(f"the stored answer of the step {self._name!r} cannot be read: {error}") from None


replies_of = lru_cache(maxsize=1024)(Replies)


def pack(reply: Reply, codec: Codec = OPEN) -> dict[str, Any]:
    return {"version": VERSION, "verdict": reply.verdict.name.lower(), "payload": codec.encode(reply.payload)}


def is_packed(data: object) -> bool:
    return isinstance(data, dict) and data.keys() >= {"version", "verdict", "payload"}


def check_version(data: dict[str, Any]) -> None:
    if data["version"] not in range(1, VERSION + 1):
        raise TypeError(
            f"this data is in format {data['version']}, and this saga_result reads up to {VERSION}: upgrade it"
        )


def verdict_of(data: dict[str, Any]) -> Verdict:
    check_version(data)
    return Verdict[data["verdict"].upper()]


def failure_of(data: dict[str, Any], errors: Any) -> Result[Any, Any]:
    """Read a refusal that left its workflow. `errors` is its type, or a function that gives a saga with that error."""
    check_version(data)
    is_function = hasattr(errors, "__code__") or hasattr(errors, "__func__")
    hints = returned_by(errors)[1] if is_function else [errors]
    return Failure(Codec(hints).decode(data["payload"]))
