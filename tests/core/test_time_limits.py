"""`timeout`, `deadline`, and the limits of a `Retry`. The clock moves only when a step says so."""

from contextlib import suppress
from datetime import timedelta

import pytest
from returns.result import Failure, Success

from saga_result import (
    DeadlineExceeded,
    Journal,
    Retry,
    RollbackError,
    State,
    fail,
    parallel,
    plain_step,
    rollback_cause,
    saga,
    succeed,
    with_compensation,
    with_precompensation,
)
from tests.core.world import AGAIN, World, chain, hang, on, together, turns


def test_g03_the_runs_timeout_leaves_a_step_in_doubt(go):
    world, journal = World(), Journal()
    with pytest.raises(TimeoutError, match=r"'hang' did not finish within 0\.001 s"):
        go(chain(world.undoable("a"), hang()), timeout=timedelta(milliseconds=1), observers=[journal])
    assert (world.undos(), journal.in_doubt) == ([], ["hang"])


def test_g05_the_runs_timeout_binds_an_undo(go):
    with pytest.raises(RollbackError) as caught:
        go(with_precompensation(succeed(1), hang()).bind(fail), timeout=0.001)
    assert [type(failure.error) for failure in caught.value.failures] == [TimeoutError]


def test_g03_a_steps_own_timeout_replaces_the_runs(go):
    assert go(plain_step(turns, timeout=3600)(), timeout=1e-9) == Success(None)


def test_g08_the_runs_timeout_cannot_interrupt_a_def_step(go, logged):
    assert go(plain_step(sum)(range(1000)), timeout=1e-9) == Success(499_500)
    assert "over its timeout" in logged("WARNING")[0]


@pytest.mark.parametrize("place", [lambda inner: inner, parallel], ids=["step", "group"])
@pytest.mark.parametrize("deadline", [10, timedelta(seconds=10)])
def test_g02_past_the_deadline_nothing_starts_and_the_run_unwinds(go, world, clock, logged, place, deadline):
    whole = chain(clock.spend(9), world.undoable("a"), clock.spend(1), place(world.do("b")))
    with pytest.raises(DeadlineExceeded, match="deadline of 10 s") as caught:
        go(whole, deadline=deadline)
    assert isinstance(caught.value, TimeoutError)
    assert (world.log, logged("ERROR")) == (["a", "undo a"], [])


def test_g01_a_last_step_that_ends_past_the_deadline_is_a_success(go, world, clock):
    assert go(chain(world.undoable("a"), clock.spend(99), succeed("late")), deadline=10) == Success("late")
    assert world.undos() == []


def test_g02_a_deadline_stops_each_branch_at_its_next_step(go, world, clock):
    whole = parallel(*(chain(world.undoable(name), clock.spend(6), world.do("more")) for name in "xyz"), limit=1)
    with pytest.raises(DeadlineExceeded):
        go(whole, deadline=10)
    assert world.log == ["x", "more", "y", "undo y", "undo x"]


def test_g15_nothing_takes_a_deadline_but_clean_up_runs(go, world, clock):
    @saga
    def body():
        try:
            with suppress(Exception):
                yield from world.do("b").catch(TimeoutError, repr).lash(lambda _: world.do("fallback"))
            world.log.append("went on")
        finally:
            yield from world.do("tidy")

    with pytest.raises(DeadlineExceeded):
        go(chain(world.undoable("a"), clock.spend(10), body()), deadline=10)
    assert world.log == ["a", "tidy", "undo a"]


def test_g02_a_precompensation_whose_action_never_started_is_dropped(go, world, clock):
    with pytest.raises(DeadlineExceeded):
        go(chain(clock.spend(10), with_precompensation(world.do("a"), world.do("undo a"))), deadline=10)
    assert world.log == []


@pytest.mark.parametrize(("took", "log", "in_doubt"), [(39, ["b", "undo b", "undo a"], []), (40, [], ["slow"])])
def test_g02_an_action_that_has_begun_to_land_has_30_seconds_more(go, world, clock, took, log, in_doubt):
    journal, action = Journal(), world.undone(chain(clock.spend(took), world.do("b")), "b")
    with pytest.raises(DeadlineExceeded):
        go(chain(world.undoable("a"), action, world.do("c")), deadline=10, observers=[journal])
    assert (world.log[1:], journal.in_doubt, len(journal.pending)) == (log, in_doubt, len(in_doubt))


