"""`Metrics`: counts and times of runs, steps and undos."""

from collections import Counter
from typing import NamedTuple

from opentelemetry import metrics

from saga_result import Event, Observer, RunEnd, RunStart, State
from saga_result._model.events import FAULTS, STARTS

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400)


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
        if event.state in STARTS:
            self._began.setdefault(event.key, event.time)
            return
        began = self._began.pop(event.key, None)
        if event.state in FAULTS:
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
