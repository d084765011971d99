"""A real SIGINT at every call and every return from C, in each shape of saga."""

import gc
import signal
import sys

import pytest

from benchmarks import ctrl_c
from saga_result import commit, saga, step_info, with_compensation

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals"),
    pytest.mark.filterwarnings("ignore:.*(never run|never awaited):RuntimeWarning"),
]


class AtCall:
    """Presses Ctrl-C at the nth call or return from C of its block."""

    def __init__(self, nth):
        self.left, self.where = nth, None

    def __enter__(self):
        gc.disable()  # It would add calls at random, and Python 3.11 crashes if profiling stops inside one of them.
        sys.setprofile(self._count)

    def __exit__(self, *_):
        sys.setprofile(None)
        gc.enable()

    def _count(self, frame, event, _):
        if event in ("call", "c_return") and frame.f_code.co_filename != __file__:
            self.left -= 1
            if not self.left:
                sys.setprofile(None)
                self.where = f"{event} in {frame.f_code.co_qualname}, line {frame.f_lineno}"
                signal.raise_signal(signal.SIGINT)


def presses(shape, **how):
    """Each place where Ctrl-C can be pressed, and what came of it."""
    ctrl_c.trial(shape, AtCall(0), **how)  # So that no import is interrupted.
    gc.collect()
    ctrl_c.trial(shape, never := AtCall(0), **how)
    # A run makes about 1,500 calls. Any more are asyncio walking over the tasks that pytest's captured log keeps alive.
    for nth in range(1, min(1 - never.left, 2500)):
        press = AtCall(nth)
        trial = ctrl_c.trial(shape, press, **how)
        if press.where is not None:
            yield press.where, trial
    gc.collect()  # Sagas that were never run must not warn in a later test.


def is_inside_a_step():
    try:
        return bool(step_info())
    except RuntimeError:
        return False


@pytest.mark.parametrize(
    ("undoes", "observed"),
    [(False, False), (False, True), (True, True)],
    ids=["default", "observed", "compensate_on_cancel"],
)
@pytest.mark.parametrize("shape", ctrl_c.SHAPES)
def test_g04_ctrl_c_anywhere_loses_no_undo_and_doubles_none(shape, undoes, observed, monkeypatch):
    dropped, tried = [], 0  # Python drops what is raised in a finaliser.
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: dropped.append(unraisable.exc_type))
    for where, trial in presses(shape, undoes=undoes, observed=observed):
        assert trial.faults == [], where
        assert trial.interrupted or KeyboardInterrupt in dropped, where
        assert len(set(trial.ledger.effects)) == len(trial.ledger.effects), where
        assert not is_inside_a_step(), where
        if undoes:
            assert trial.ledger.standing() == [], where
            assert "not undone: none" in trial.ledger.said or not trial.ledger.said, where
        dropped.clear()
        tried += 1
    assert tried > 100


@pytest.mark.parametrize("shape", ["lash", "threads", "async"])
def test_g07_a_second_ctrl_c_anywhere_loses_no_undo_and_doubles_none(shape, monkeypatch):
    @saga
    def after_a_first(ledger):
        try:
            yield from ledger.undoable("first").map(lambda _: signal.raise_signal(signal.SIGINT))
        finally:
            yield from ctrl_c.SHAPES[shape](ledger)

    monkeypatch.setitem(ctrl_c.SHAPES, "twice", after_a_first)
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    found = [(where, trial.faults) for where, trial in presses("twice", undoes=True, observed=True)]
    assert len(found) > 100
    assert [each for each in found if each[1]] == []


def test_the_audit_finds_a_lost_undo(monkeypatch):
    monkeypatch.setattr(ctrl_c, "with_compensation", lambda *both: commit(with_compensation(*both)))
    assert ctrl_c.trial("body", AtCall(0), undoes=False, observed=True).faults == [ctrl_c.LOST]


def test_the_audit_finds_a_doubled_undo(monkeypatch):
    def twice(action, undo):
        return with_compensation(with_compensation(action, undo), undo)

    monkeypatch.setattr(ctrl_c, "with_compensation", twice)
    assert ctrl_c.trial("body", AtCall(0), undoes=False, observed=True).faults == [ctrl_c.DOUBLED]


def test_the_audit_finds_a_handler_left_replaced(monkeypatch):
    monkeypatch.setattr(ctrl_c, "run", lambda *_, **__: signal.signal(signal.SIGINT, print))
    assert ctrl_c.trial("body", AtCall(0), undoes=False, observed=False).faults == [ctrl_c.REPLACED]
