"""Programs that the generator seldom writes, each in many spellings and cancelled at each of its steps."""

import pytest

from tests.model import programs as p
from tests.model.test_programs import both_runners, cancelled, check

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def step(name, *script, heals=False):
    return p.Step(name, script or ("ok",), is_async=False, delay=0, heals=heals)


def undoable(name):
    return p.Compensated(step(name), step(f"undo {name}"))


def body(*statements):
    return p.Body(statements)


def attempt(*block, kind=(), handler=(), cleanup=()):
    return p.Try(block, kind, handler, False, cleanup)


def refuse(source):
    return p.Bind(source, p.Pure("end", "refuse"))


WRAPPED = attempt(step("b", p.Flaky), kind=p.Flaky, handler=(p.Raise("wrapped", p.Bug),))
REFUSING = attempt(WRAPPED, kind=Exception, handler=(step("c", "refuse"),))

CORNERS = {
    "a refusal under a wrapped doubt": body(undoable("a"), REFUSING),
    "the same in another handler": body(undoable("a"), attempt(p.Raise("x", p.Bug), kind=p.Bug, handler=(REFUSING,))),
    "a cancellation in the handler of a doubt": body(
        undoable("a"), attempt(step("b", p.Bug), kind=p.Bug, handler=(step("c"),), cleanup=(step("d", "refuse"),))
    ),
    "a body after a step": p.Bind(step("a"), body(attempt(step("b"), cleanup=(step("c"),)))),
    "pure code that raises": body(attempt(p.Apply("map", "map", step("a"), p.Bug), cleanup=(step("b"),))),
    "a lash in an action": p.Compensated(p.Lash(refuse(body(step("a"), undoable("b"))), step("c")), step("undo")),
    "an action in an action": p.Compensated(body(step("a"), undoable("b"), step("c")), step("undo")),
    "a commit in an action": p.Compensated(body(p.Commit(undoable("a")), undoable("b")), step("undo")),
    "a commit in a commit": p.Commit(body(undoable("a"), p.Commit(step("b")))),
    "a precompensation in a commit": p.Commit(body(undoable("a"), p.Precompensated(step("b"), step("undo"), True))),
    "an action in an undo": refuse(
        p.Compensated(step("a"), p.Compensated(body(attempt(step("x"), cleanup=(step("y"),))), step("z")))
    ),
    "an undo with two paths": refuse(
        p.Compensated(step("a"), body(attempt(step("x", p.Bug, heals=True), step("y"), cleanup=(step("z"),))))
    ),
    "an undo with a fallback": refuse(
        p.Compensated(step("a"), p.Lash(step("x", "refuse"), step("y", p.Bug, heals=True)))
    ),
    "an undo that refuses in other words": refuse(
        p.Compensated(step("a"), p.Lash(step("x", "refuse", heals=True), p.Pure("other", "refuse")))
    ),
    "an undo that asks for the cause": refuse(p.Compensated(step("a"), p.Pure("cause", "cause"))),
}


@both_runners
@pytest.mark.parametrize("compensate_on_cancel", [False, True])
@pytest.mark.parametrize("name", CORNERS)
def test_corners_match_the_model(name, compensate_on_cancel, is_async):
    program = p.Program(CORNERS[name], p.Options(compensate_on_cancel=compensate_on_cancel), later=(p.Options(),))
    for spelling in range(20):
        check(program, is_async, spelling=spelling)
    for spelling, each in enumerate(cancelled(program)):
        check(each, is_async, spelling=spelling)
