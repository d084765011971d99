"""A real SIGINT, sent to a process of its own."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# A step whose name ends in "!" says so, and then blocks until the test writes a line.
SCRIPT = """
import asyncio, json, select, signal, sys
from saga_result import *

kind, shape, names = sys.argv[1], sys.argv[2], sys.argv[3:]
signal.signal(signal.SIGINT, signal.default_int_handler)
log, journal = [], Journal()

def released():
    return select.select([sys.stdin], [], [], 0.01)[0] and sys.stdin.readline()

def blocking(name):
    if name.endswith("!"):
        print(name, flush=True)
        while not released():
            pass
    log.append(name)

async def awaiting(name):
    if name.endswith("!"):
        print(name, flush=True)
        while not released():
            await asyncio.sleep(0)
    log.append(name)

def do(name):
    return step(awaiting if kind == "async" else blocking, name=name)(name)

@saga
def whole():
    for action, undo in zip(names[::2], names[1::2]):
        one = with_compensation(do(action), lambda _: do(undo))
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


def interrupt(kind, shape, names, release=False):
    """Press Ctrl-C in each blocking step. Give the steps that finished, what is pending and in doubt, and the log."""
    command = [sys.executable, "-c", SCRIPT, kind, shape, *names.split()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, cwd=Path(__file__).parents[2], **pipes) as child:
        try:
            while (line := child.stdout.readline()).endswith("!\n"):
                child.send_signal(signal.SIGINT)
                if release:
                    print(file=child.stdin, flush=True)
            errors = child.stderr.read()
        finally:
            child.kill()
    assert line, errors
    return *json.loads(line), errors


@pytest.mark.parametrize(
    ("kind", "shape"), [("def", "bare"), ("async", "bare"), ("async", "branch"), ("async", "in a loop")]
)
def test_g06_ctrl_c_cancels_a_step(kind, shape):
    *books, errors = interrupt(kind, shape, "a undo_a b! undo_b c undo_c")
    assert books == [["a", "undo_a"], "<UndoStack: none>", ["b!"]]
    assert len(errors.splitlines()) == 1


def test_g08_ctrl_c_waits_for_a_def_step_in_a_branch():
    done, pending, in_doubt, _ = interrupt("def", "branch", "a undo_a b! undo_b c undo_c", release=True)
    assert (done, pending, in_doubt) == (["a", "b!", "undo_b", "undo_a"], "<UndoStack: none>", [])


def test_g07_ctrl_c_in_a_def_undo_lets_the_others_run():
    done, pending, _, errors = interrupt("def", "bare", "a undo_a b undo_b!")
    assert (done, pending) == (["a", "b", "undo_a"], "<UndoStack: undo_b!>")
    assert "not undone: b (undo: undo_b!)" in errors


def test_g07_ctrl_c_lets_an_async_undo_finish():
    done, pending, _, _ = interrupt("async", "bare", "a undo_a b undo_b!", release=True)
    assert (done, pending) == (["a", "b", "undo_b!", "undo_a"], "<UndoStack: none>")


@pytest.mark.parametrize("kind", ["def", "async"])
def test_g07_a_second_ctrl_c_stops_the_unwind(kind):
    done, pending, _, errors = interrupt(kind, "bare", "a undo_a b undo_b! c! undo_c")
    assert (done, pending) == (["a", "b"], "<UndoStack: undo_b!, undo_a>")
    assert "not undone: b (undo: undo_b!), a (undo: undo_a)" in errors
