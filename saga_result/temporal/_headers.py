"""What a workflow tells an activity beside its arguments, which for an existing activity are not ours to change."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeVar

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.worker import StartActivityInput, StartLocalActivityInput, WorkflowOutboundInterceptor

Input = TypeVar("Input", StartActivityInput, StartLocalActivityInput)

_NAME = "saga-result"


class Briefing(NamedTuple):
    earlier: int | None = None  # Attempts to add to Temporal's count. None unless the workflow does the retrying.
    details: Sequence[object] = ()  # Of the last heartbeat of those attempts.
    span: Mapping[str, str] | None = None


_NOTHING = Briefing()
_briefing = ContextVar("briefing", default=_NOTHING)


@contextmanager
def sending(briefing: Briefing) -> Iterator[None]:
    """With the activity that is started in this block. Only an interceptor can set its headers."""
    token = _briefing.set(briefing)
    try:
        yield
    finally:
        _briefing.reset(token)


class Briefer(WorkflowOutboundInterceptor):
    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_activity(_briefed(input))

    def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        return super().start_local_activity(_briefed(input))


def _briefed(input: Input) -> Input:
    if (briefing := _briefing.get()) != _NOTHING:
        values = {f"{_NAME}-{index}": each for index, each in enumerate(briefing.details)}
        values[_NAME] = {"earlier": briefing.earlier, "span": briefing.span}
        encode = workflow.payload_converter().to_payload
        input.headers = {**input.headers, **{name: encode(value) for name, value in values.items()}}
    return input


def briefing_in(headers: Mapping[str, Payload]) -> Briefing:
    if _NAME not in headers:
        return _NOTHING
    decode = activity.payload_converter().from_payload
    names = takewhile(headers.__contains__, (f"{_NAME}-{index}" for index in count()))
    try:
        data = decode(headers[_NAME])
        return Briefing(data["earlier"], [decode(headers[name]) for name in names], data["span"])
    except (KeyError, RuntimeError):  # A codec has encoded them, and this worker is set not to decode headers.
        return _NOTHING
