"""What is said of a run that has not ended: by `drain`, when it is cancelled, and by its `Journal`."""

import asyncio

import pytest
from returns.result import Failure, Success

from saga_result import (
    Journal,
    SagaScope,
    commit,
    drain,
    parallel,
    pivot,
    run,
    run_async,
    unwind,
    with_compensation,
    with_precompensation,
)
from tests.core.world import PATIENCE, Gate, World, chain, hang, turns


def at_the_gate(gate, whole, look, **options):
    """Give what `look(task)` gives while the run is held at the gate."""

    async def main():
        task = asyncio.create_task(run_async(whole, **options))
        await gate.arrival()
        await turns()
        try:
            return await look(task)
        finally:
            gate.opened.set()
            await asyncio.gather(task, return_exceptions=True)

    return asyncio.run(main())


def test_drain_waits_for_a_rollback_whose_end_is_logged_too(world, logged):
    gate = Gate(world)

    async def look(task):
        task.cancel()
        draining = asyncio.create_task(drain(PATIENCE))
        await turns()
        assert not draining.done()
        gate.opened.set()
        return await draining, world.undos()

    whole = chain(world.undoable("a"), world.undone(gate.step(), "gate"))
    assert at_the_gate(gate, whole, look, compensate_on_cancel=True) == (0, ["gate", "a"])
    assert logged("WARNING")[-1].endswith("ended in CancelledError; in doubt: none; not undone: none")
    assert logged("ERROR") == []


def test_drain_logs_what_stands_in_scopes_and_branches_and_stops_nothing(world, caplog):
    gate, quick = Gate(world), World(is_async=True)
    group = parallel(quick.undoable("c"), chain(quick.undoable("d"), gate.step()), limit=1)
    whole = chain(world.undoable("a"), commit(chain(world.undoable("b"), group)), world.do("last"))
    assert at_the_gate(gate, whole, lambda _: drain(0)) == 1
    record, last_word = caplog.records
    assert last_word.getMessage().endswith("succeeded; in doubt: none; not undone: none")
    standing = ", ".join(f"{name} (undo: undo {name})" for name in "dcba")
    assert record.getMessage().endswith(f"at shutdown; running: gate; in doubt: none; not undone: {standing}")
    assert (record.levelname, [key[33:] for key in record.saga_running]) == ("ERROR", ["3b2-2"])
    assert (len(record.saga_not_undone), world.log[-1]) == (4, "last")


def test_in_a_rollback_only_what_is_not_undone_yet_stands(world, logged):
    gate = Gate(world)
    whole = chain(with_compensation(world.do("a"), lambda _: gate.step()), world.undoable("b"), world.refuse())
    assert at_the_gate(gate, whole, lambda _: drain(0.01)) == 1
    assert logged("ERROR")[0].endswith("running: gate; in doubt: none; not undone: a (undo: gate)")


def test_a_precompensation_stands_while_its_action_runs(world, logged):
    gate = Gate(world)
    at_the_gate(gate, with_precompensation(gate.step(), world.do("void")), lambda _: drain(0))
    assert logged("ERROR")[0].endswith("running: gate; in doubt: none; not undone: gate (undo: void)")


def test_after_a_pivot_the_run_is_said_to_be_unfinished(world, logged):
    gate = Gate(world)
    at_the_gate(gate, chain(world.undoable("a"), pivot(world.do("ship")), gate.step()), lambda _: drain(0))
    assert logged("ERROR")[0].endswith("running: gate; in doubt: none; unfinished after the pivot ship")


def test_a_drain_that_is_cancelled_logs_too(world, logged):
    gate = Gate(world)

    async def look(_):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(drain(PATIENCE), 0.01)

    at_the_gate(gate, gate.step(), look)
    assert "running: gate" in logged("ERROR")[0]


def test_drain_leaves_the_runs_of_other_loops_alone(world, logged):
    gate = Gate(world)
    assert at_the_gate(gate, gate.step(), lambda _: asyncio.to_thread(asyncio.run, drain(0))) == 0
    assert logged("ERROR") == []


def test_drain_finds_a_scope_that_is_in_its_own_code(logged):
    async def checkout(go_on):
        async with SagaScope() as scope:
            await scope.run_async(World(is_async=True).undoable("a"))
            await go_on.wait()

    async def main():
        task = asyncio.create_task(checkout(go_on := asyncio.Event()))
        await turns()
        left = await drain(0)
        go_on.set()
        return left, await drain(PATIENCE), task.done()

    assert asyncio.run(main()) == (1, 0, True)
    (message,) = logged("ERROR")
    assert message.startswith("saga checkout ")
    assert message.endswith("running: none; in doubt: none; not undone: a (undo: undo a)")


@pytest.mark.parametrize("seconds", [-1, "5", None])
def test_drain_needs_a_time(seconds):
    with pytest.raises((TypeError, ValueError), match="drain's seconds"):
        asyncio.run(drain(seconds))


def test_a_cancellation_is_logged_once_in_the_turn_that_it_arrives(world, logged):
    gate = Gate(world)

    async def look(task):
        task.cancel()
        await turns(1)
        first = logged("WARNING")
        task.cancel()
        await turns()
        return first, logged("WARNING"), task.done()

    whole = chain(world.undoable("a"), world.undone(gate.step(), "gate"))
    first, later, done = at_the_gate(gate, whole, look, compensate_on_cancel=True)
    assert (first, done) == (later, False)
    assert first[0].endswith("was cancelled; running: gate; in doubt: none; not undone: a (undo: undo a)")


def test_an_interrupted_step_is_named_once(logged):
    async def main():
        await run_async(hang(asyncio.current_task().cancel))

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert logged("WARNING")[0].endswith("was cancelled; running: none; in doubt: hang; not undone: none")


def test_a_journal_is_live(world):
    gate, journal = Gate(world), Journal()

    async def look(_):
        return len(journal.pending), journal.in_doubt, len(journal.undos)

    shaky = world.do("b", OSError()).catch(OSError, str).lash(lambda _: world.undoable("c"))
    whole = chain(world.undoable("a"), shaky, parallel(chain(world.undoable("d"), gate.step())))
    assert (len(journal.pending), journal.in_doubt) == (0, [])
    assert at_the_gate(gate, whole, look, observers=[journal]) == (3, ["b"], 0)
    assert (len(journal.pending), journal.in_doubt, len(journal.undos)) == (0, ["b"], 3)


def test_a_journals_undos_reverse_a_success(go, world):
    journal = Journal()
    go(chain(world.undoable("a"), commit(world.undoable("kept")), world.undoable("b")), observers=[journal])
    assert (run(unwind(journal.undos)), world.undos()) == (Success(None), ["b", "a"])


def test_a_failure_leaves_no_undos_to_run_again(go, world):
    journal = Journal()
    assert go(chain(world.undoable("a"), world.refuse()), observers=[journal]) == Failure("no")
    assert len(journal.undos) == 0
