"""Stopping a saga while Temporal's history still has room for its rollback."""

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from saga_result._engine import Call, is_failing

EVENTS = 51_200  # The server's defaults. Past either, it terminates the workflow and nothing is undone.
BYTES = 50 * 2**20

_EVENTS_A_STEP = 6  # Three for the activity, and three for the workflow task that takes its result.
_STEPS_AN_UNDO = 2  # An undo is opaque until it runs. This is the average that room is kept for.
_CLEAN_UP = 10  # Steps for the bodies' `finally` blocks, once the saga has been stopped.
_SPARE_EVENTS, _SPARE_BYTES = 30, 8 * 2**20


class HistoryLimitError(ApplicationError):
    """A step was not started, because the workflow's history would have had no room left for the rollback.

    Nothing is undone unless you pass `compensate_on=(temporal.HistoryLimitError,)`.
    """


class Budget:
    def __init__(self, events: int) -> None:
        self._events = events
        self._length = 0
        self._unrecorded = 0  # Steps started in this workflow task, which the history's length does not count yet.
        self._clean_up = _CLEAN_UP

    def admit(self, call: Call, in_flight: int) -> None:
        """Count one more forward step, or raise."""
        name, undos, info = call.step.name, call.lane.run.pending_undos, workflow.info()
        length = info.get_current_history_length()
        if length != self._length:
            self._length, self._unrecorded = length, 0
        self._unrecorded += 1
        steps = (in_flight + 1) * (1 + _STEPS_AN_UNDO) + undos * _STEPS_AN_UNDO + _CLEAN_UP
        events = length + self._unrecorded + steps * _EVENTS_A_STEP + _SPARE_EVENTS
        # An undo is given what its step returned, so the rollback stores about as much as the steps did.
        size = info.get_current_history_size() * (2 if undos else 1) + _SPARE_BYTES
        if events <= self._events and size <= BYTES:
            return
        if self._clean_up and is_failing(call.lane):
            self._clean_up -= 1
            return
        limit = f"{self._events} events" if events > self._events else f"{BYTES // 2**20} MiB"
        raise HistoryLimitError(
            f"the step {name!r} was not started: the history limit of {limit} would leave no room for {undos} undos. "
            "Split the work over child workflows, or commit parts of it",
            type="HistoryLimitError",
            non_retryable=True,
        )
