"""`step_info()`: what a running step may know of itself."""

from contextvars import ContextVar
from typing import Any, NamedTuple


class StepInfo(NamedTuple):
    """`key` is the step's idempotency key: at most 128 ASCII characters, and the same on every attempt and replay.

    `attempt` counts from 1. In an undo, `action_key` is the key of the one step being undone; it is None elsewhere,
    and when the action took effect in more steps than one.
    """

    run_id: str
    name: str
    attempt: int
    key: str
    action_key: str | None


# A StepInfo, or a step's place (fiber, number, step), so that keys are made only for steps that ask.
current: ContextVar[Any] = ContextVar("saga_result.step", default=None)


def step_info() -> StepInfo:
    """Inside a step, give its `run_id`, `name`, `attempt`, `key` and `action_key`.

    >>> from saga_result import plain_step, run
    >>> run(plain_step(lambda: step_info().attempt)())
    <Success: 1>
    """
    found = current.get()
    if found is None:
        raise RuntimeError("step_info() works only inside a running step: call it in a @step, not in a @saga body")
    info: StepInfo = found if type(found) is StepInfo else found[0].info(found)
    return info
