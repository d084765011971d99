"""A bank outage strands two payouts. The `saga-result` command finds them, finishes one and rolls the other back.

python examples/recover_payout.py
"""

import logging
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from dbos import DBOS, SetWorkflowID
from returns.result import Result

from saga_result import Retry, RolledBack, dbos, step_info

from transfer_money import Bank, Entry, Transfer, TransferError


class FlakyBank(Bank):
    is_down = False

    def post(self, account: str, cents: int) -> bool:
        if self.is_down and step_info().name == "Bank.deposit":
            if account == "ann":  # Her deposit lands, and only the reply is lost. The saga cannot tell the two apart.
                super().post(account, cents)
            raise ConnectionError("the payees' bank is down")
        return super().post(account, cents)


def main(folder: Path) -> None:
    bank = FlakyBank(folder / "bank.db")
    bank.open({"shop": 10_000, "ann": 0, "bob": 0})
    url = f"sqlite:///{folder / 'dbos.sqlite'}"
    DBOS(config={"name": "bank", "system_database_url": url, "application_version": "1", "log_level": "CRITICAL"})

    @DBOS.workflow()
    def payout(order: Transfer) -> Result[Entry, TransferError]:
        return dbos.run(bank.transfer(order), retry=Retry(on=ConnectionError, attempts=2, initial=0.1))

    def command(*words: str) -> None:
        print(f"\n$ saga-result {' '.join(words)}", flush=True)
        subprocess.run([sys.executable, "-m", "saga_result", "--dbos", url, *words], check=True)

    def decide(verb: str, id: str) -> None:
        command(verb, id)
        with suppress(RolledBack):  # The command only stores the decision. This process is the worker that acts on it.
            DBOS.retrieve_workflow(id).get_result()
        print(f"balances: {bank.balances()}")

    DBOS.launch()
    print(f"balances: {bank.balances()}\n\n# The payees' bank goes down. Two payouts fail after the shop is debited.")
    bank.is_down = True
    for payee, cents in (("ann", 2_500), ("bob", 1_000)):
        with SetWorkflowID(f"payout-{payee}"), suppress(ConnectionError):
            payout(Transfer("shop", payee, cents))
    bank.is_down = False
    print(f"balances: {bank.balances()}")
    logging.disable()  # The alerts have been seen.

    command("list")
    command("show", "payout-ann")
    print("\n# The bank is back. A retry has the same key, so Ann is paid once, though her deposit had landed.")
    decide("retry", "payout-ann")
    print("\n# The bank never saw the key of Bob's deposit, and he no longer wants it. So the shop is refunded.")
    decide("rollback", "payout-bob")
    command("list")


if __name__ == "__main__":
    logging.basicConfig(stream=sys.stdout, level=logging.ERROR, format="%(levelname)s %(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            main(Path(scratch))
        finally:
            DBOS.destroy()
