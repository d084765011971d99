"""`drain`: waiting at shutdown for the runs on an event loop."""

from datetime import timedelta

from saga_result._core import standing
from saga_result._core.host import ERROR
from saga_result._model import checks

_POLL = 0.01  # Seconds. Looking now and then costs a run nothing, where waking a waiter would cost each one.


async def drain(seconds: float | timedelta) -> int:
    """Wait, at shutdown, for the runs on this event loop to end.

    Await it last in a server's shutdown hook, before closing the clients that undos need. It cancels nothing, and waits
    for runs that begin meanwhile too. For each run that does not end it logs an error that says what stands, also if
    the wait is itself cancelled.

    Args:
        seconds: The longest to wait. With 0 it only logs.

    Returns:
        The number of runs that have not ended.

    Examples:
        >>> import asyncio
        >>> asyncio.run(drain(10))
        0
    """
    import asyncio  # Importing it takes longer than all the rest.

    from saga_result._local.threaded import runs_on

    limit, loop = checks.seconds("drain's seconds", seconds, zero=True), asyncio.get_running_loop()
    until = loop.time() + limit
    try:
        await asyncio.sleep(min(limit, _POLL))  # A task that has just been made has not begun its run.
        while runs_on(loop) and (left := until - loop.time()) > 0:
            await asyncio.sleep(min(left, _POLL))
    finally:
        for lane in (lanes := runs_on(loop)):
            standing.log(lane, ERROR, "has not ended at shutdown", even_if_nothing=True)
    return len(lanes)
