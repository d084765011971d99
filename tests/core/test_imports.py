"""What the package, and its core, may depend on."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import saga_result

PACKAGE = Path(saga_result.__file__).parent

OPTIONAL = {"testing", "otel", "temporal", "dbos", "resonate", "_wire", "_engine", "_database"}
OPTIONAL |= {"hypothesis", "opentelemetry", "temporalio", "pydantic", "anyio", "sqlalchemy", "django"}
PURE = {"__future__", "collections", "contextvars", "dataclasses", "enum", "functools", "heapq"}
PURE |= {"itertools", "math", "returns", "saga_result", "sys", "types", "typing"}


def test_importing_and_running_loads_no_optional_part():
    script = "import sys; from saga_result import *; run(parallel(plain_step(int)())); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent).split()
    assert "saga_result._core" in loaded
    assert {name.removeprefix("saga_result.").split(".")[0] for name in loaded} & OPTIONAL == set()


def test_branches_of_def_steps_need_no_event_loop():
    script = "import sys; from saga_result import *; run(parallel(plain_step(int)())); print('asyncio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent).split() == ["False"]


def test_no_import_circle_runs_through_a_packages_own_module():
    """import-linter compares a package's children with each other, and not with its `__init__`."""
    graph = grimp.build_graph("saga_result", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    imports["saga_result._stack.pending"].remove("saga_result._wire.undos")  # .importlinter says why.
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_g13_the_core_imports_no_clock_randomness_thread_loop_or_io():
    imported = set()
    for path in (PACKAGE / "_core").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
    assert {name.split(".")[0] for name in imported - {"datetime.timedelta"}} - PURE == set()


def test_no_private_name_of_asyncio_or_returns_is_used():
    private = re.compile(r"\basyncio\.(\w+\.)*_|from asyncio\S* import .*\b_|_inner_value")
    assert [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text(encoding="utf-8"))] == []
