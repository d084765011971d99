"""`python -m saga_result`, and the command `saga-result`."""

import sys


def main() -> None:
    try:
        from saga_result._command.verbs import command
    except ModuleNotFoundError as missing:
        sys.exit(f"saga-result needs {missing.name}: install saga_result with the extra `temporal` or `dbos`")
    command(prog_name="saga-result")


if __name__ == "__main__":
    main()
