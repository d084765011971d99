"""The line that a long check shows in a terminal."""

import sys
from time import monotonic

_QUIET = 1.0  # Seconds. A check that ends sooner shows nothing.
_EVERY = 0.2


class Progress:
    def __init__(self) -> None:
        self._stream = sys.stderr
        self._is_terminal = self._stream is not None and self._stream.isatty()
        self._due = monotonic() + _QUIET
        self._width = 0

    def show(self, trials: int, waiting: int) -> None:
        if self._is_terminal and (now := monotonic()) >= self._due:
            self._due = now + _EVERY
            self._write(f"check_saga: {trials:,} trials run, at least {waiting:,} to go")

    def close(self) -> None:
        if self._width:
            self._write("")

    def _write(self, line: str) -> None:
        self._stream.write(f"\r{line:{self._width}}\r")
        self._stream.flush()
        self._width = len(line)
