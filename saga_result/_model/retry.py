"""A retry policy, as plain data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict, Unpack, overload

from saga_result._model import checks
from saga_result._model.callables import is_async

Kinds = type[Exception] | tuple[type[Exception], ...]


class Limits(TypedDict, total=False):
    attempts: int | None
    within: float | timedelta | None
    initial: float | timedelta
    factor: float
    maximum: float | timedelta


@dataclass(frozen=True, init=False)
class Retry:
    """When to try a step again after it raises. Give `on`, `when` or both.

    A domain failure is an answer, so it is never retried. Times are seconds or a `timedelta`.

    Args:
        on: The exception classes to retry.
        when: A test that the exception must also pass. It runs where the step ran.
        attempts: The most tries in all, the first among them. None is no limit.
        within: How long after the first attempt another may still start.
        initial: The first wait.
        factor: What each wait is multiplied by to give the next.
        maximum: The longest wait.

    Raises:
        TypeError: Neither `on` nor `when` is given, or one is of the wrong kind.
        ValueError: A count or a time is out of range, or `factor` is less than 1.

    Examples:
        >>> Retry(on=ConnectionError, attempts=5, initial=timedelta(milliseconds=200)).initial
        0.2
        >>> Retry(on=OSError, when=lambda error: error.errno == 11, attempts=None, within=timedelta(hours=1)).within
        3600.0
    """

    on: tuple[type[Exception], ...]
    when: Callable[[Any], bool] | None
    attempts: int | None
    within: float | None
    initial: float
    factor: float
    maximum: float

    @overload
    def __init__(self, *, on: Kinds, when: Callable[[Any], bool] | None = None, **limits: Unpack[Limits]) -> None: ...
    @overload
    def __init__(self, *, when: Callable[[Any], bool], **limits: Unpack[Limits]) -> None: ...
    def __init__(
        self,
        *,
        on: Kinds | None = None,
        when: Callable[[Any], bool] | None = None,
        attempts: int | None = 3,
        within: float | timedelta | None = None,
        initial: float | timedelta = 1.0,
        factor: float = 2.0,
        maximum: float | timedelta = 60.0,
    ) -> None:
        if on is None and when is None:
            raise TypeError("Retry needs to know what to retry: give it `on`, as in on=ConnectionError, or `when`")
        if on == ():
            raise ValueError("Retry's on must name at least one exception class")
        if when is not None and (not callable(when) or isinstance(when, type) or is_async(when)):
            raise TypeError(f"Retry's when must be a plain function from an exception to a bool, got {when!r}")
        if not (math.isfinite(factor) and factor >= 1):
            raise ValueError(f"Retry's factor must be 1 or more, got {factor!r}")
        vars(self).update(
            on=checks.exception_classes("Retry's on", on or Exception),
            when=when,
            attempts=None if attempts is None else checks.count("Retry's attempts", attempts),
            within=checks.time_limit("Retry's within", within),
            initial=checks.seconds("Retry's initial", initial, zero=True),
            factor=float(factor),
            maximum=checks.seconds("Retry's maximum", maximum, zero=True),
        )


def backoff(retry: Retry, failures: int) -> float:
    """The wait after so many failed attempts, before any jitter."""
    if not retry.initial or not retry.maximum:
        return 0.0
    # In logarithms, because the power itself overflows after a thousand attempts.
    growth = min(math.log(retry.factor) * (failures - 1), math.log(retry.maximum / retry.initial))
    return retry.initial * math.exp(growth)


def checked_retry(retry: Retry | None) -> Retry | None:
    if retry is not None and not isinstance(retry, Retry):
        raise TypeError(f"retry must be a Retry, such as Retry(on=ConnectionError), got {retry!r}")
    return retry
