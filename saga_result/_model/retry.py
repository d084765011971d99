"""A retry policy, as plain data."""

import math
from dataclasses import dataclass
from datetime import timedelta

from saga_result._model import checks


@dataclass(frozen=True, init=False)
class Retry:
    """Try a step again when it raises one of `on`, up to `attempts` tries in all.

    The wait starts at `initial`, grows by `factor` and stops growing at `maximum`. Times are seconds or `timedelta`.
    A domain failure is an answer, so it is never retried.

    >>> Retry(on=ConnectionError, attempts=5, initial=timedelta(milliseconds=200)).initial
    0.2
    """

    on: tuple[type[Exception], ...]
    attempts: int
    initial: float
    factor: float
    maximum: float

    def __init__(
        self,
        *,
        on: type[Exception] | tuple[type[Exception], ...],
        attempts: int = 3,
        initial: float | timedelta = 1.0,
        factor: float = 2.0,
        maximum: float | timedelta = 60.0,
    ) -> None:
        if on == ():
            raise ValueError("Retry's on must name at least one exception class")
        if not (math.isfinite(factor) and factor >= 1):
            raise ValueError(f"Retry's factor must be 1 or more, got {factor!r}")
        vars(self).update(
            on=checks.exception_classes("Retry's on", on),
            attempts=checks.count("Retry's attempts", attempts),
            initial=checks.seconds("Retry's initial", initial, zero=True),
            factor=float(factor),
            maximum=checks.seconds("Retry's maximum", maximum, zero=True),
        )


def checked_retry(retry: Retry | None) -> Retry | None:
    if retry is not None and not isinstance(retry, Retry):
        raise TypeError(f"retry must be a Retry, such as Retry(on=ConnectionError), got {retry!r}")
    return retry
