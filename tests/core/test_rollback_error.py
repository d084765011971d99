import copy
import pickle
import sys
import traceback

import pytest
from returns.result import Failure, Success

from saga_result import Journal, RollbackError, fail, plain_step, run, step, succeed, unwind, with_compensation


def failed_rollback():
    answers = [Failure("closed"), Success(None)]
    refund = step(lambda _: answers.pop(0), name="refund")
    with pytest.raises(RollbackError) as raised:
        run(with_compensation(succeed(1), refund).bind(lambda _: fail("no")))
    return raised.value


def test_a_pickled_rollback_error_keeps_the_names_of_its_undos_and_refuses_to_run_them():
    arrived = pickle.loads(pickle.dumps(failed_rollback()))
    assert (arrived.cause, arrived.failures) == ("no", (("refund", "closed"),))
    assert repr(arrived.pending) == "<UndoStack: refund>"
    for pending in (unwind(arrived.pending), *arrived.pending):
        with pytest.raises(TypeError, match="only the names of these undos"):
            run(pending)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copied_rollback_error_can_still_be_unwound(clone):
    assert run(unwind(clone(failed_rollback()).pending)) == Success(None)


def test_g04_ctrl_c_just_after_a_step_returns_leaves_it_in_doubt():
    def interrupt(frame, event, argument):
        if event == "c_return" and argument.__name__ == "reset":
            sys.setprofile(None)
            raise KeyboardInterrupt

    journal = Journal()
    charge = plain_step(lambda: sys.setprofile(interrupt), name="charge")
    with pytest.raises(KeyboardInterrupt):
        run(with_compensation(charge(), plain_step(print)), observers=[journal])
    assert journal.in_doubt == ["charge"]


CARD = "4242 4242"


class Declined(Exception):
    pass


def decline(card):
    raise Declined(card)


@pytest.mark.parametrize(
    "undo",
    [
        fail,
        step(Failure),
        step(lambda card: Failure(Declined(card))),
        plain_step(decline, fails=Declined),
        plain_step(lambda card: run(with_compensation(succeed(card), fail).bind(fail))),
    ],
    ids=["fail", "step", "an exception as a value", "fails", "nested run"],
)
def test_g17_a_traceback_shows_no_refusals_value(go, undo):
    with pytest.raises(RollbackError) as caught:
        go(with_compensation(succeed(CARD), undo).bind(fail))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        shown = "".join(traceback.format_exception(error)) + repr(error)
        assert "refused with" in shown and CARD not in shown
    assert caught.value.cause == CARD
