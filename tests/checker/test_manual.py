"""The sagas that the manual shows as the right way pass the checker.

A page's world is its lists, dicts and sets. The tutorial and the pages on scopes and databases call the checker
themselves. A run that raises is there to show a failure, and is left out.
"""

import re
from pathlib import Path

import pytest

import saga_result
from saga_result.testing import Scenario, check_saga

ROOT = Path(__file__).parents[2]
PAGES = ["README", *(f"docs/{name}" for name in ("choosing", "failures", "migrating", "recipes", "returns", "undos"))]
KEPT_FOR_GOOD = {"alarms", "on_the_way", "reasons"}


def world_of(page):
    return {name: each for name, each in page.items() if type(each) in (list, dict, set) and name[0] != "_"}


def snapshot(page):
    bookings = [key for key, state in page.get("bookings", {}).items() if state != "cancelled"]
    return {**world_of(page), "bookings": bookings}


@pytest.mark.filterwarnings("ignore:every trial ended")
@pytest.mark.parametrize("name", PAGES)
def test_every_saga_of_a_page_passes_the_checker(monkeypatch, tmp_path, name):
    monkeypatch.chdir(tmp_path)
    page, runs, run = {"__name__": __name__}, [], saga_result.run

    def noting_run(saga, **options):
        result = run(saga, **options)
        if repr(saga) != "<Saga unwind>":
            runs.append((saga, {**options, "observers": ()}))
        return result

    monkeypatch.setattr(saga_result, "run", noting_run)
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / f"{name}.md").read_text())), page)

    assert runs
    for saga, options in runs:

        def setup(saga=saga, options=options):
            for each in world_of(page).values():
                each.clear()
            return Scenario(saga, snapshot=lambda: snapshot(page), ignore=KEPT_FOR_GOOD, **options)

        assert check_saga(setup).trials > 1
