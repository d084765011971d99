import asyncio
from dataclasses import dataclass, field

import pytest
from returns import pipeline
from returns.context import RequiresContext, RequiresContextFutureResult, RequiresContextIOResult, RequiresContextResult
from returns.future import FutureResult
from returns.io import IOResult
from returns.result import Failure, Result, Success

from saga_result import fail, plain_step, run, run_async, step, succeed, with_compensation
from saga_result.pointfree import alt, bind, bind_result, compensate, flow, lash, map_, pipe, with_context
from saga_result.testing import Fault, Scenario, check_saga


@pytest.mark.parametrize("through", [flow, pipeline.flow])
@pytest.mark.parametrize(
    ("stage", "after_success", "after_failure"),
    [
        (bind(lambda n: succeed(n + 1)), Success(2), Failure("no")),
        (bind_result(Failure), Failure(1), Failure("no")),
        (map_(str), Success("1"), Failure("no")),
        (alt(str.upper), Success(1), Failure("NO")),
        (lash(succeed), Success(1), Success("no")),
        (compensate(succeed), Success(1), Failure("no")),
    ],
)
def test_each_stage_acts_on_its_own_track(through, stage, after_success, after_failure):
    assert run(through(succeed(1), stage)) == after_success
    assert run(through(fail("no"), stage)) == after_failure


@pytest.mark.parametrize("compose", [pipe, pipeline.pipe])
def test_a_pipe_unwinds_newest_first_each_time_it_is_used(compose):
    undone = []
    undo = plain_step(undone.append)
    piped = compose(succeed, compensate(undo), map_(lambda n: n + 1), compensate(undo), bind(fail))
    assert [run(piped(1)), run(piped(10))] == [Failure(2), Failure(11)]
    assert undone == [2, 1, 11, 10]


def test_a_pipe_takes_all_the_arguments_of_its_start():
    assert run(pipe(plain_step(int), map_(str))("ff", base=16)) == Success("255")


@pytest.mark.parametrize("make", [bind, bind_result, map_, alt, lash, compensate])
def test_a_stage_names_what_it_was_wrongly_given(make):
    with pytest.raises(TypeError, match=f"^{make.__name__} needs a function, got the saga 'succeed': pass a step"):
        make(succeed(1))
    with pytest.raises(TypeError, match="applies to a saga, got a value of type Success: put @step"):
        make(succeed)(Success(1))


def test_flow_and_pipe_name_what_they_were_wrongly_given():
    with pytest.raises(TypeError, match="flow starts with a saga, got the function 'succeed': call it"):
        flow(succeed, map_(str))
    with pytest.raises(TypeError, match="pipe needs a function, got the saga 'succeed'"):
        pipe(succeed(1), map_(str))


@dataclass(frozen=True)
class Taken: ...


@dataclass
class Seats:
    held: set[str] = field(default_factory=set)

    def hold(self, seat: str) -> Result[str, Taken]:
        if seat == "1A":
            return Failure(Taken())
        self.held.add(seat)
        return Success(seat)


def plain(seat: str) -> RequiresContext[Result[str, Taken], Seats]:
    return RequiresContext(lambda seats: seats.hold(seat))


def result(seat: str) -> RequiresContextResult[str, Taken, Seats]:
    return RequiresContextResult(lambda seats: seats.hold(seat))


def io(seat: str) -> RequiresContextIOResult[str, Taken, Seats]:
    return RequiresContextIOResult(lambda seats: IOResult.from_result(seats.hold(seat)))


def future(seat: str) -> RequiresContextFutureResult[str, Taken, Seats]:
    return RequiresContextFutureResult(lambda seats: FutureResult.from_result(seats.hold(seat)))


@pytest.mark.parametrize("reader", [plain, result, io, future])
class TestWithContext:
    @pytest.mark.parametrize("runner", [run, lambda saga: asyncio.run(run_async(saga))])
    def test_the_step_gets_its_context_when_it_runs(self, reader, runner):
        seats = Seats()
        hold = step(with_context(reader, seats))
        held = hold(seat="4A")
        assert not seats.held
        assert [runner(held), runner(hold("1A"))] == [Success("4A"), Failure(Taken())]
        assert seats.held == {"4A"}

    def test_the_checker_reads_its_name_its_value_and_its_error(self, reader):
        def setup():
            seats = Seats()
            hold = step(with_context(reader, seats))
            both = with_compensation(hold("4A"), plain_step(seats.held.discard)).bind(lambda _: hold("4B"))
            return Scenario(both, snapshot=lambda: seats.held)

        report = check_saga(setup, durable=True)
        assert (report.steps, report.undos) == ((reader.__name__,), ("set.discard",))
        assert report.faults[Fault.REFUSAL] and not report.notes


def test_with_context_names_a_function_that_needs_none():
    with pytest.raises(TypeError, match="'hold' returned a value of type Success"):
        run(step(with_context(Seats().hold, None))("4A"))
