"""Hearing of sagas that are built and never run."""

import ast
import dis
import gc
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os.path import basename
from typing import Any

from saga_result._model.saga import DroppedSagaWarning
from saga_result.testing._records import Drop


@contextmanager
def hearing_drops(tell: Callable[[Drop], object]) -> Iterator[None]:
    """What the garbage collector finds is kept quiet and not told: it was dropped at some other time."""
    show = warnings.showwarning
    collecting = heard = False

    def on_collection(phase: str, _: object) -> None:
        nonlocal collecting
        collecting = phase == "start"

    def hear(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        nonlocal heard
        quoted = re.search(r"""(['"]).*\1""", str(message))
        if category is not DroppedSagaWarning or quoted is None:
            return show(message, category, filename, lineno, *rest)
        heard = True
        if not collecting:
            tell(Drop(ast.literal_eval(quoted[0]), f"{basename(filename)}:{lineno}" if _discards(filename) else None))
        return None

    with warnings.catch_warnings():
        warnings.simplefilter("always", DroppedSagaWarning)
        warnings.showwarning = hear  # type: ignore[assignment]
        gc.callbacks.append(on_collection)
        try:
            yield
        finally:
            # What the trials left would warn in some later test. A full collection is slow, so it needs a reason.
            gc.collect(2 if heard else 1)
            gc.callbacks.remove(on_collection)


def _discards(filename: str) -> bool:
    """Whether the code that let go of the saga is throwing away the result of a call."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename != filename:
        frame = frame.f_back
    if frame is None or not frame.f_code.co_flags & inspect.CO_GENERATOR:
        return False
    before = [each.opname for each in dis.get_instructions(frame.f_code) if each.offset <= frame.f_lasti][-2:]
    return before[-1:] == ["POP_TOP"] and before[0].startswith("CALL")
