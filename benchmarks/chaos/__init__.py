"""Payouts on each engine while workers are killed, the bank fails, code is deployed and operators decide: `make chaos`.

    bank.py         the ledger, which fails when told to, and audits each posting as it lands
    payout.py       the saga, in three releases
    on_*.py         an engine's worker, and its own ways to stop and restart a workflow
    on_call.py      operators who decide at random, but never give a word that is false
    storm.py        one run, and its verdict

The seed fixes the payouts and each actor's dice. It cannot fix how the processes interleave, so a payout that ends
wrong is reported with all that happened to it.
"""
