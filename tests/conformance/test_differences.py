"""The tables of docs/runners.md. Each test says what its runner did, in the words of the cell that it is held to."""

import re
from pathlib import Path

import pytest
from returns.result import Success

from saga_result import Retry, State, parallel, plain_step
from tests.conformance.runners import Temporal
from tests.conformance.world import (
    do,
    do_async,
    gate,
    in_turn,
    make_a_lock,
    meet,
    overrun,
    retried,
    take,
    too_slow,
    watch_for,
    world,
)

ROOT = Path(__file__).parents[2]


def _cells(line):
    return [re.sub(r"\[(.*?)\]\(.*?\)", r"\1", cell).strip() for cell in line.strip("|").split("|")]


def _rows():
    tables = re.findall(r"(?m)^\| \| `run`.*\n(?:\|.*\n)+", (ROOT / "docs" / "runners.md").read_text())
    for heading, _, *rows in (list(map(_cells, table.splitlines())) for table in tables):
        yield from ((row[0], dict(zip(heading, row, strict=True))) for row in rows)


ROWS = dict(_rows())
CHECKS = {}

# What takes processes of its own is tested there too.
ELSEWHERE = {
    "Survives a crash": [
        "engines/test_dbos.py::test_kill_9_before_and_after_each_effect_ends_right",
        "test_chaos.py::test_a_storm_leaves_every_balance_exact_and_nothing_listed",
        "engines/test_resonate_pg.py::test_kill_9_before_and_after_each_effect_ends_right",
    ],
    "A stuck saga can be found and reopened": [
        "recovery/test_decisions.py::test_retry_finishes_it_under_the_same_key",
        "engines/test_resonate.py::test_a_function_that_has_failed_cannot_be_reopened",
        "engines/test_resonate_pg.py::test_the_server_cannot_list_its_promises",
    ],
    "Retries and timeout": [
        "engines/test_dbos.py::test_steps_and_undos_get_the_engines_default_retries",
        "engines/test_temporal.py::test_defaults_and_routes_show_in_history_and_undos_are_marked",
    ],
}


def row(title):
    return lambda check: CHECKS.setdefault(title, check)


def yes_if(condition):
    return "Yes" if condition else "No"


@row("Survives a crash")
def answers_outlive_a_pass(runner):
    passes = []
    runner(do("a").map(passes.append))
    assert world.effects == ["a"]
    return yes_if(len(passes) > 1)


@row("Steps are registered")
def an_unknown_step(runner):
    return "No" if runner(plain_step(lambda: 1, name="unknown")()).result == Success(1) else "With `SagaPlugin`"


@row("What must be storable")
def what_cannot_be_stored(runner):
    refused = [runner(each).error is not None for each in (take(object()), make_a_lock())]
    return {(False, False): "Nothing", (False, True): "Answers", (True, True): "Arguments and answers"}[tuple(refused)]


@row("A timeout is retried")
def a_timeout_that_is_not_listed(runner):
    runner(too_slow().catch(TimeoutError, str), retry=Retry(on=KeyError, attempts=2, initial=0))
    return {1: "If its `Retry` matches", 2: "Always"}[len(world.calls["too_slow"])]


@row("A `def` step overruns its timeout")
def a_def_step_that_overruns(runner):
    on_a_server = isinstance(runner, Temporal) and not runner.local  # It may take seconds to notice.
    ran = runner(overrun(30 if on_a_server else 0.5).catch(TimeoutError, lambda _: "timed out"))
    gate("never").set()
    assert gate("overrun").wait(30)
    return "It keeps its result" if ran.result == Success("late") else "It times out, and may still land"


@row("`compensate_on_cancel`")
def the_option_to_compensate(runner):
    ran = runner(do("a"), compensate_on_cancel=True)
    return "Refused" if isinstance(ran.error, ValueError) and not world.effects else yes_if(ran.result == Success("a"))


@row("A stuck saga can be found and reopened")
def the_option_to_park(runner):
    return yes_if(runner(do("a"), park=True).result == Success("a"))


@row("Keys are made from")
def a_step_that_is_added_before_another(runner):
    runner(do("a"))
    runner(in_turn(do_async("added"), do("a")))
    alone, second = (info.key.removeprefix(info.run_id) for info in world.calls["a"])
    return "Names" if alone == second else "Positions"


@row("Branches advance")
def a_step_that_waits_for_a_later_step_of_another_branch(runner):
    ran = runner(parallel(watch_for("second", 0.5 if runner.in_rounds else 30), in_turn(do("first"), do("second"))))
    return "Freely" if ran.result.unwrap()[0] else "In rounds"


@row("An uncaught exception arrives as")
def an_exception(runner):
    error, raised = runner(do("a", "raise")).error, world.raised[0]
    assert runner.passed_through(error, raised)
    return "Itself" if error is raised else "A copy" if type(error) is type(raised) else "Temporal's failure"


@row("`RETRYING` events")
def a_retry(runner):
    events = runner(retried("a", "raise", "ok")).journal.events
    assert (events[-1].state, events[-1].attempt) == (State.DONE, 2)
    return yes_if(any(event.state is State.RETRYING for event in events))


@row("A replay repeats events")
def a_replay(runner):
    events = []
    runner(do("a"), observers=[events.append])
    return yes_if(len(events) > 2) if runner.durable or len(events) != 2 else "There is no replay"


@row("Retries and timeout")
def a_step_with_no_retry(runner):
    return "As below" if runner(do("a", "raise", "ok"), retry=None).result == Success("a") else "None"


@row("Branches at once")
def a_group_with_no_limit(runner):
    def width(step, branches, argument="a"):
        events = runner(parallel(*[step(argument) for _ in range(branches)])).journal.events
        states = [event.state for event in events if event.step == step.__name__]
        started = states[: states.index(State.DONE)].count(State.RUNNING)
        return "any number" if started == branches else str(started)

    if not runner.durable:
        return f"{width(do, 33)} `def` steps; {width(meet, 501, 501)} of `async def`"
    return width(do_async, 501 if isinstance(runner, Temporal) else 33)


@pytest.mark.parametrize("title", CHECKS, ids=lambda title: CHECKS[title].__name__)
def test_a_runner_does_what_its_cell_says(runner, title):
    assert CHECKS[title](runner) == ROWS[title][runner.column]


def test_every_row_is_a_difference_and_has_a_test():
    assert list(ROWS) == list(CHECKS)
    for cells in ROWS.values():
        assert len({cells[column] for column in ("`run`, `run_async`", "DBOS", "Temporal", "Resonate")}) > 1
    for title, tests in ELSEWHERE.items():
        assert title in ROWS
        for path, name in (test.split("::") for test in tests):
            assert f"def {name}(" in (ROOT / "tests" / path).read_text()
