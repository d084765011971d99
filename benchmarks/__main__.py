"""Print the table of benchmarks."""

import logging

from benchmarks.database import rows as database_rows
from benchmarks.durable.rows import rows as durable_rows
from benchmarks.harness import main
from benchmarks.rows import rows

# Some peers log each step or each failure, and the terminal's speed is not theirs to answer for.
logging.disable()
main([*rows(), *database_rows(), *durable_rows()])
