from collections.abc import Callable

from dbos import DBOS
from returns.result import Result

from saga_result import dbos

from engines import Show
from transfer_money import Bank, Entry, Transfer, TransferError


def launch(bank: Bank) -> Callable[[Transfer], Result[Entry, TransferError]]:
    """Start DBOS, which resumes any transfer that a crash cut short, and give the workflow."""
    DBOS(
        config={
            "name": "bank",
            "system_database_url": f"sqlite:///{bank.path.with_name('checkpoints.db')}",
            # Only a process of the same version resumes a workflow. Change it when the saga's steps change.
            "application_version": "transfer-1",
            "log_level": "WARNING",
        }
    )

    @DBOS.workflow(name="transfer")
    def transfer(order: Transfer) -> Result[Entry, TransferError]:
        return dbos.run(bank.transfer(order))

    DBOS.launch()
    return transfer


def run_all(bank: Bank, orders: list[Transfer], show: Show) -> None:
    transfer = launch(bank)
    try:
        for order in orders:
            show(order, transfer(order))
    finally:
        DBOS.destroy()
