"""A real SIGINT during a step, sent to a process of its own."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import suppress
from contextvars import Context
from pathlib import Path

import pytest
from returns.result import Failure

from saga_result import Journal, State, fail, plain_step, run, with_compensation
from saga_result._local.dispatch import Dispatcher
from tests.core.world import chain, hang, on

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# A step whose name ends in "!" says so, and then blocks until the test writes a line. One that ends in "?" is never
# let go, and gets no Ctrl-C. An action may be several steps joined by "+", and one whose undo is "-" has none.
SCRIPT = """
import asyncio, json, select, signal, sys
from saga_result import *
from saga_result._core import cancellation
from saga_result._local.machine import Machine

kind, shape, grace, *names = sys.argv[1:]
cancellation.GRACE = float(grace)
Machine.clock = staticmethod(float)  # It stands still, so that only the wait for a step can run out.
signal.signal(signal.SIGINT, signal.default_int_handler)
log, journal = [], Journal()

def released():
    return select.select([sys.stdin], [], [], 0.01)[0] and sys.stdin.readline()

def blocking(name):
    if name.endswith(("!", "?")):
        print(name, flush=True)
        while not released():
            pass
    log.append(name)

async def awaiting(name):
    if name.endswith(("!", "?")):
        print(name, flush=True)
        while not released():
            await asyncio.sleep(0)
    log.append(name)

@saga
def several(names):
    for name in names:
        yield from do(name)

def do(name):
    if name == "press":  # Ctrl-C between two steps.
        return succeed(signal.SIGINT).map(signal.raise_signal)
    if "+" in name:
        return several(name.split("+"))
    return step(awaiting if kind == "async" else blocking, name=name)(name)

@saga
def whole():
    for action, undo in zip(names[::2], names[1::2]):
        one = do(action) if undo == "-" else with_compensation(do(action), lambda _: do(undo))
        yield from parallel(one) if shape == "branch" else one
    yield from fail("no")

def main():
    run(whole(), compensate_on_cancel=True, observers=[journal])

async def in_a_loop():
    main()

try:
    asyncio.new_event_loop().run_until_complete(in_a_loop()) if shape == "in a loop" else main()
except KeyboardInterrupt:
    print(json.dumps([log, repr(journal.pending), journal.in_doubt]))
