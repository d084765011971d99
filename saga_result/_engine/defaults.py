"""What a step gets on an engine when neither it nor the run says otherwise."""

from saga_result._core.calls import Call
from saga_result._model.retry import Retry

STEP_RETRY = Retry(on=Exception, attempts=5)  # About 15 seconds of waiting.
UNDO_RETRY = Retry(on=Exception, attempts=20)  # About 14 minutes: nobody is left to undo an undo.
TIMEOUT = 60.0


def apply_defaults(call: Call) -> tuple[Retry, float]:
    call.retry = call.retry or (UNDO_RETRY if call.fiber.undoing else STEP_RETRY)
    call.timeout = call.timeout or TIMEOUT
    return call.retry, call.timeout
