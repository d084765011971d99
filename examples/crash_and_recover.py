"""Kill a DBOS worker in mid-rollback, start another, and watch the refund finish.

python examples/crash_and_recover.py
"""

import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from dbos import DBOS, SetWorkflowID

from saga_result import step_info

from engines.on_dbos import launch
from transfer_money import Bank, Transfer


class NoisyBank(Bank):
    hangs = False

    def post(self, account: str, cents: int) -> bool:
        print(f"{step_info().name} {account} {cents:+}", flush=True)
        if self.hangs and step_info().name == "Bank.refund":
            threading.Event().wait(60)
        return super().post(account, cents)


def worker(role: str, ledger: str) -> None:
    bank = NoisyBank(Path(ledger))
    bank.hangs = role == "first"
    transfer = launch(bank)
    if role == "first":
        with SetWorkflowID("transfer-1"):
            transfer(Transfer("checking", "closed", 1_000))
    print(f"the workflow ends in {DBOS.retrieve_workflow('transfer-1').get_result()}")
    DBOS.destroy()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bank = Bank(Path(folder, "bank.db")).open({"checking": 10_000})
        print(f"before:         {bank.balances()}")
        for role in ("first", "second"):
            command = [sys.executable, __file__, role, str(bank.path)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                for line in process.stdout or ():
                    print(f"  {role} worker: {line}", end="")
                    if role == "first" and line.startswith("Bank.refund"):
                        process.kill()
            print(f"{'after kill -9:' if role == 'first' else 'after recovery:':15} {bank.balances()}")


if __name__ == "__main__":
    worker(*sys.argv[1:]) if len(sys.argv) > 1 else main()
