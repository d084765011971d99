"""`Tracing`: a span for each run, step and undo."""

from copy import copy
from hashlib import blake2b
from typing import Any, cast

from opentelemetry import context, trace

from saga_result import Event, Observer, RunEnd, RunStart, State
from saga_result._model.events import FAULTS, STARTS
from saga_result._model.text import printable, type_name


class Tracing(Observer):
    """An observer that gives a span for the run, and one under it for each step and undo.

    A span opened inside a step is that step's child. Spans hold names, keys and error types, and never arguments,
    values or messages. A refusal is an answer, so it does not mark a span as an error. One `Tracing` serves any
    number of runs, at once too.

    Args:
        tracer_provider: Where the spans go. By default it is the global provider.

    Examples:
        >>> from saga_result import run, succeed
        >>> run(succeed(1), observers=[Tracing()])
        <Success: 1>
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("saga_result", tracer_provider=tracer_provider)

    def attach(self, start: RunStart) -> Observer:
        if isinstance(self._tracer, trace.ProxyTracer):  # The global provider may have been set since.
            self._tracer = trace.get_tracer("saga_result")
        return _RunSpans(self._tracer, start)


class _Ids:
    """An id generator that gives a span the same id in a replay. Its children may have been exported before that."""

    seed = ""

    def generate_span_id(self) -> int:
        return self._bytes(8)

    def generate_trace_id(self) -> int:
        return self._bytes(16)

    def is_trace_id_random(self) -> bool:
        return True

    def _bytes(self, size: int) -> int:
        return int.from_bytes(blake2b(self.seed.encode(), digest_size=size).digest())

    def used_by(self, tracer: Any) -> trace.Tracer:
        """A copy of the tracer, if it has the SDK's random ids. Those that somebody has chosen are left alone."""
        if type(getattr(tracer, "id_generator", None)).__name__ == "RandomIdGenerator":
            tracer = copy(tracer)
            tracer.id_generator = self
        return cast(trace.Tracer, tracer)


class _RunSpans(Observer):
    """A step's events come in the context that it is called from, so its span is current while it runs."""

    hears_replays = True  # A span may begin in a replay and end after it.

    def __init__(self, tracer: trace.Tracer, start: RunStart) -> None:
        self._ids = _Ids()
        self._tracer = self._ids.used_by(tracer)
        self._run = start
        self._open: dict[str, tuple[trace.Span, Any]] = {}
        self._root: tuple[trace.Span, Any] | None = None

    def on_start(self, start: RunStart) -> None:
        attributes = {"saga.run_id": start.run_id, **({} if start.label is None else {"saga.label": start.label})}
        self._root = self._enter(f"saga {start.name}", attributes, start.time)

    def on_event(self, event: Event) -> None:
        if event.state in STARTS and event.key not in self._open:
            attributes = {"saga.step": event.step, "saga.key": event.key, "saga.run_id": self._run.run_id}
            if event.action_key is not None:
                attributes["saga.action_key"] = event.action_key
            name = f"undo {event.step}" if event.lane.undo else event.step
            self._open[event.key] = self._enter(name, attributes, event.time)
        elif event.state is State.RETRYING:
            details = {"saga.attempt": event.attempt, "error.type": type_name(event.error)}
            self._open[event.key][0].add_event("retry", details, _nanoseconds(event.time))  # type: ignore[arg-type]
        elif event.state not in STARTS and event.key in self._open:
            attributes_: dict[str, Any] = {"saga.state": event.state.value, "saga.attempt": event.attempt}
            self._leave(self._open.pop(event.key), attributes_, event.error, event.state in FAULTS, event.time)

    def on_end(self, end: RunEnd) -> None:
        if self._root is None:
            return
        if end.outcome == "suspended":  # The pass that finishes the run will export its span.
            context.detach(self._root[1])
            return
        attributes = {"saga.outcome": end.outcome, "saga.pending": len(end.pending), "saga.in_doubt": end.in_doubt}
        self._leave(self._root, attributes, end.error, end.raised, end.time)

    def _enter(self, name: str, attributes: dict[str, str], time: float) -> tuple[trace.Span, Any]:
        key = attributes.get("saga.key")
        self._ids.seed = f"{self._run.run_id} {key} {time}"
        span = self._tracer.start_span(printable(name), attributes=attributes, start_time=_nanoseconds(time))
        # By the key, a runner that sends the step elsewhere knows that the current span is the step's own.
        return span, context.attach(trace.set_span_in_context(span, context.set_value("saga.key", key)))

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
