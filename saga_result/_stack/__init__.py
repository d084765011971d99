"""The immutable stack of undos, and the public view of one."""

from saga_result._stack.pending import by_name_only

__all__ = ["by_name_only"]  # Stored pickles name `saga_result._stack.by_name_only`.
