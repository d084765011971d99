"""A saga on each engine, beside a try/except workflow written by hand for that engine."""
