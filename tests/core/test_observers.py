"""Events, the journal's timeline and diagram, and the log."""

import asyncio
import re
from contextlib import suppress
from functools import partial

import pytest
from returns.result import Failure, Success

from saga_result import Graph, Journal, Observer, RollbackError, State, fail, parallel, plain_step, run, succeed, unwind
from tests.conformance.recorder import Recorder
from tests.core.world import AGAIN, World, chain, on

HOSTILE = [
    'a"] --> x["b',
    "<img src=x onerror=f()>",
    "x\n%%{init: {}}%%",
    "`**md**` #35; $$x$$",
    "\x1b[2J\u202e",
    "end",
    "set direction LR",
]


def thrower(exception):
    def throw(*_):
        raise exception

    return throw


def eventful(go, world):
    journal = Journal()
    retried = world.undone(world.do("b", ConnectionError(), retry=AGAIN), "b", OSError())
    with pytest.raises(RollbackError):
        go(
            chain(world.undoable("a"), retried, world.refuse()),
            observers=[journal],
            label="o-7",
            on_undo_failure="continue",
        )
    return journal


def test_each_change_of_state_is_an_event(go, world):
    events = eventful(go, world).events
    assert [(event.step, event.state.name, event.attempt) for event in events] == [
        ("a", "RUNNING", 1),
        ("a", "DONE", 1),
        ("b", "RUNNING", 1),
        ("b", "RETRYING", 1),
        ("b", "RUNNING", 2),
        ("b", "DONE", 2),
        ("no", "RUNNING", 1),
        ("no", "REJECTED", 1),
        ("undo b", "UNDOING", 1),
        ("undo b", "UNDO_FAILED", 1),
        ("undo a", "UNDOING", 1),
        ("undo a", "UNDONE", 1),
    ]
    assert {(event.step, event.key) for event in events} == {(info.name, info.key) for info in world.infos}
    assert [type(event.error) for event in events if event.error] == [ConnectionError, str, OSError]


def test_the_timeline_has_a_line_for_each_ending(go, world):
    assert re.sub(r" *[-\d.]+ ms  ", "", str(eventful(go, world))).splitlines() == [
        "succeed [o-7]",
        "-> a       done",
        "-> b       retrying     ConnectionError (attempt 1)",
        "-> b       done         (attempt 2)",
        "-> no      rejected     str",
        "<- undo b  undo failed  OSError",
        "<- undo a  undone",
        "rollback failed: RollbackError",
        "in doubt: undo b",
        "pending: undo b",
    ]


def test_a_journal_refuses_a_second_run(go, world):
    journal = eventful(go, World())
    with pytest.raises(ValueError, match="make a new one"):
        go(world.do("a"), observers=[journal])
    assert (world.log, len(journal.pending)) == ([], 1)


def arrows(diagram):
    names = dict(re.findall(r'(n\d+)\(?\["([^<"]*)', diagram))
    return {f"{names[a]} {line} {names[b]}" for a, line, b in re.findall(r"(n\d+) ([-.>]+) (n\d+)", diagram)}


def test_the_diagram_shows_branches_and_undos(go, world):
    journal = Journal()
    group = parallel(world.undoable("x"), chain(world.do("y"), world.do("z")))
    go(chain(world.do("a"), group, world.refuse()), observers=[journal])
    diagram = journal.to_mermaid()
    forward = {"a --> x", "a --> y", "y --> z", "x --> no", "z --> no"}
    assert arrows(diagram) == {*forward, "no --> undo x", "x -.- undo x"}
    assert set(re.findall(r":::(\w+)", diagram)) == {"done", "rejected", "undone"}
    assert set(re.findall(r"classDef (\w+)", diagram)) == {"done", "rejected", "undone"}


def test_the_diagram_shows_which_undos_ran_at_once(go, world):
    journal = Journal()
    whole = chain(world.undoable("a"), parallel(world.undoable("x"), world.undoable("y")), world.refuse())
    go(whole, observers=[journal], parallel_undo=True)
    assert {"no --> undo a", "no --> undo x", "no --> undo y"} < arrows(journal.to_mermaid())


def test_a_graph_is_drawn_before_it_runs():
    graph = Graph()
    a, b = graph.add("a", succeed(1)), graph.add("b", succeed(2))
    graph.add("c", succeed, a, after=[b])
    assert arrows(graph.to_mermaid()) == {"a --> c", "b -.-> c"}


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_any_name_stays_text(name, logged):
    world, journal, graph = World(), Journal(), Graph()
    whole = graph.build(graph.add(name, chain(world.undoable(name), world.do(name, OSError()))))
    with pytest.raises(OSError):
        run(whole, observers=[journal], label=name)
    assert logged("ERROR")[0].isprintable()
    assert [line.isprintable() for line in str(journal).split("\n")] == [True] * 6
    for diagram, count in ((journal.to_mermaid(), 2), (graph.to_mermaid(), 1)):
        boxes = [line for line in diagram.splitlines() if '"' in line]
        assert len(boxes) == count
        assert "direction " not in diagram
        assert all(re.fullmatch(r' +n\d+\["([^\W_]| |#\d+;|<br/>)+"\](:::\w+)?', box) for box in boxes)


def test_g17_an_observer_that_raises_changes_nothing(go, world, logged):
    journal = Journal()
    whole = chain(world.undoable("a"), parallel(world.refuse()))
    assert go(whole, observers=[thrower(KeyError("secret")), journal]) == Failure("no")
    assert world.log == ["a", "no", "undo a"]
    assert len(logged("WARNING")) == len(journal.events)
    assert logged("WARNING")[0].endswith("an observer raised KeyError, which was ignored")


