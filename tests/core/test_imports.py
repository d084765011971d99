"""What the package, and its core, may depend on."""

import ast
import subprocess
import sys
from pathlib import Path

import saga_result

PACKAGE = Path(saga_result.__file__).parent

OPTIONAL = {"testing", "otel", "temporal", "dbos", "resonate", "_wire", "_engine"}
OPTIONAL |= {"hypothesis", "opentelemetry", "temporalio", "pydantic", "anyio"}
PURE = {"__future__", "collections", "contextvars", "dataclasses", "dis", "enum", "functools", "hashlib", "heapq"}
PURE |= {"itertools", "returns", "saga_result", "types", "typing"}


def test_importing_and_running_loads_no_optional_part():
    script = "import sys; from saga_result import *; run(parallel(plain_step(int)())); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent).split()
    assert "saga_result._core" in loaded
    assert {name.removeprefix("saga_result.").split(".")[0] for name in loaded} & OPTIONAL == set()


def test_g13_the_core_imports_no_clock_randomness_thread_loop_or_io():
    imported = set()
    for path in (PACKAGE / "_core").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name.split(".")[0] for name in imported} - PURE == set()
    assert not any(name.startswith("saga_result._local") for name in imported)
