"""OpenTelemetry spans and metrics for runs, steps and undos. It needs the extra `otel`."""

from collections import Counter
from copy import copy
from hashlib import blake2b
from typing import Any, NamedTuple, cast

from opentelemetry import context, metrics, trace

from saga_result import Event, Observer, RunEnd, RunStart, State
from saga_result._model.text import printable, type_name

__all__ = ["Metrics", "Tracing"]

_STARTS = (State.RUNNING, State.UNDOING)
_FAULTS = (State.IN_DOUBT, State.UNDO_FAILED)
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400)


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


class Metrics(Observer):
    """An observer that counts runs by their ending, steps in doubt and failed undos, and times runs and steps.

    - `saga.runs` and `saga.run.duration`, by `saga.name`, `saga.outcome`, `saga.stuck` and `error.type`
    - `saga.steps.in_doubt` and `saga.undos.failed`, by `saga.name`, `saga.step` and `error.type`
    - `saga.step.duration`, with its retries, by `saga.name`, `saga.step`, `saga.state` and `error.type`

    Steps and undos are counted as they fail, so a parked saga shows before its run ends. No attribute holds a value, a
    key or a label. Nothing is recorded while the engine says that it is replaying. One `Metrics` serves any number of
    runs, at once too.

    Args:
        meter_provider: Where the measurements go. By default it is the global provider.

    Examples:
        >>> from saga_result import run, succeed
        >>> run(succeed(1), observers=[Metrics()])
        <Success: 1>
    """

    def __init__(self, meter_provider: metrics.MeterProvider | None = None) -> None:
        meter = metrics.get_meter("saga_result", meter_provider=meter_provider)

        def timer(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS)

        self._instruments = _Instruments(
            meter.create_counter("saga.runs", "{run}", "Runs that have ended."),
            meter.create_counter("saga.steps.in_doubt", "{step}", "Steps that may or may not have taken effect."),
            meter.create_counter("saga.undos.failed", "{undo}", "Undos, or steps of undos, that raised or refused."),
            timer("saga.run.duration", "The time of a run, with its unwind."),
            timer("saga.step.duration", "The time of a step or of an undo's step, with its retries."),
        )

    def attach(self, start: RunStart) -> Observer:
        return _RunMetrics(self._instruments, start)


class _Instruments(NamedTuple):
    runs: metrics.Counter
    in_doubt: metrics.Counter
    failed_undos: metrics.Counter
    run_time: metrics.Histogram
    step_time: metrics.Histogram


class _RunMetrics(Observer):
    hears_replays = True  # A step may begin in a replay and end after it.

    def __init__(self, instruments: _Instruments, start: RunStart) -> None:
        self._instruments = instruments
        self._run = start
        self._began: dict[str, float] = {}  # The steps under way, by key.
        self._faults: Counter[str] = Counter()  # Those that have been counted, by name.

    def on_event(self, event: Event) -> None:
        if event.state is State.RETRYING or not (event.attempt or event.state is State.UNDO_FAILED):
            return  # What has no attempt is a branch or a node, or an undo that failed outside its steps.
        if event.state in _STARTS:
            self._began.setdefault(event.key, event.time)
            return
        began = self._began.pop(event.key, None)
        if event.state in _FAULTS:
            self._faults[event.step] += 1
        if self._run.replaying():
            return
        attributes = {**self._attributes(event.error), "saga.step": event.step}
        if began is not None:
            took = max(0.0, event.time - began)
            self._instruments.step_time.record(took, {**attributes, "saga.state": event.state.value})
        if event.state is State.IN_DOUBT:
            self._instruments.in_doubt.add(1, attributes)
        elif event.state is State.UNDO_FAILED:
            self._instruments.failed_undos.add(1, attributes)

    def on_end(self, end: RunEnd) -> None:
        if end.outcome == "suspended" or self._run.replaying():
            return
        attributes = self._attributes(end.error)
        # A step whose undo is missing is in doubt too, though it succeeded, and no event says so.
        for name, count in (Counter(end.in_doubt) - self._faults).items():
            self._instruments.in_doubt.add(count, {**attributes, "saga.step": name})
        attributes |= {"saga.outcome": end.outcome, "saga.stuck": bool(end.pending or end.in_doubt)}
        self._instruments.runs.add(1, attributes)
        self._instruments.run_time.record(max(0.0, end.time - self._run.time), attributes)

    def _attributes(self, error: object) -> dict[str, str | bool]:
        return {"saga.name": self._run.name, **({} if error is None else {"error.type": type(error).__name__})}
