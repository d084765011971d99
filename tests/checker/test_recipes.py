"""Every saga that docs/recipes.md runs passes the checker."""

import re
from pathlib import Path

import pytest

import saga_result
from saga_result.testing import Scenario, check_saga

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
KEPT_FOR_GOOD = {"alarms", "on_the_way", "reasons"}


@pytest.mark.filterwarnings("ignore:every trial ended")
def test_every_recipe_passes_the_checker(monkeypatch):
    page, runs, run = {"__name__": "recipes"}, [], saga_result.run

    def noting_run(saga, **options):
        runs.append((saga, {**options, "observers": ()}))
        return run(saga, **options)

    monkeypatch.setattr(saga_result, "run", noting_run)
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text())), page)
    world = {name: each for name, each in page.items() if type(each) in (list, dict, set) and name[0] != "_"}

    def snapshot():
        return {**world, "bookings": [key for key, state in world["bookings"].items() if state != "cancelled"]}

    assert len(runs) >= 10
    for saga, options in runs:

        def setup(saga=saga, options=options):
            for each in world.values():
                each.clear()
            return Scenario(saga, snapshot=snapshot, ignore=KEPT_FOR_GOOD, **options)

        assert check_saga(setup).trials > 1
