collect_ignore = ["cases", "with_plugin.py"]  # They are for the checkers to read, and are never run.
