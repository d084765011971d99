"""A DBOS process: `python -m tests.engines.dbos_worker FOLDER [PAYEE [DIE_AT]]`. With no payee it only recovers."""

import sys
from pathlib import Path

from dbos import DBOS, SetWorkflowID

from saga_result import dbos
from tests.engines.payout import Payouts


def main(folder, payee=None, die_at=None):
    bank = Payouts(Path(folder, "bank.db"))
    bank.die_at = die_at
    url = f"sqlite:///{folder}/dbos.sqlite"
    DBOS(config={"name": "payouts", "system_database_url": url, "application_version": "1", "log_level": "ERROR"})

    @DBOS.workflow(name="pay")
    def pay(payee):
        return dbos.run(bank.pay(payee))

    DBOS.launch()
    if payee is not None:
        with SetWorkflowID("payout"):
            pay(payee)
    print(DBOS.retrieve_workflow("payout").get_result(polling_interval_sec=0.05))
    DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
