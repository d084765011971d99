import sys

# Docstrings are collected by importing each module, and Resonate's SDK cannot be installed on Python 3.11.
collect_ignore = ["saga_result/resonate"] if sys.version_info < (3, 12) else []
collect_ignore += ["saga_result/django/models.py"]  # A model cannot be imported before Django is set up.
