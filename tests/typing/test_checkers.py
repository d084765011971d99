"""The programs in `cases`, as `mypy --strict` with no plugin and pyright see them."""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
CASES = len(list(HERE.glob("cases/*.py")))


def output_of(*command):
    done = subprocess.run([sys.executable, "-m", *command], cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_mypy(tmp_path):
    output = output_of("mypy", "--config-file", HERE / "mypy.ini", "--cache-dir", tmp_path, HERE / "cases")
    assert f"no issues found in {CASES} source files" in output


def test_pyright():
    # With --outputjson, the launcher does not look online for a newer version.
    summary = json.loads(output_of("pyright", "-p", HERE, "--pythonpath", sys.executable, "--outputjson"))["summary"]
    assert (summary["filesAnalyzed"], summary["errorCount"], summary["warningCount"]) == (CASES, 0, 0)
