"""Checks of what users write, made when they write it and not in mid-saga."""

import math
from datetime import timedelta


def seconds(what: str, time: float | timedelta, *, zero: bool) -> float:
    """Give a time in seconds. `zero` says whether 0 makes sense."""
    value = time.total_seconds() if isinstance(time, timedelta) else time
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{what} must be seconds or a timedelta, got {time!r}")
    if not math.isfinite(value) or value < 0 or (value == 0 and not zero):
        raise ValueError(f"{what} must be a finite time {'of 0 or more' if zero else 'above 0'}, got {time!r}")
    return float(value)


def time_limit(what: str, time: float | timedelta | None) -> float | None:
    return None if time is None else seconds(what, time, zero=False)


def count(what: str, number: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or number < 1:
        raise ValueError(f"{what} must be a whole number of 1 or more, got {number!r}")
    return number


def name(what: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a string, got {type(text).__name__}")
    if not text:
        raise ValueError(f"{what} must not be empty")
    return text


def exception_classes(what: str, kinds: object) -> tuple[type[Exception], ...]:
    classes = kinds if isinstance(kinds, tuple) else (kinds,)
    for kind in classes:
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            hint = "; for a cancellation, run with compensate_on_cancel=True" if isinstance(kind, type) else ""
            raise TypeError(f"{what} must be an Exception class or a tuple of them, got {kind!r}{hint}")
    return classes
