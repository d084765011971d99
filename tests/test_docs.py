"""The Python blocks of each page, joined in order, are a program that runs and passes strict mypy.

A text block right after a Python block is what that prints. In it, `...` stands for any text.
"""

import ast
import doctest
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
TEXTS = {f"page_{page.stem.lower()}.py": page.read_text() for page in PAGES if HAS_RESONATE or page.stem != "resonate"}
PROGRAMS = {
    name: "\n\n".join(blocks)
    for name, text in TEXTS.items()
    if (blocks := re.findall(r"(?ms)^```python\n(.*?)^```", text))
}
README = "page_readme.py"


def python(folder, *arguments, programs=PROGRAMS):
    for name, program in programs.items():
        (folder / name).write_text(program)
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=ENV, capture_output=True, text=True)


def assert_shows(printed, shown):
    """Times may differ, and so may the breaks between lines."""
    timeless = re.sub(r"\d+\.\d ms|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "...", shown.strip())
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(f"...{timeless}...", printed, flags), f"{shown}\nis not in\n{printed}"


def in_readme(heading):
    return re.search(rf"(?ms)^## {heading}.*?^```(?:text|console)\n(.*?)^```", TEXTS[README])[1]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_pages_code_runs_and_prints_what_is_shown(tmp_path, name):
    ran = python(tmp_path, name)
    assert ran.returncode == 0, ran.stderr
    assert "was built and never run" not in ran.stderr
    for shown in re.findall(r"(?ms)^```\n\n```text\n(.*?)^```", TEXTS[name]):
        assert_shows(ran.stdout, shown)


def test_the_readmes_report_is_the_checkers(tmp_path):
    careless = PROGRAMS[README].replace("payments.pop(payment, None)", "del payments[payment]")
    assert_shows(python(tmp_path, README, programs={README: careless}).stderr, in_readme("A checker finds"))


def test_the_readmes_commands_are_the_demos(tmp_path):
    printed = python(tmp_path, ROOT / "examples" / "recover_payout.py", programs={}).stdout
    assert_shows(printed, re.sub(r" +#.*", "", in_readme("A stuck saga")).replace("\n$", "...$"))


def test_the_pages_code_is_well_typed_and_the_readmes_type_error_is_mypys(tmp_path):
    programs = {**PROGRAMS, "undeclared.py": PROGRAMS[README].replace("Declined | NoCourier", "Declined")}
    checked = python(tmp_path, "-m", "mypy", "--strict", "--no-error-summary", *programs, programs=programs)
    assert re.fullmatch(r"undeclared\.py:.*\n", checked.stdout), checked.stdout
    assert_shows(checked.stdout, in_readme("Errors are typed"))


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
