"""How much a workflow has under way at once. Past Temporal's limits it would be stuck, or terminated.

The sizes decide when commands are issued, so a recorded history that reached them replays only while they stand.
"""

import asyncio
import json
from typing import Any

PAYLOAD = 2_000_000  # Bytes. The server takes 2 MiB, which leaves a little for a codec.
_BYTES = 3_000_000  # All that one workflow task sends must fit in 4 MiB.


def size_of(data: object) -> int:
    return len(json.dumps(data, separators=(",", ":")))


def checked_size(data: object, what: str) -> int:
    if (size := size_of(data)) > PAYLOAD:
        raise TypeError(f"{what} would take {size:,} bytes, and Temporal allows {PAYLOAD:,}: pass a reference instead")
    return size


class Window:
    def __init__(self, most: int) -> None:
        self.most = most
        self.held = 0  # The bytes of local activities' answers, which wait for the workflow task to end.
        self._bytes = 0
        self._handles: dict[asyncio.Future[Any], int] = {}

    def __len__(self) -> int:
        return len(self._handles)

    def fits(self, size: int) -> bool:
        used = self._bytes + self.held
        return len(self._handles) < self.most and (not used or used + size <= _BYTES)

    def oldest(self) -> asyncio.Future[Any] | None:
        return next(iter(self._handles), None)

    def add(self, handle: asyncio.Future[Any], size: int) -> None:
        self._handles[handle] = size
        self._bytes += size

    def remove(self, handle: asyncio.Future[Any]) -> None:
        self._bytes -= self._handles.pop(handle)