"""


def interrupt(kind, shape, names, release=False, grace=3600):
    """Press Ctrl-C in each blocking step. Give the steps that finished, what is pending and in doubt, and the log."""
    command = [sys.executable, "-c", SCRIPT, kind, shape, str(grace), *names.split()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=Path(__file__).parents[2], **pipes) as child:
        try:
            while (line := child.stdout.readline()).endswith(("!\n", "?\n")):
                if line.endswith("?\n"):
                    continue
                child.send_signal(signal.SIGINT)
                if release:
                    print(file=child.stdin, flush=True)
            errors = child.stderr.read()
        finally:
            child.kill()
    assert line, errors
    return *json.loads(line), errors


where_it_can_be_interrupted = pytest.mark.parametrize(
    ("kind", "shape"), [("def", "bare"), ("async", "bare"), ("async", "branch"), ("async", "in a loop")]
)
each_kind = pytest.mark.parametrize("kind", ["def", "async"])


@where_it_can_be_interrupted
def test_g06_ctrl_c_cancels_a_step_that_has_no_undo(kind, shape):
    *books, errors = interrupt(kind, shape, "a undo_a b! - c undo_c")
    assert books == [["a", "undo_a"], "<UndoStack: none>", ["b!"]]
    assert len(errors.splitlines()) == 1


@each_kind
@pytest.mark.parametrize("shape", ["bare", "branch", "in a loop"])
def test_g08_ctrl_c_waits_for_a_step_that_has_an_undo(kind, shape):
    *books, errors = interrupt(kind, shape, "a undo_a b! undo_b c undo_c", release=True)
    assert (books, errors) == ([["a", "b!", "undo_b", "undo_a"], "<UndoStack: none>", []], "")


@where_it_can_be_interrupted
def test_g08_a_step_that_outlasts_the_grace_holds_the_earlier_undos_back(kind, shape):
    *books, _ = interrupt(kind, shape, "a undo_a b! undo_b c undo_c", grace=0.01)
    assert books == [["a"], "<UndoStack: undo_a>", ["b!"]]


@each_kind
def test_g08_an_action_that_has_begun_to_land_goes_on_to_its_undo(kind):
    *books, _ = interrupt(kind, "bare", "a+b!+c undo_all d undo_d", release=True)
    assert books == [["a", "b!", "c", "undo_all"], "<UndoStack: none>", []]


@each_kind
def test_g08_a_step_that_starts_after_ctrl_c_cannot_hang_the_run(kind):
    *books, _ = interrupt(kind, "bare", "a undo_a b+press+c? undo_all", grace=0.01)
    assert books == [["a", "b"], "<UndoStack: undo_a>", ["c?"]]


def test_g08_ctrl_c_waits_for_any_def_step_in_a_branch():
    done, pending, in_doubt, _ = interrupt("def", "branch", "a undo_a b! - c undo_c", release=True)
    assert (done, pending, in_doubt) == (["a", "b!", "undo_a"], "<UndoStack: none>", [])


@each_kind
def test_g07_ctrl_c_lets_an_undo_finish(kind):
    done, pending, _, _ = interrupt(kind, "bare", "a undo_a b undo_b!", release=True)
    assert (done, pending) == (["a", "b", "undo_b!", "undo_a"], "<UndoStack: none>")


def test_g07_a_def_undo_that_outlasts_the_grace_stays_pending_and_holds_the_others():
    done, pending, _, errors = interrupt("def", "bare", "a undo_a b undo_b!", grace=0.01)
    assert (done, pending) == (["a", "b"], "<UndoStack: undo_b!, undo_a>")
    assert "not undone: b (undo: undo_b!)" in errors


@each_kind
def test_g07_a_second_ctrl_c_stops_the_unwind(kind):
    done, pending, _, errors = interrupt(kind, "bare", "a undo_a b undo_b! c! -")
    assert (done, pending) == (["a", "b"], "<UndoStack: undo_b!, undo_a>")
    assert "not undone: b (undo: undo_b!), a (undo: undo_a)" in errors


@each_kind
@pytest.mark.parametrize("shape", ["bare", "branch"])
def test_g07_a_second_ctrl_c_ends_the_wait_for_a_step(kind, shape):
    *books, _ = interrupt(kind, shape, "a undo_a b+press+c! undo_all")
    assert books == [["a", "b"], "<UndoStack: undo_a>", ["c!"]]


@each_kind
def test_g04_a_second_ctrl_c_between_the_steps_of_an_action_leaves_it_in_doubt(kind):
    *books, errors = interrupt(kind, "bare", "a undo_a b+press+press+c undo_all")
    assert books == [["a", "b"], "<UndoStack: undo_a>", ["b"]]
    assert "in doubt: b; not undone: a" in errors


@pytest.fixture
def handler():
    """Sets the SIGINT handler for one test."""
    before = signal.getsignal(signal.SIGINT)
    yield lambda handle: signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGINT, before)


press = plain_step(lambda _=None: signal.raise_signal(signal.SIGINT), name="press")


def test_a_handler_that_does_not_raise_is_still_called_and_cancels_nothing(handler):
    heard = []
    handler(own := lambda *_: heard.append(True))
    assert run(with_compensation(press(), press).bind(fail), compensate_on_cancel=True) == Failure(None)
    assert (heard, signal.getsignal(signal.SIGINT)) == ([True, True], own)


def test_an_ignored_sigint_stays_ignored(handler):
    handler(signal.SIG_IGN)
    assert run(with_compensation(press(), press).bind(fail), compensate_on_cancel=True) == Failure(None)
    assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN


def test_a_handler_that_a_step_sets_is_kept(handler):
    run(plain_step(handler)(print), compensate_on_cancel=True)
    assert signal.getsignal(signal.SIGINT) is print


def test_g06_a_handler_that_exits_undoes_nothing(handler, world):
    handler(lambda *_: sys.exit())
    journal = Journal()
    with pytest.raises(SystemExit):
        run(chain(world.undoable("a"), world.undone(press(), "b")), compensate_on_cancel=True, observers=[journal])
    assert (world.log, len(journal.pending), journal.in_doubt) == (["a"], 1, ["press"])


def test_g07_ctrl_c_in_the_unwind_of_a_nested_run_loses_the_undos_of_neither(handler, world):
    handler(signal.default_int_handler)
    inner = chain(world.undoable("i"), with_compensation(world.do("j"), press), fail("no"))
    with pytest.raises(KeyboardInterrupt):
        run(chain(world.undoable("a"), plain_step(lambda: run(inner).failure())()), compensate_on_cancel=True)
    assert (world.undos(), signal.getsignal(signal.SIGINT)) == (["i", "a"], signal.default_int_handler)


@pytest.mark.parametrize("kind", [TimeoutError, GeneratorExit])
def test_g04_what_another_signal_raises_in_a_wait_is_reported(monkeypatch, world, kind):
    """A task queue's time limit is such a signal. The handler's work is done here by the wait itself."""
    journal, error, turn = Journal(), kind(), Dispatcher._wait
    errors = []

    def interrupted(dispatcher):
        if errors:
            raise errors.pop()
        turn(dispatcher)

    monkeypatch.setattr(Dispatcher, "_wait", interrupted)
    whole = chain(world.undoable("a"), hang(lambda: errors.append(error)))
    with pytest.raises(kind) as caught:
        run(whole, observers=[journal], compensate_on=(Exception,))
    assert (caught.value, world.undos(), journal.in_doubt, len(journal.pending)) == (error, [], ["hang"], 1)


def test_g07_a_third_ctrl_c_ends_the_wait_for_a_step_that_will_not_be_cancelled(handler, world):
    handler(signal.default_int_handler)
    journal, over = Journal(), []

    @plain_step(name="stubborn")
    async def stubborn():
        while not over:
            asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT, context=Context())
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    with pytest.raises(KeyboardInterrupt):
        run(
            chain(world.undoable("a"), stubborn()),
            observers=[journal, on("stubborn", State.IN_DOUBT, lambda: over.append(1))],
        )
    assert (journal.in_doubt, len(journal.pending)) == (["stubborn"], 1)
