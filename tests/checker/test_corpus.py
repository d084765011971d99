"""Each planted bug is found and blamed on its culprit, and each mended twin passes."""

import pytest

from saga_result.testing import SagaCheckError, check_saga

from .corpus import BUGS, classic, company, durable, halfway, late, repeats, stuck

KINDS = [classic, repeats, late, company, durable, halfway, stuck]


def named(world):
    return f"{world.__module__.rpartition('.')[2]}.{world.__name__}"


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: named(bug.world))
def test_the_bug_is_found_and_pinned_and_its_replay_finds_it_again(bug):
    with pytest.raises(SagaCheckError) as caught:
        check_saga(bug.world.setup, **bug.world.checks)
    first = caught.value.findings[0]
    assert first.step == bug.culprit, str(caught.value)
    assert bug.words in first.problem, str(caught.value)

    with pytest.raises(SagaCheckError) as again:
        check_saga(bug.world.setup, replay=first.replay)
    assert again.value.findings[0].step == first.step
    assert bug.words in again.value.findings[0].problem


@pytest.mark.parametrize("twin", dict.fromkeys(bug.world.__base__ for bug in BUGS), ids=named)
def test_the_mended_twin_passes(twin):
    report = check_saga(twin.setup, **twin.checks)
    assert report.trials > 3
    assert not any("sample" in note for note in report.notes)


def test_every_kind_has_bugs():
    assert {bug.world.__module__ for bug in BUGS} == {kind.__name__ for kind in KINDS}
