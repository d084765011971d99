import pytest
from returns.result import Failure, Result, Success

from saga_result import pivot, saga, step, with_compensation
from saga_result.testing import SagaCheckError, Scenario, check_saga


def scenario(wrap, *, releases=True, cancels=True):
    done = set()

    @step
    def do(what: str) -> Result[str, int]:
        done.add(what)
        return Success(what) if what else Failure(0)

    @step
    def undo(what: str) -> None:
        if {"hold": releases, "survey": cancels}[what]:
            done.discard(what)

    @saga
    def order():
        yield from with_compensation(do("hold"), undo)
        yield from wrap(do("ship"))
        yield from with_compensation(do("survey"), undo)
        yield from do("email")

    return Scenario(order(), snapshot=lambda: done)


def test_what_came_before_a_pivot_may_stand():
    assert check_saga(lambda: scenario(pivot)).unreached_undos == ()
    with pytest.raises(SagaCheckError):
        check_saga(lambda: scenario(lambda action: action))


@pytest.mark.parametrize("broken", ["releases", "cancels"])
def test_a_broken_undo_is_found_on_either_side_of_it(broken):
    with pytest.raises(SagaCheckError, match="undo"):
        check_saga(lambda: scenario(pivot, **{broken: False}))