@pytest.mark.parametrize("kind", [asyncio.CancelledError, GeneratorExit, BaseException])
def test_g17_an_observer_cannot_cancel_a_run(go, world, kind):
    assert go(world.do("a"), observers=[thrower(kind())]) == Success("a")


@pytest.mark.parametrize("state", [State.RUNNING, State.DONE])
def test_g04_ctrl_c_inside_an_observer_loses_no_undo(world, state):
    observer = on("a", state, thrower(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        run(chain(world.undoable("a"), world.do("b")), observers=[observer], compensate_on_cancel=True)
    assert world.log == ["a", "undo a"]


@pytest.mark.parametrize("state", [State.UNDOING, State.UNDONE])
def test_g07_ctrl_c_inside_an_observer_lets_the_unwind_finish(world, state):
    journal, observer = Journal(), on("undo b", state, thrower(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        run(chain(world.undoable("a"), world.undoable("b"), fail("no")), observers=[observer, journal])
    assert (world.log, len(journal.pending)) == (["a", "b", "undo b", "undo a"], 0)


def test_g17_logs_and_journals_hold_no_values(go, world, caplog):
    journal = Journal()
    actions = [
        world.undone(plain_step(str)("secret"), "a", answer) for answer in (Failure("secret"), OSError("secret"))
    ]
    lost = world.do("b", ConnectionError("secret"), Failure("secret"), retry=AGAIN)
    with suppress(RollbackError):
        go(chain(*actions, parallel(lost, fail(["secret"]))), observers=[journal, thrower(KeyError("secret"))])
    assert {record.levelname for record in caplog.records} == {"WARNING", "ERROR"}
    assert "secret" not in caplog.text + str(journal) + journal.to_mermaid() + repr(journal.pending)


def test_an_observer_hears_the_start_each_event_and_the_end(go, world):
    ears, events = Recorder(), []
    go(chain(world.undoable("a"), world.refuse()), observers=[ears, events.append], label="o-7")
    start, *middle, end = ears.heard
    assert (start.run_id, start.name, start.label) == (world.infos[0].run_id, "succeed", "o-7")
    assert not start.replaying()
    assert (middle, len(events)) == (events, 6)
    assert (end.outcome, end.error) == ("rolled back", "no")


@pytest.mark.parametrize(
    ("last", "undo_answers", "expected"),
    [
        (Success(1), [], ("committed", type(None), False, 0, ())),
        (Failure("no"), [], ("rolled back", str, False, 0, ())),
        (Failure("no"), [Failure("closed")], ("rollback failed", RollbackError, True, 1, ())),
        (KeyError(), [], ("rolled back", KeyError, True, 0, ("b",))),
        (OSError(), [], ("stopped", OSError, True, 1, ("b",))),
        (SystemExit(), [], ("stopped", SystemExit, True, 1, ("b",))),
    ],
)
def test_g04_the_end_says_what_stands(go, world, last, undo_answers, expected):
    ears = Recorder()
    with suppress(RollbackError, KeyError, OSError, SystemExit):
        go(chain(world.undoable("a", *undo_answers), world.do("b", last)), observers=[ears], compensate_on=(KeyError,))
    end = ears.heard[-1]
    assert (end.outcome, type(end.error), end.raised, len(end.pending), end.in_doubt) == expected
    go(unwind(end.pending))
    assert ("undo a" in world.log) == (end.outcome != "committed")


def test_attach_can_give_each_run_its_own_observer(go, world):
    runs = {}

    class PerRun(Observer):
        def attach(self, start):
            return runs.setdefault(start.label, Recorder())

    shared = PerRun()
    for name in "ab":
        go(world.do(name), observers=[shared], label=name)
    assert {label: ears.heard[1].step for label, ears in runs.items()} == {"a": "a", "b": "b"}


def test_attach_can_refuse_a_run(go, world):
    class Closed(Observer):
        attach = thrower(PermissionError())

    ears = Recorder()
    with pytest.raises(PermissionError):
        go(world.do("a"), observers=[ears, Closed()])
    assert (world.log, ears.heard) == ([], [])


@pytest.mark.parametrize("hook", ["on_start", "on_event", "on_end"])
def test_g17_a_hook_that_raises_changes_nothing(go, world, logged, hook):
    broken, ears = type("Broken", (Observer,), {hook: thrower(KeyError())})(), Recorder()
    assert go(world.do("a"), observers=[ears, broken, Observer(), ears]) == Success("a")
    assert len(ears.heard) == 8
    assert "an observer raised KeyError" in logged("WARNING")[0]


async def awaiting(*_):
    pass


def yielding(*_):
    yield


class AwaitingObject:
    __call__ = awaiting


@pytest.mark.parametrize(
    "observer",
    [awaiting, partial(awaiting, 1), AwaitingObject(), AwaitingObject().__call__, partial(AwaitingObject()), yielding],
    ids=["function", "partial", "object", "method", "partial of an object", "generator"],
)
def test_g16_an_observer_that_would_never_run_is_refused(go, world, observer):
    with pytest.raises(TypeError, match="plain function"):
        go(world.do("a"), observers=[observer])
    assert world.log == []


@pytest.mark.parametrize("function", [awaiting, yielding])
@pytest.mark.parametrize("hook", ["attach", "on_start", "on_event", "on_end"])
def test_g16_a_hook_that_would_never_run_is_refused(hook, function):
    with pytest.raises(TypeError, match=f"Lazy.{hook} must be a plain function"):
        type("Lazy", (Observer,), {hook: function})


def test_g16_an_observer_that_gives_a_coroutine_is_logged(go, world, logged):
    assert go(world.do("a"), observers=[lambda event: awaiting(event)]) == Success("a")
    assert "cannot be async" in logged("WARNING")[0]
