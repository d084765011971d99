"""Generated programs against the reference model.

`SAGA_EXAMPLES=5000 pytest tests/model --timeout=0` runs that many fresh programs in each test.
"""

import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.model import programs as p
from tests.model.actual import Actual
from tests.model.reference import Model

EXAMPLES = os.environ.get("SAGA_EXAMPLES")

thorough = settings(
    max_examples=int(EXAMPLES or 200),
    derandomize=EXAMPLES is None,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
both_runners = pytest.mark.parametrize("is_async", [False, True], ids=["run", "run_async"])
spellings = st.integers(1, 1000)

# Python 3.14 warns of a `return` in a `finally`, which a body may still have.
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def assert_same_run(actual, model):
    assert actual.outcome == model.outcome
    expected = {effect: given for effect, (given, _) in model.effects.items()}
    assert {effect: given for effect, given, _ in actual.effects} == expected
    assert len(actual.effects) == len(expected)
    for effect, _, began in actual.effects:
        assert [earlier for earlier in model.effects[effect][1] if actual.ends[earlier] > began] == [], effect
    if actual.rollback:
        assert len(actual.rollback.pending) == len(model.pending)
    if actual.observed:
        assert sorted(actual.journal.in_doubt) == sorted(model.in_doubt)
        assert len(actual.journal.pending) == len(model.pending)


def assert_same_keys(actual, model):
    def sharing_a_key(keys):
        settled = {effect: key for effect, key in keys.items() if effect[0] not in model.racing}
        return {frozenset(effect for effect in settled if settled[effect] == key) for key in settled.values()}

    assert sharing_a_key(actual.keys) == sharing_a_key(model.keys)
    assert len({(name, key) for (name, _, _), key in actual.keys.items()}) == len(set(actual.keys.values()))


def check(program, is_async, observed=True, spelling=0):
    actual = Actual(program, is_async=is_async, observed=observed, spelling=spelling)
    model = Model(program, is_async=is_async)
    try:
        actual.run()
        model.run(actual.started)
        assert_same_run(actual, model)
        for options in program.later:
            if actual.pending:
                actual.run_pending(options)
                model.run_pending(options, actual.started)
                assert_same_run(actual, model)
        assert_same_keys(actual, model)
    except AssertionError as error:
        error.add_note("\n\n".join(actual.sources))
        raise


@both_runners
@thorough
@given(program=p.programs(), observed=st.booleans(), spelling=spellings)
def test_programs_match_the_model_however_they_are_spelled(program, is_async, observed, spelling):
    for each in (0, spelling, spelling + 1):
        check(program, is_async, observed, each)


@both_runners
@thorough
@given(program=p.programs(concurrent=True), observed=st.booleans(), spelling=spellings)
def test_concurrent_programs_match_the_model(program, is_async, observed, spelling):
    check(program, is_async, observed, spelling)


@both_runners
@thorough
@given(program=p.programs(), observed=st.booleans(), spelling=spellings, data=st.data())
def test_cancelled_programs_match_the_model(program, is_async, observed, spelling, data):
    program = data.draw(st.sampled_from(cancelled(program)))
    for each in (0, spelling):
        check(program, is_async, observed, each)


@both_runners
@thorough
@given(program=p.programs(concurrent=True), spelling=spellings, data=st.data())
def test_cancelling_concurrent_programs_loses_no_undo(program, is_async, spelling, data):
    check_books(data.draw(st.sampled_from(cancelled(program))), is_async, spelling)


@both_runners
@thorough
@given(program=p.programs(), observed=st.booleans(), spelling=spellings, data=st.data())
def test_programs_that_pass_their_deadline_match_the_model(program, is_async, observed, spelling, data):
    steps = [each.cancel.at for each in cancelled(program) if each.cancel]
    check(replace(program, deadline_at=data.draw(st.sampled_from(steps or [None]))), is_async, observed, spelling)


def check_books(program, is_async, spelling=0):
    """Where a cancellation finds each branch is a matter of timing, so this checks only that the books balance."""
    actual = Actual(program, is_async=is_async, spelling=spelling)
    actual.run()
    assert set(actual.keys) == set(actual.ends)
    if program.cancel and actual.turns[program.cancel.at]:
        assert actual.outcome[0] in ("cancelled", "rollback")
    if actual.outcome[0] == "ok":
        return
    done, interrupted = set(actual.succeeded), set(actual.interrupted)
    actual.run_pending(p.Options(on_undo_failure="continue"))
    for action, undo in undoable_steps(program.root):
        assert bool(actual.turns[undo.name]) == (action.name in done)
        assert undo.name not in done or not any(effect[0] == undo.name for effect, _, _ in actual.effects)
        assert undo.name not in interrupted
        assert action.name not in interrupted or not program.options.compensate_on_cancel


def cancelled(program):
    """The program, cancelled in each way at each of the steps and undos that it reaches."""
    model = Model(program, is_async=False)
    model.run()
    cancels = [p.Cancel(name, sent) for name, _, attempt in model.keys if attempt == 1 for sent in (True, True, False)]
    return [replace(program, cancel=cancel) for cancel in cancels] or [program]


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
