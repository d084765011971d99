"""The Python blocks of each page, joined in order, are a program that runs and passes strict mypy."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.build_api import reference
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


def test_the_api_reference_is_current():
    assert (ROOT / "docs" / "api.md").read_text() == reference(), "run `make api`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w/.]*\.md)?#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path if path else page).read_text())
        assert anchor in ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
