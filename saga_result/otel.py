"""OpenTelemetry spans for runs, steps and undos. It needs the extra `otel`."""

from typing import Any

from opentelemetry import context, trace

from saga_result import Event, Observer, RunEnd, RunStart, State
from saga_result._model.text import printable, type_name

__all__ = ["Tracing"]

_STARTS = (State.RUNNING, State.UNDOING)
_FAULTS = (State.IN_DOUBT, State.UNDO_FAILED)


class Tracing(Observer):
    """An observer that gives a span for the run, and one under it for each step and undo.

    A span opened inside a step is that step's child. Spans hold names, keys and error types, and never arguments,
    values or messages. A refusal is an answer, so it does not mark a span as an error. One `Tracing` serves any
    number of runs, at once too. Without `tracer_provider`, the global one is used.

    >>> from saga_result import run, succeed
    >>> run(succeed(1), observers=[Tracing()])
    <Success: 1>
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("saga_result", tracer_provider=tracer_provider)

    def attach(self, start: RunStart) -> Observer:
        return _RunSpans(self._tracer, start)


class _RunSpans(Observer):
    """A step's events come in the context that it is called from, so its span is current while it runs."""

    hears_replays = True  # A span may begin in a replay and end after it.

    def __init__(self, tracer: trace.Tracer, start: RunStart) -> None:
        self._tracer = tracer
        self._run = start
        self._open: dict[str, tuple[trace.Span, Any]] = {}
        self._root: tuple[trace.Span, Any] | None = None

    def on_start(self, start: RunStart) -> None:
        attributes = {"saga.run_id": start.run_id, **({} if start.label is None else {"saga.label": start.label})}
        self._root = self._enter(f"saga {start.name}", attributes, start.time)

    def on_event(self, event: Event) -> None:
        if event.state in _STARTS and event.key not in self._open:
            attributes = {"saga.step": event.step, "saga.key": event.key, "saga.run_id": self._run.run_id}
            if event.action_key is not None:
                attributes["saga.action_key"] = event.action_key
            name = f"undo {event.step}" if event.lane.undo else event.step
            self._open[event.key] = self._enter(name, attributes, event.time)
        elif event.state is State.RETRYING:
            details = {"saga.attempt": event.attempt, "error.type": type_name(event.error)}
            self._open[event.key][0].add_event("retry", details, _nanoseconds(event.time))  # type: ignore[arg-type]
        elif event.state not in _STARTS and event.key in self._open:
            attributes_: dict[str, Any] = {"saga.state": event.state.value, "saga.attempt": event.attempt}
            self._leave(self._open.pop(event.key), attributes_, event.error, event.state in _FAULTS, event.time)

    def on_end(self, end: RunEnd) -> None:
        if self._root is None:
            return
        if end.outcome == "suspended":  # The pass that finishes the run will export its span.
            context.detach(self._root[1])
            return
        attributes = {"saga.outcome": end.outcome, "saga.pending": len(end.pending), "saga.in_doubt": end.in_doubt}
        self._leave(self._root, attributes, end.error, end.raised, end.time)

    def _enter(self, name: str, attributes: dict[str, str], time: float) -> tuple[trace.Span, Any]:
        span = self._tracer.start_span(printable(name), attributes=attributes, start_time=_nanoseconds(time))
        return span, context.attach(trace.set_span_in_context(span))

    def _leave(
        self, entered: tuple[trace.Span, Any], attributes: dict[str, Any], error: object, failed: bool, time: float
    ) -> None:
        span, token = entered
        context.detach(token)
        if self._run.replaying():  # A span is exported when it ends, and this one was.
            return
        span.set_attributes(attributes if error is None else {**attributes, "error.type": type_name(error)})
        if failed:
            span.set_status(trace.StatusCode.ERROR, type_name(error))
        span.end(_nanoseconds(time))


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
