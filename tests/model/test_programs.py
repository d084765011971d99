"""Generated programs against the reference model.

`SAGA_EXAMPLES=5000 pytest tests/model --timeout=0` runs that many fresh programs in each test.
"""

import os
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from saga_result import RollbackError, run, unwind
from tests.model import programs as p
from tests.model.actual import Actual
from tests.model.reference import Model

EXAMPLES = os.environ.get("SAGA_EXAMPLES")

thorough = settings(
    max_examples=int(EXAMPLES or 100),
    derandomize=EXAMPLES is None,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
both_runners = pytest.mark.parametrize("is_async", [False, True], ids=["run", "run_async"])


def assert_same_effects(actual, expected):
    assert {effect: given for effect, given, _ in actual.effects} == {key: each[0] for key, each in expected.items()}
    assert len(actual.effects) == len(expected)
    for effect, _, began in actual.effects:
        assert [earlier for earlier in expected[effect][1] if actual.ends[earlier] > began] == [], effect


def run_pending(actual):
    actual.program = replace(actual.program, cancel_at=None)
    with suppress(RollbackError):
        run(unwind(actual.journal.pending))


def check(program, is_async, observed):
    actual = Actual(program, is_async=is_async, observed=observed)
    model = Model(program, is_async=is_async, started=actual.started)
    assert actual.outcome == model.outcome
    assert_same_effects(actual, model.effects)
    if actual.rollback:
        assert len(actual.rollback.pending) == len(model.pending)
    if observed:
        assert sorted(actual.journal.in_doubt) == sorted(model.in_doubt)
        assert len(actual.journal.pending) == len(model.pending)
        if all(isinstance(undo.saga, p.Step) for undo in model.pending):
            actual.effects.clear()
            run_pending(actual)
            first_attempts = [(name, given) for (name, attempt), given, _ in actual.effects if attempt == 1]
            assert first_attempts == [(undo.saga.name, undo.given) for undo in model.pending]
    assert all(len(keys) == 1 for keys in actual.keys.values())
    assert len(set().union(*actual.keys.values())) == len(actual.keys)


@both_runners
@thorough
@given(program=p.programs(), observed=st.booleans())
def test_programs_match_the_model(program, is_async, observed):
    check(program, is_async, observed)


@both_runners
@thorough
@given(program=p.programs(concurrent=True), observed=st.booleans())
def test_concurrent_programs_match_the_model(program, is_async, observed):
    check(program, is_async, observed)


@both_runners
@thorough
@given(program=p.programs(), observed=st.booleans(), data=st.data())
def test_cancelled_programs_match_the_model(program, is_async, observed, data):
    check(cancelled(program, data), is_async, observed)


@both_runners
@thorough
@given(program=p.programs(concurrent=True), data=st.data())
def test_cancelling_concurrent_programs_loses_no_undo(program, is_async, data):
    """Where a cancellation finds each branch is a matter of timing, so this checks only that the books balance."""
    program = cancelled(program, data)
    actual = Actual(program, is_async=is_async)
    ran = {name for (name, _), _, _ in actual.effects}
    assert {effect for effect, _, _ in actual.effects if effect[0] in actual.keys} == set(actual.ends)
    if program.cancel_at in ran:
        assert actual.outcome[0] in ("cancelled", "rollback")
    if actual.outcome[0] != "ok":
        done = set(actual.succeeded)
        run_pending(actual)
        for action, undo in undoable_steps(program.root):
            runs = sum(effect == (undo.name, 1) for effect, _, _ in actual.effects)
            assert bool(runs) == (action.name in done)
            assert runs == 1 or undo.name not in done


def cancelled(program, data):
    """The program, cancelled at one of the steps or undos that it reaches."""
    reached = Model(program, is_async=False, started=None).effects
    names = [name for name, attempt in reached if attempt == 1 and not name.startswith("pure")]
    return replace(program, cancel_at=data.draw(st.sampled_from(names or [None])))


def undoable_steps(node):
    """Each single step with a single step as its undo, outside any `commit` or undo."""
    match node:
        case p.Compensated(p.Step() as action, p.Step() as undo):
            yield action, undo
        case p.Compensated(action) | p.Precompensated(action):
            yield from undoable_steps(action)
        case tuple():
            for each in node:
                yield from undoable_steps(each)
        case p.Apply() | p.Bind() | p.Lash() | p.Catch() | p.Group() | p.Body() | p.Try():
            yield from undoable_steps(tuple(vars(node).values()))
