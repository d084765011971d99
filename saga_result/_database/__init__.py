"""Steps that take effect exactly once, on any library that can run SQL in a transaction.

A step's key is written in the same transaction as its effect, so one stands if and only if the other does. The key is
written first. Its row is then the lock on which every other delivery of that key waits, and so does the step's fence.

    table.py      The key table, and the statements on it.
    delivery.py   One delivery of a step, from claiming its key to the commit.
    steps.py      Making a step of a function, given a way to open a transaction.
"""
