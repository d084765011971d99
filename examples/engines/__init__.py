"""The glue that runs `Bank.transfer` on each runner. Each module has a `run_all(bank, orders, show)`."""

from collections.abc import Callable

from returns.result import Result

from transfer_money import Entry, Transfer, TransferError

Show = Callable[[Transfer, Result[Entry, TransferError]], None]
