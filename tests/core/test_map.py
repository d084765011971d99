"""CONTRIBUTING.md has a line for every module."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_map_has_every_module_and_no_other():
    [drawn] = re.findall(r"(?ms)^```text\n(.*?)^```", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"))
    mapped, package = [], ""
    for indent, name in re.findall(r"(?m)^( *)(\S+) +\S", drawn):
        package = name if name.endswith("/") else package if indent else ""
        mapped.append(f"{name}__init__.py" if name.endswith("/") else package + name)
    modules = [path.relative_to(ROOT / "saga_result").as_posix() for path in (ROOT / "saga_result").rglob("*.py")]
    assert sorted(mapped) == sorted(modules)
