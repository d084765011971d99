"""Values, errors and replies as the tagged plain data that engines store."""

from saga_result._wire.codec import restore

__all__ = ["restore"]  # Stored pickles name `saga_result._wire.restore`.
