"""What a runner takes from this machine: the clock, randomness and the log.

Modules that are slow to import, and that a plain run does not need, are imported where they are used.
"""

import math
import os
import time

from saga_result._core.calls import Call
from saga_result._core.runner import WARNING, Runner
from saga_result._model.step import Reply
from saga_result._model.text import printable


class Host(Runner):
    _id: str | None = None

    def run_id(self) -> str:
        if self._id is None:
            fresh = os.urandom(16).hex()
            self._id = vars(self).setdefault("_id", fresh)  # Two threads of one step may ask at once.
        return self._id

    now = staticmethod(time.time)

    def log(self, level: int, message: str) -> None:
        import logging

        logging.getLogger("saga_result").log(level, "%s", message)


def backoff(call: Call, failures: int) -> float:
    """The wait after so many failed attempts. Jitter takes up to a fifth off, so that clients drift apart."""
    retry = call.retry
    if retry is None or not retry.initial or not retry.maximum:
        return 0.0
    # In logarithms, because the power itself overflows after a thousand attempts.
    growth = min(math.log(retry.factor) * (failures - 1), math.log(retry.maximum / retry.initial))
    return retry.initial * math.exp(growth) * (1 - os.urandom(1)[0] / 256 / 5)


def start_timed(call: Call) -> Reply:
    """Start a step. A `def` step cannot be interrupted, so one that overruns keeps its result."""
    if call.timeout is None:
        return call.start()
    began = time.monotonic()
    reply = call.start()
    took = time.monotonic() - began
    if took > call.timeout:
        overrun = f"took {took:.3g} s, over its timeout of {call.timeout:g} s; a def step cannot be interrupted"
        call.fiber.run.log(WARNING, f"the step {printable(call.step.name)} {overrun}")
    return reply
