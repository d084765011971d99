"""Standing in for an engine's waits: `sleep(seconds)`, `wait_until(condition, timeout)` and `recv(topic, timeout)`."""

from math import inf
from types import NoneType

from saga_result._core.attempt import Call
from saga_result._model.step import DONE, TIMED_OUT, Reply, Step, declared
from saga_result.testing._trying.player import Player
from saga_result.testing._trying.records import Site
from saga_result.testing._trying.values import examples_of


def other_answers(site: Site) -> list[Reply]:
    """A wait has no effect, so its only faults are these: that its timeout comes first, or another message."""
    if _is_sleep(site.args):
        return []
    awaited, timeout = site.args
    answers: list[object] = [] if timeout is None else [False if callable(awaited) else None]
    answers += [] if callable(awaited) else _messages(site.step)[:-1]
    return [Reply(DONE, answer) for answer in answers]


def waited(player: Player, call: Call, other: Reply | None) -> Reply:
    """Give one of the `other_answers`, or else the usual one. The clock moves."""
    is_sleep = _is_sleep(call.args)
    seconds = call.args[-1] if is_sleep or (other and is_timeout(call.args, other)) else 0.0
    player.time += min(seconds, call.timeout or inf)
    if seconds > (call.timeout or inf):
        return Reply(TIMED_OUT, TimeoutError("the saga's deadline came first"))
    return other or Reply(DONE, None if is_sleep else callable(call.args[0]) or _messages(call.step)[-1])


def is_timeout(args: tuple[object, ...], other: Reply) -> bool:
    return other.verdict is not DONE or callable(args[0]) or (other.payload is None and args[-1] is not None)


def _is_sleep(args: tuple[object, ...]) -> bool:
    return len(args) == 1


def _messages(recv: Step) -> list[object]:
    """The usual one is last, which for a `bool` is True. So is a message of no type."""
    return [make() for hint in declared(recv)[0] if hint is not NoneType for make in examples_of(hint)] or [True]
