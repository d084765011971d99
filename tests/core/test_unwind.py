"""What is undone, and what is reported, after each kind of ending."""

import traceback
from contextlib import suppress
from dataclasses import dataclass

import pytest
from returns.result import Failure, Success

from saga_result import (
    Journal,
    RollbackError,
    commit,
    fail,
    parallel,
    rollback_cause,
    run,
    saga,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from tests.core.world import AGAIN, World, chain, in_a_body, together


@dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Falsy(Exception):
    def __len__(self):
        return 0


def test_g01_success_undoes_nothing(go, world, logged):
    journal = Journal()
    assert go(chain(world.undoable("a"), world.undoable("b")), observers=[journal]) == Success("b")
    assert world.log == ["a", "b"]
    assert (len(journal.pending), journal.in_doubt, logged("ERROR")) == (0, [], [])


def test_g02_a_domain_failure_unwinds_newest_first(go, world):
    error = ["declined"]
    refused = world.undone(world.do("c", Failure(error), retry=AGAIN), "c")
    assert go(chain(world.undoable("a"), world.undoable("b"), refused, world.do("d"))).failure() is error
    assert world.log == ["a", "b", "c", "undo b", "undo a"]


def test_g02_an_undo_is_built_at_once(go, world):
    @saga
    def loop():
        for name in "ab":
            yield from with_compensation(world.do(name), lambda _: world.do(f"undo {name}"))  # noqa: B023
        yield from fail("no")

    assert go(loop()) == Failure("no")
    assert world.log == ["a", "b", "undo b", "undo a"]


def test_g02_lash_unwinds_only_its_own_saga(go, world):
    tried = chain(world.undoable("b"), world.refuse()).lash(lambda _: world.undoable("c"))
    assert go(chain(world.undoable("a"), tried, fail("end"))) == Failure("end")
    assert world.log == ["a", "b", "no", "undo b", "c", "undo c", "undo a"]


def test_g02_commit_drops_only_its_own_undos(go, world):
    go(chain(world.undoable("a"), commit(world.undoable("b")), commit(chain(world.undoable("c"), fail("no")))))
    assert world.log == ["a", "b", "c", "undo c", "undo a"]


@pytest.mark.parametrize(
    ("answers", "undone"),
    [([Failure("exists")], False), ([ConnectionError(), Failure("exists")], True), ([], True)],
    ids=["refused", "raised and then refused", "done"],
)
def test_g02_only_a_clean_refusal_drops_a_precompensation(go, world, answers, undone):
    go(with_precompensation(world.do("create", *answers, retry=AGAIN), world.do("delete")).bind(fail))
    assert ("delete" in world.log) == undone


@pytest.mark.parametrize("error", [ValueError("x"), Frozen(1), Falsy(), ExceptionGroup("g", [KeyError()])], ids=repr)
@pytest.mark.parametrize("place", [lambda inner: inner, in_a_body, parallel], ids=["bare", "body", "branch"])
def test_g03_an_exception_passes_through_unchanged(go, world, error, place):
    before = dict(vars(error))
    with pytest.raises(type(error)) as caught:
        go(chain(world.undoable("a"), place(world.do("b", error))))
    assert caught.value is error
    assert vars(error) == before
    assert world.log == ["a", "b"]


def test_g03_stop_iteration_passes_through(go, world):
    error = StopIteration()
    with pytest.raises((StopIteration, RuntimeError)) as caught:
        go(chain(world.undoable("a"), in_a_body(World().do("b", error))))
    # No coroutine can raise it, and `run_async` is one.
    assert (caught.value if go is run else caught.value.__cause__) is error
    assert world.log == ["a"]


def test_g03_compensate_on_unwinds_and_raises_the_same_exception(go, world):
    error, causes = Frozen(1), []
    first = with_compensation(world.do("a"), lambda _: rollback_cause().map(causes.append))
    with pytest.raises(Frozen) as caught:
        go(chain(first, world.do("b", error)), compensate_on=(Frozen,))
    assert caught.value is error
    assert causes == [error]


def test_g04_what_stands_is_logged_once_and_can_be_undone_later(go, world, logged):
    journal = Journal()
    with pytest.raises(OSError):
        go(chain(world.undoable("a"), world.undoable("b"), world.do("c", OSError())), observers=[journal], label="o-7")
    assert logged("ERROR") == [
        f"saga succeed [o-7] (run {world.infos[0].run_id}): ended in OSError; in doubt: c; "
        "not undone: b (undo: undo b), a (undo: undo a)"
    ]
    assert journal.in_doubt == ["c"]
    assert go(unwind(journal.pending)) == Success(None)
    assert world.log == ["a", "b", "c", "undo b", "undo a"]
    assert len(journal.pending) == 2


def test_g04_a_caught_exception_is_still_in_doubt(go, world, logged):
    assert go(world.do("a", OSError()).catch(OSError, type).lash(succeed)) == Success(OSError)
    [message] = logged("ERROR")
    assert "succeeded; in doubt: a;" in message


def lost(world, name, *undo_answers, **how):
    """A step whose reply is lost, under a precompensation."""
    return with_precompensation(world.do(name, OSError()), world.do(f"undo {name}", *undo_answers), **how)


def test_g04_a_fence_that_ran_settles_the_doubt(go, world, logged):
    assert go(lost(world, "a", fenced=True).catch(OSError, type)) == Failure(OSError)
    assert (world.log, logged("ERROR")) == (["a", "undo a"], [])


def test_g04_any_other_precompensation_runs_and_leaves_the_doubt(go, world, logged):
    journal = Journal()
    assert go(lost(world, "a").catch(OSError, type), observers=[journal]) == Failure(OSError)
    assert (world.log, journal.in_doubt, len(journal.pending)) == (["a", "undo a"], ["a"], 0)
    assert logged("ERROR")[0].endswith("in doubt: a; not undone: none")


@pytest.mark.parametrize("fate", ["refuses", "is held", "is dropped", "is not reached"])
def test_g04_a_fence_that_has_not_run_settles_nothing(go, world, fate):
    journal = Journal()
    fence = lost(world, "a", *[Failure("closed")] * (fate == "refuses"), fenced=True)

    @saga
    def body():
        with suppress(OSError):
            yield from fence

    first = commit(body()) if fate == "is dropped" else body()
    second = world.undoable("b", *[Failure("closed")] * (fate == "is held"))
    with suppress(RollbackError):
        go(chain(first, second, succeed(1) if fate == "is not reached" else fail("no")), observers=[journal])
    assert journal.in_doubt == ["a"]


def test_g04_a_fence_settles_all_that_is_inside_it_and_nothing_beside_it(go, world):
    journal = Journal()
    inside = together(lost(world, "nested"), lost(world, "fenced", fenced=True), world.do("bare", OSError()))
    fence = with_precompensation(inside, world.do("undo all"), fenced=True)
    go(together(fence, world.do("beside", OSError())).catch(OSError, type), observers=[journal])
    assert journal.in_doubt == ["beside"]


def test_g04_an_undo_that_cannot_be_built_stays_pending(go, world):
    journal, errors = Journal(), [KeyError()]

    def undo(value):
        if errors:
            raise errors.pop()
        return world.do(f"undo {value}")

    with pytest.raises(KeyError):
        go(with_compensation(world.do("a"), undo), observers=[journal])
    go(unwind(journal.pending))
    assert world.log == ["a", "undo a"]


def test_g05_with_continue_a_failed_undo_stops_no_other_and_stays_pending(go, world):
    crash = OSError("disk on fire")
    steps = [world.undoable("a", crash), world.undoable("b"), world.undoable("c", Failure("too late"))]
    with pytest.raises(RollbackError) as caught:
        go(chain(*steps, world.refuse()), on_undo_failure="continue")
    error = caught.value
    assert world.log[4:] == ["undo c", "undo b", "undo a"]
    assert error.cause == "no"
    assert [(each.step, each.error) for each in error.failures] == [("undo c", "too late"), ("undo a", crash)]
    shown = "".join(traceback.format_exception(error))
    assert "'undo c' refused with str" in shown and "OSError: disk on fire" in shown
    assert [go(each) for each in error.pending] == [Success(None)] * 2
    assert world.log[7:] == ["undo c", "undo a"]


def test_g05_an_error_that_cannot_be_shown_is_still_reported(go, world):
    class Detached:
        def __repr__(self):
            raise LookupError

    with pytest.raises(RollbackError) as caught:
        go(chain(world.undoable("a", Failure(Detached())), fail("no")))
    assert len(caught.value.pending) == 1
    assert "Detached" in "".join(traceback.format_exception(caught.value))


def test_g05_a_failed_undo_is_pending_whole_and_its_own_undos_are_dropped(go, world):
    undo = chain(world.undoable("first half"), world.do("second half", Failure("later")))
    with pytest.raises(RollbackError) as caught:
        go(with_precompensation(world.do("a"), undo).bind(fail))
    go(unwind(caught.value.pending))
    assert world.log == ["a", *["first half", "second half"] * 2]


def test_g05_a_failed_lash_leaves_everything_outside_it_pending(go, world):
    tried = chain(world.undoable("b", OSError()), fail("no")).lash(succeed)
    with pytest.raises(RollbackError) as caught:
        go(chain(world.undoable("a"), tried.catch(Exception, repr)), compensate_on=(Exception,))
    assert world.log == ["a", "b", "undo b"]
    assert repr(caught.value.pending) == "<UndoStack: undo b, undo a>"


def test_a_saga_can_be_run_many_times_at_once(go, world):
    once = in_a_body(world.undoable("a"))
    assert world.log == []
    assert go(parallel(once, once)) == Success(("a", "a"))
    assert go(once) == Success("a")
