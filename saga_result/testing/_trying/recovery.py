"""What an engine does to a run: store each answer, lose the process, and replay the body on what was stored."""

import json
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from saga_result._core.attempt import Call
from saga_result._model.retry import Retry
from saga_result._model.step import BROKEN, DONE, REFUSED, UNSENT, Reply
from saga_result.testing._trying.freezing import plain_data
from saga_result.testing._trying.player import Player, Request
from saga_result.testing._trying.records import Asked, Divergence, Replays
from saga_result.testing._trying.snapshots import same


class _Stored(NamedTuple):
    asked: Asked
    read: Callable[[], Reply]  # Each reading gives new objects, as each recovery would.
    retry: Retry | None
    time: float


class Recovery:
    """The stored answers of one run. What it finds goes into `replays`."""

    def __init__(self, replays: Replays) -> None:
        self._replays = replays
        self._log: list[_Stored] = []
        self._holders: dict[int, tuple[object, set[str]]] = {}  # Each with the attributes that are not memory.

    def ask(self, request: Request) -> Asked:
        """Note a call before it is made, since the step may change its arguments."""
        call = request.call
        for each in (getattr(call.step.function, "__self__", None), *call.args, *call.kwargs.values()):
            if type(getattr(each, "__dict__", None)) is dict and not callable(each) and id(each) not in self._holders:
                self._holders[id(each)] = each, {name for name, value in vars(each).items() if value is not None}
        return _asked(request)

    def store(self, asked: Asked, player: Player, call: Call, reply: Reply) -> Reply:
        """Give the reply as a run on an engine gets it."""
        read: Callable[[], Reply] = (lambda: reply) if call.step.waits else self._through_codec(call, reply)
        self._log.append(_Stored(asked, read, call.retry, player.time))
        return read()

    def _through_codec(self, call: Call, reply: Reply) -> Callable[[], Reply]:
        try:  # Only a durable check needs Pydantic, which is slow to import.
            from saga_result._engine.durable import is_read
            from saga_result._wire.replies import replies_of
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"durable=True needs {error.name}, as the engines do: install the extra of your engine"
            ) from None

        retry = call.is_retried_by(call.retry, reply) if call.retry else None  # Asked where the step ran.
        try:
            replies = replies_of(call.step, bool(call.lane.undoing))
            packed, data = replies.pack(reply, keep_value=is_read(call))
            text = json.dumps(data)
            replies.unpack(json.loads(text))
        except TypeError as error:
            packed = Reply(UNSENT, error)
        if packed.verdict in (BROKEN, UNSENT) and packed.payload is not reply.payload:
            self._replays.unstored = self._replays.unstored or (call.step.name, packed.payload)
            return lambda: packed

        def read() -> Reply:
            stored = replies.unpack(json.loads(text))
            if isinstance(stored.payload, Exception):
                self._replays.rebuilt.append((call.step.name, reply.payload, stored.payload))
            return stored if stored.verdict in (DONE, REFUSED) else stored._replace(retry=retry)

        return read

    async def forget(self, snapshot: Callable[[], Awaitable[object]]) -> None:
        """Lose what was put on the steps' arguments, in attributes that had no value and that the snapshot misses."""
        for holder, kept in self._holders.values():
            state = vars(holder)
            for name in [name for name, value in state.items() if value is not None and name not in kept]:
                before, value = await snapshot(), state[name]
                is_cached = hasattr(getattr(type(holder), name, None), "__get__")  # It would be computed again.
                state[name] = None
                try:
                    is_memory = not is_cached and same(before, await snapshot())
                except Exception:
                    is_memory = False
                if is_memory:
                    self._replays.forgotten[f"{type(holder).__name__}.{name}"] = None
                else:
                    state[name] = value
                    kept.add(name)

    def replay(self, player: Player, next_calls: list[Asked]) -> Divergence | None:
        """Take a run that has just started to where the lost one was, which was about to make `next_calls`."""
        for stored in self._log:
            request = next((each for each in player.waiting if each.position == stored.asked.position), None)
            if request is None or not _is_alike(stored.asked, request):
                return _divergence(stored.asked, request, player)
            request.call.retry, player.time = stored.retry, stored.time
            player.answer(request, stored.read())
        waiting = {each.position: each for each in player.waiting}
        for asked in next_calls:
            if (request := waiting.pop(asked.position, None)) is None or not _is_alike(asked, request):
                return _divergence(asked, request, player)
        return next((Divergence(None, _asked(each)) for each in waiting.values()), None)


def _arguments(call: Call) -> dict[int | str, object]:
    return dict([*enumerate(call.args), *call.kwargs.items()])


def _asked(request: Request) -> Asked:
    call = request.call
    live = _arguments(call)
    return Asked(request.position, call.step.name, call.lane.undoing is not None, live, plain_data(live))


def _is_alike(asked: Asked, request: Request) -> bool:
    """An argument may be what it was at the time, or what that same argument is now, as a service's state is."""
    call = request.call
    live = _arguments(call)
    if call.step.name != asked.name or live.keys() != asked.live.keys():
        return False
    return all(
        value is asked.live[key]
        or same(data := plain_data(value), asked.data[key])
        or same(data, plain_data(asked.live[key]))
        for key, value in live.items()
    )


def _divergence(expected: Asked, request: Request | None, player: Player) -> Divergence:
    found = request or next(iter(player.waiting), None)
    return Divergence(expected, found and _asked(found))
