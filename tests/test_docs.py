"""The Python blocks of each page, joined in order, are a program that runs and passes strict mypy."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import HAS_RESONATE

ROOT = Path(__file__).parents[1]
ENV = {**os.environ, "PYTHONPATH": str(ROOT), "MYPYPATH": str(ROOT)}
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {
    f"page_{page.stem.lower()}.py": "\n\n".join(blocks)
    for page in PAGES
    if (blocks := re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))
    and (HAS_RESONATE or page.stem != "resonate")
}


def python(folder, *arguments):
    for name, program in PROGRAMS.items():
        (folder / name).write_text(program)
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=ENV, capture_output=True, text=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_pages_code_runs(tmp_path, name):
    ran = python(tmp_path, name)
    assert ran.returncode == 0, ran.stderr
    assert "was built and never run" not in ran.stderr


def test_the_pages_code_is_well_typed(tmp_path):
    checked = python(tmp_path, "-m", "mypy", "--strict", *PROGRAMS)
    assert checked.returncode == 0, checked.stdout


def public_names():
    """They are read from the source, since not every engine can be imported on every Python."""
    for path in ROOT.glob("saga_result/**/*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in module and (listed := re.search(r"(?ms)^__all__ = (\[.*?\])", path.read_text())):
            yield from ((module, name) for name in ast.literal_eval(listed[1]))


def test_every_public_name_is_in_the_reference():
    entries = re.findall(r"(?m)^::: (\S+)", "".join(page.read_text() for page in ROOT.glob("docs/api/*.md")))
    names = list(public_names())
    assert ("saga_result", "run") in names
    assert [(module, name) for module, name in names if not {module, f"{module}.{name}"} & set(entries)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w/.]*\.md)?#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path if path else page).read_text())
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
