"""A step that an engine sends to a worker, which makes each attempt and says whether there is to be another."""

from collections.abc import Callable
from contextlib import closing
from math import inf
from typing import Any

from saga_result._core.attempt import Attempt, Call
from saga_result._core.host import WARNING
from saga_result._engine.calling import OnLoop
from saga_result._engine.durable import apply_defaults, is_read
from saga_result._local.machine import log
from saga_result._model.keys import StepInfo
from saga_result._model.retry import Retry, backoff
from saga_result._model.saga import AnySaga, Invoke
from saga_result._model.step import DONE, TIMED_OUT, Reply, step_of
from saga_result._wire.codec import lineage
from saga_result._wire.replies import replies_of
from saga_result._wire.requests import requests_of


def worker_retries(call: Call) -> bool:
    """Whether the worker can decide on retries. A `when` that was given to the run is known only to the workflow."""
    retry, _ = apply_defaults(call)
    return retry.when is None or retry is call.step.retry


def request_for(call: Call) -> dict[str, Any]:
    retry, _ = apply_defaults(call)
    replies_of(call.step)  # Refuses now what could not be read later.
    info, within = call.info(), call.time_for_retries()
    unusual = {
        "first_attempt": call.attempt if call.attempt > 1 else None,
        "within": [within, retry.initial, retry.factor, retry.maximum] if within < inf else None,
        "patience": min(call.patience, call.timeout or inf) or None,
        "urgent": call.urgent or None,
        "unread": not is_read(call) or None,
    }
    return {
        **requests_of(call.step).pack(call.args, call.kwargs),
        "run_id": info.run_id,
        "key": info.key,
        "action_key": info.action_key,
        "retry_on": [lineage(kind)[0] for kind in retry.on],
        **{name: value for name, value in unusual.items() if value is not None},
    }


class RemoteAttempt(Attempt):
    """The worker's side of one attempt. `number` is the engine's own count."""

    __slots__ = ("_number", "_request")

    def __init__(
        self, build: Callable[..., AnySaga], request: dict[str, Any], number: int, timeout: float | None
    ) -> None:
        args, kwargs = requests_of(step_of(build)).unpack(request)
        node = build(*args, **kwargs)  # A bound method adds its instance.
        node._use()
        assert isinstance(node, Invoke)
        self.step, self.args, self.kwargs = node.step, node.args, node.kwargs
        self.timeout, self.patience = timeout, request.get("patience", 0.0)
        self._request, self._number = request, number + request.get("first_attempt", 1) - 1

    def info(self) -> StepInfo:
        request = self._request
        return StepInfo(request["run_id"], self.step.name, self._number, request["key"], request["action_key"])

    def interrupt(self, exception: BaseException) -> None:
        """The workflow knows that it was cancelled, and is waiting to hear whether this step landed."""

    def warn(self, message: str) -> None:
        log(WARNING, f"saga (run {self._request['run_id']}): {message}")

    @property
    def urgent(self) -> bool:
        return bool(self._request.get("urgent"))

    async def make(self, check_size: Callable[[object], object]) -> tuple[Reply, dict[str, Any]]:
        """Give the reply as the workflow will read it, and its data."""
        with closing(OnLoop()) as caller:
            reply = await caller.attempt(self)
        reply, data = replies_of(self.step).pack(reply, check_size, keep_value=not self._request.get("unread"))
        data["attempt"] = self._number
        return reply, data

    def is_retried(self, reply: Reply, elapsed: float, delay: float | None) -> bool:
        """`elapsed` is the time since the step was first sent. `delay` is the wait that it has asked for, if any."""
        if reply.verdict is DONE or not isinstance(reply.payload, Exception):
            return False
        if within := self._request.get("within"):
            waits = Retry(on=Exception, initial=within[1], factor=within[2], maximum=within[3])
            if elapsed + (delay or backoff(waits, self._number)) > within[0]:
                return False
        if reply.verdict is TIMED_OUT:
            return True
        listed = any(kind in self._request["retry_on"] for kind in lineage(type(reply.payload)))
        return listed and self.is_retried_by(self.step.retry or _ANY, reply)


_ANY = Retry(on=Exception)
