"""What an engine does to a run: store each answer, lose the process, and replay the body on what was stored."""

import json
from collections.abc import Awaitable, Callable
from functools import cached_property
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


class _Holder(NamedTuple):
    """An object or a dict that a step was given."""

    holder: object
    state: dict[object, object]
    kept: set[object]  # The names that are part of the world, and...
    blank: set[object]  # ...those that began as None.


class Recovery:
    """The stored answers of one run. What it finds goes into `replays`."""

    def __init__(self, replays: Replays) -> None:
        self._replays = replays
        self._log: list[_Stored] = []
        self._holders: dict[int, _Holder] = {}

    def ask(self, request: Request) -> Asked:
        """Note a call before it is made, since the step may change its arguments."""
        call = request.call
        for each in (getattr(call.step.function, "__self__", None), *call.args, *call.kwargs.values()):
            state = each if type(each) is dict else getattr(each, "__dict__", None)
            if type(state) is dict and not callable(each) and id(each) not in self._holders:
                kept = {name for name, value in state.items() if value is not None}
                self._holders[id(each)] = _Holder(each, state, kept, state.keys() - kept)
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
        """Lose what was put on the steps' arguments, under names that had no value and that the snapshot misses."""
        for holder, state, kept, blank in self._holders.values():
            for name in [name for name, value in state.items() if value is not None and name not in kept]:
                if not (isinstance(name, str) and name.isidentifier()):
                    continue  # A table by id is more likely a service's than a note.
                before, value = await snapshot(), state.pop(name)
                state.update({name: None} if name in blank else {})
                try:
                    is_memory = same(before, await snapshot())
                except Exception:
                    is_memory = False
                if is_memory and not isinstance(getattr(type(holder), name, None), cached_property):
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
