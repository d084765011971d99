"""What a runner takes from this machine: the clock, randomness and the log.

Modules that are slow to import, and that a plain run does not need, are imported where they are used.
"""

import os
import time
from collections.abc import Mapping

from saga_result._core.attempt import Attempt
from saga_result._core.runner import Runner
from saga_result._model.step import Reply
from saga_result._model.text import printable


class Machine(Runner):
    _id: str | None = None

    def run_id(self) -> str:
        if self._id is None:
            fresh = os.urandom(16).hex()
            self._id = vars(self).setdefault("_id", fresh)  # The threads of two branches may ask at once.
        return self._id

    now = staticmethod(time.time)
    clock = staticmethod(time.monotonic)

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        log(level, message, fields)


def log(level: int, message: str, fields: Mapping[str, object] | None = None) -> None:
    import logging

    logging.getLogger("saga_result").log(level, "%s", message, extra=fields)


def jittered(seconds: float) -> float:
    """Take up to a fifth off a wait, so that clients drift apart."""
    return seconds * (1 - os.urandom(1)[0] / 256 / 5)


def start_timed(attempt: Attempt) -> Reply:
    """Start a step. A `def` step cannot be interrupted, so one that overruns keeps its result."""
    if attempt.timeout is None:
        return attempt.start()
    began = time.monotonic()
    reply = attempt.start()
    took = time.monotonic() - began
    if took > attempt.timeout:
        overrun = f"took {took:.3g} s, over its timeout of {attempt.timeout:g} s; a def step cannot be interrupted"
        attempt.warn(f"the step {printable(attempt.step.name)} {overrun}")
    return reply
