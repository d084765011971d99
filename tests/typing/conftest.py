collect_ignore = ["cases"]  # They are for the checkers to read, and are never run.
