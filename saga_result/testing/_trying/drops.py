"""Hearing of sagas that are built and never run."""

import ast
import gc
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from saga_result._model.dropped import DroppedSagaWarning


@contextmanager
def hearing_drops(tell: Callable[[str], object]) -> Iterator[None]:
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
            tell(ast.literal_eval(quoted[0]))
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
