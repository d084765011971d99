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


def test_mypy_with_the_plugin_of_returns(tmp_path):
    config = tmp_path / "mypy.ini"
    config.write_text((HERE / "mypy.ini").read_text() + "plugins = returns.contrib.mypy.returns_plugin\n")
    output = output_of("mypy", "--config-file", config, "--cache-dir", tmp_path, HERE / "with_plugin.py")
    assert "no issues found in 1 source file" in output
