"""Reporting: put a check into words.

report                 The public results: `Report`, `Finding` and `SagaCheckError`.
tally                  What the trials add up to.
wording, timeline      The text of a failure.
progress               The line that a long check shows in a terminal.
"""