def test_g15_a_deadline_does_not_replace_an_exception_that_left_doubt(go, world, clock):
    @saga
    def body():
        try:
            yield from world.do("crash", OSError())
        except OSError:
            yield from chain(clock.spend(10), world.do("fallback"))

    with pytest.raises(OSError) as caught:
        go(chain(world.undoable("a"), body()), deadline=10)
    assert (type(caught.value), world.log) == (OSError, ["a", "crash"])


@pytest.mark.parametrize(
    ("other", "winner", "undone"),
    [(lambda: fail("no"), DeadlineExceeded, ["a"]), (lambda: succeed("x").map(int), ValueError, [])],
    ids=["refusal", "exception"],
)
def test_g10_a_deadline_ranks_between_an_exception_and_a_refusal(go, world, clock, other, winner, undone):
    group = together(other(), succeed(10).map(clock.advance).bind(lambda _: world.do("b")))
    with pytest.raises(winner):
        go(chain(world.undoable("a"), group), deadline=10)
    assert world.undos() == undone


def test_g02_an_undo_knows_that_the_deadline_passed_and_is_not_bound_by_it(go, world, clock):
    causes, flaky = [], world.do("undo a", ConnectionError(), retry=AGAIN)
    first = with_compensation(world.do("a"), lambda _: chain(rollback_cause().map(causes.append), flaky))
    with pytest.raises(DeadlineExceeded) as caught:
        go(chain(first, clock.spend(10), world.do("b")), deadline=10)
    assert (causes, world.undos()) == ([caught.value], ["a", "a"])


def test_g12_a_step_is_not_retried_past_the_deadline(go, world, clock):
    retried = world.do("b", ConnectionError(), retry=Retry(on=ConnectionError, initial=11))
    with pytest.raises(ConnectionError):
        go(chain(world.undoable("a"), retried), deadline=10)
    assert world.log == ["a", "b"]


def test_g12_a_predicate_decides_what_is_retried(go, world):
    last = OSError(2, "gone")
    with pytest.raises(OSError) as caught:
        go(world.do("a", OSError(1, "busy"), last), retry=Retry(when=lambda error: error.errno == 1, initial=0))
    assert (caught.value, world.log) == (last, ["a", "a"])


def test_g12_a_predicate_sees_only_the_classes_listed_and_never_a_refusal(go, world):
    seen = []
    retry = Retry(on=OSError, when=lambda error: seen.append(type(error)) or True, initial=0)
    with pytest.raises(KeyError):
        go(world.do("a", OSError(), KeyError()), retry=retry)
    assert (go(world.refuse(), retry=retry), seen) == (Failure("no"), [OSError])


def test_g12_a_predicate_that_raises_means_no_retry(go, world, logged):
    with pytest.raises(OSError):
        go(world.do("a", OSError()), retry=Retry(when=lambda error: error.status == 503))
    assert world.log == ["a"]
    assert "raised AttributeError, so it is not retried" in logged("WARNING")[0]


def test_g12_attempts_may_have_no_limit(go, world):
    errors = [OSError() for _ in range(200)]
    assert go(world.do("a", *errors), retry=Retry(on=OSError, attempts=None, initial=0)) == Success("a")
    assert world.infos[-1].attempt == 201


@pytest.mark.parametrize("whose", ["step", "run"])
def test_g12_no_attempt_starts_later_than_within_after_the_first(go, world, clock, whose):
    retry = {"retry": Retry(on=OSError, attempts=None, within=timedelta(seconds=10), initial=0)}
    retried = world.do("a", *[OSError()] * 9, **(retry if whose == "step" else {}))
    slowly = on("a", State.RUNNING, lambda: clock.advance(4))
    with pytest.raises(OSError):
        go(chain(clock.spend(99), retried), observers=[slowly], **(retry if whose == "run" else {}))
    assert world.log == ["a"] * 3


def test_g12_there_is_no_wait_for_an_attempt_that_would_start_too_late(go, world):
    with pytest.raises(OSError):
        go(world.do("a", OSError()), retry=Retry(on=OSError, within=3000, initial=3600, maximum=3600))
    assert world.log == ["a"]
