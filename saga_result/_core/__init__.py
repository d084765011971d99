"""Every decision about a run: order, the stack, the unwind, and which failure wins.

Nothing here touches a clock, randomness, a thread, an event loop or I/O. Those belong to a `Runner`.
"""
