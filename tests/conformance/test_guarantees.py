"""The guarantees, written once and run on every runner."""

import logging
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from returns.result import Failure, Success

from saga_result import (
    Graph,
    Retry,
    State,
    commit,
    fail,
    parallel,
    rollback_cause,
    saga,
    succeed,
    with_compensation,
    with_precompensation,
)
from tests.conformance.world import (
    SLOW,
    Colour,
    Flaky,
    Never,
    No,
    Nope,
    Overdrawn,
    Parcel,
    do,
    do_async,
    give,
    in_turn,
    linger,
    misused,
    overdraw,
    refuse_with,
    retried,
    retried_if_busy,
    slowly,
    too_slow,
    undo,
    undoable,
    world,
)


def errors(caplog):
    return [
        record.getMessage()
        for record in caplog.records
        if record.name == "saga_result" and record.levelno == logging.ERROR
    ]


def test_g01_success_undoes_nothing(runner, caplog):
    ran = runner(in_turn(undoable("a"), with_compensation(do_async("b"), undo), do("c")))
    assert ran.result == Success("c")
    assert world.effects == ["a", "b", "c"]
    assert not ran.journal.pending
    assert not errors(caplog)


def test_g02_a_domain_failure_unwinds_newest_first_and_is_not_retried(runner, caplog):
    steps = in_turn(undoable("a"), undoable("b"), undoable("c", "refuse"), do("d"))
    ran = runner(steps, retry=Retry(on=Exception, initial=0))
    assert ran.result == Failure(No("c"))
    assert world.effects == ["a", "b", "undo b", "undo a"]
    assert len(world.calls["c"]) == 1
    assert not errors(caplog)


def test_g02_lash_unwinds_only_its_own_scope(runner):
    inner = in_turn(undoable("b"), do("c", "refuse")).lash(lambda error: undoable(f"after {error.why}"))
    assert runner(in_turn(undoable("a"), inner)).result == Success("after c")
    assert world.effects == ["a", "b", "undo b", "after c"]


def test_g02_commit_drops_its_undos(runner):
    runner(in_turn(undoable("a"), commit(undoable("b")), do("c", "refuse")))
    assert world.effects == ["a", "b", "undo a"]


def test_g02_an_undo_can_ask_for_the_cause(runner):
    action = with_compensation(do("a"), lambda _: rollback_cause().bind(lambda cause: undo(cause.why)))
    runner(in_turn(action, do("b", "refuse")))
    assert world.effects == ["a", "undo b"]


def test_g03_g04_an_exception_passes_through_and_what_stands_is_reported(runner, caplog):
    ran = runner(in_turn(undoable("a"), do_async("b", "lose")), label="order 7")
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a", "b"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1, ["do_async"])
    logged = errors(caplog)
    assert len(set(logged)) == 1
    assert "[order 7]" in logged[0]
    assert "in doubt: do_async; not undone: do (undo: undo)" in logged[0]


def test_g04_pending_undos_can_be_run_later(runner):
    ran = runner(in_turn(undoable("a"), undoable("b"), do("c", "raise")), then_unwind=True)
    assert ran.later == Success(None)
    assert world.effects == ["a", "b", "undo b", "undo a"]


@pytest.mark.parametrize("kinds", [Flaky, ConnectionError, (KeyError, OSError)])
def test_g03_catch_matches_the_class_that_the_step_raised(runner, kinds):
    caught = do("b", "raise").catch(kinds, lambda error: (type(error), str(error), error.service, error.status))
    ran = runner(in_turn(undoable("a"), caught))
    assert ran.result == Failure((Flaky, "b answered 503", "b", 503))
    assert world.effects == ["a", "undo a"]
    assert ran.journal.in_doubt == ["do"]


def test_g03_catch_leaves_other_classes_alone(runner):
    ran = runner(in_turn(undoable("a"), do("b", "bug").catch(ConnectionError, str)), compensate_on=(ValueError,))
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a"]


def test_g03_compensate_on_unwinds_and_raises_the_same(runner):
    ran = runner(in_turn(undoable("a"), do("b", "raise")), compensate_on=(OSError,))
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a", "undo a"]


def test_g03_a_timeout_matches_timeout_error(runner):
    ran = runner(in_turn(undoable("a"), too_slow().catch(TimeoutError, lambda _: No("late"))))
    assert ran.result == Failure(No("late"))
    assert (world.effects, ran.journal.in_doubt) == (["a", "undo a"], ["too_slow"])


def test_g04_a_fenced_precompensation_settles_the_doubt(runner, caplog):
    ran = runner(with_precompensation(do("a", "lose"), undo("a"), fenced=True).catch(Flaky, lambda _: No("lost")))
    assert world.effects == ["a", "undo a"]
    assert world.calls["undo a"][0].action_key == world.keys("a")[0]
    assert not ran.journal.in_doubt
    assert not errors(caplog)


def test_g04_any_other_precompensation_runs_and_leaves_the_doubt(runner, caplog):
    ran = runner(with_precompensation(do("a", "lose"), undo("a")).catch(Flaky, lambda _: No("lost")))
    assert ran.result == Failure(No("lost"))
    assert world.effects == ["a", "undo a"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (0, ["do"])
    assert "in doubt: do" in errors(caplog)[0]


def test_g04_a_fence_that_fails_settles_nothing(runner):
    fenced = with_precompensation(do("a", "lose"), undo("a", "refuse"), fenced=True)
    ran = runner(fenced.catch(Flaky, lambda _: No("lost")))
    assert (len(ran.error.pending), ran.journal.in_doubt) == (1, ["do"])


def test_g04_a_fence_settles_every_step_inside_its_action_and_no_other(runner):
    inside = parallel(with_precompensation(do("a", "lose"), undo("a")), do("b", "lose"))
    steps = parallel(with_precompensation(inside, undo("both"), fenced=True), do_async("c", "lose"))
    ran = runner(steps, compensate_on=(Flaky,))
    assert world.effects[3:] == ["undo a", "undo both"]
    assert ran.journal.in_doubt == ["do_async"]


def test_g04_a_precompensation_is_dropped_by_a_clean_refusal(runner):
    assert runner(with_precompensation(do("a", "refuse"), undo("a"))).result == Failure(No("a"))
    assert world.effects == []


def test_g04_a_refusal_after_a_lost_reply_is_not_clean(runner):
    assert runner(with_precompensation(retried("a", "lose", "refuse"), undo("a"))).result == Failure(No("a"))
    assert world.effects == ["a", "undo a"]


def test_g09_branches_overlap_and_are_undone_by_declaration(runner):
    branches = parallel(undoable("a", after="c"), undoable("b", after="a"), undoable("c"))
    ran = runner(branches.bind(fail))
    assert ran.result == Failure(("a", "b", "c"))
    assert world.effects == ["c", "a", "b", "undo c", "undo b", "undo a"]


def test_g09_results_of_branches_with_several_steps_never_swap(runner):
    def branch(name, after=None):
        return do(f"{name}1", after=after).bind(lambda first: do_async(f"{name}2").map(lambda second: first + second))

    ran = runner(parallel(branch("a", after="b1"), branch("b", after="c1"), parallel(branch("c"), branch("d"))))
    assert ran.result == Success(("a1a2", "b1b2", ("c1c2", "d1d2")))


def test_g09_a_started_branch_ends_and_the_rest_never_start(runner):
    slow = in_turn(undoable("a1"), undoable("a2"), undoable("a3"))
    ran = runner(parallel(slow, fail(No("b")), undoable("c"), limit=2))
    assert ran.result == Failure(No("b"))
    assert world.effects == ["a1", "a2", "a3", "undo a3", "undo a2", "undo a1"]
    assert [event.step for event in ran.journal.events if event.state is State.SKIPPED] == ["do"]


def test_g09_a_graph_passes_values_and_undoes_later_nodes_first(runner):
    graph = Graph()
    a, b = graph.add("a", undoable("a", after="b")), graph.add("b", undoable("b"))
    both = graph.add("both", lambda a, b: undoable(a + b), a, b)
    last = graph.add("last", do("last", "refuse"), after=[both])
    graph.add("never", do("never"), after=[last])
    assert runner(graph.build(both)).result == Failure(No("last"))
    assert world.effects == ["b", "a", "ab", "undo ab", "undo b", "undo a"]


@pytest.mark.parametrize("nested", [False, True])
def test_g09_no_node_starts_once_another_has_failed(runner, nested):
    graph = Graph()
    slow = graph.add("slow", linger("a"))
    graph.add("fraud", parallel(do_async("fraud", "refuse")) if nested else do_async("fraud", "refuse"))
    payout = graph.add("payout", do("payout"), after=[slow])
    assert runner(graph.build(payout)).result == Failure(No("fraud"))
    assert world.effects == ["a"]


def test_g09_parallel_undo_runs_the_undos_at_once(runner):
    first = with_compensation(do("a"), lambda _: do("undo a"))
    second = with_compensation(do("b"), lambda _: do("undo b", after="undo a"))
    assert runner(in_turn(first, second, do("c", "refuse")), parallel_undo=True).result == Failure(No("c"))
    assert world.effects == ["a", "b", "undo a", "undo b"]


def test_g10_the_first_declared_refusal_wins(runner):
    ran = runner(parallel(do("a", "refuse", after="c"), do("b", "refuse"), do("c")))
    assert ran.result == Failure(No("a"))


def test_g10_an_exception_outranks_a_refusal_and_forbids_the_unwind(runner):
    ran = runner(parallel(undoable("a"), do("b", "refuse"), do("c", "raise")))
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a"]


def test_g10_a_group_is_taken_only_if_every_exception_matches(runner):
    group = parallel(undoable("a"), do("b", "raise"), do("c", "bug"))
    assert runner(group.catch(ConnectionError, str), compensate_on=(ConnectionError,)).error is not None
    assert world.effects == ["a"]
    assert runner(group.catch((ConnectionError, KeyError), type)).result == Failure(Flaky)
    assert world.effects == ["a", "a", "undo a"]


def test_g11_keys_differ_by_turn_branch_undo_saga_and_run(runner):
    steps = in_turn(undoable("x"), undoable("x"), parallel(undoable("x"), undoable("x")), fail(No("end")))
    runner(steps, steps)
    runner(steps)
    keys = world.keys("x") + world.keys("undo x")
    assert len(keys) == len(set(keys)) == 24
    assert all(key.isascii() and len(key) <= 128 for key in keys)
    assert {info.action_key for info in world.calls["undo x"]} == set(world.keys("x"))
    assert {info.action_key for info in world.calls["x"]} == {None}


def test_g11_g12_retries_keep_the_key_and_count_attempts(runner):
    assert runner(retried("a", "raise", "raise", "ok")).result == Success("a")
    assert [info.attempt for info in world.calls["a"]] == [1, 2, 3]
    assert len(set(world.keys("a"))) == 1


def test_g11_only_the_step_that_an_undo_was_refused_at_gets_a_new_key(runner):
    two_steps = with_compensation(do("a"), lambda _: undo("first").bind(lambda _: undo("second", "refuse", "ok")))
    ran = runner(in_turn(two_steps, do("b", "refuse")), then_unwind=True)
    assert ran.later == Success(None)
    first, second = world.keys("undo first"), world.keys("undo second")
    assert (len(first), len(set(first)), len(set(second))) == (2, 1, 2)
    assert {info.action_key for info in world.calls["undo second"]} == set(world.keys("a"))


@pytest.mark.parametrize("script", [("bug", "ok"), ("lose", "refuse", "ok")], ids=["raised", "refused in doubt"])
def test_g11_an_undo_that_may_have_landed_keeps_its_key(runner, script):
    action = with_compensation(do("a"), lambda _: retried("undo a", *script))
    ran = runner(in_turn(action, do("b", "refuse")), then_unwind=True)
    assert ran.later == Success(None)
    assert world.keys("undo a") == world.keys("undo a")[:1] * len(script)


def test_g11_a_refused_step_gets_a_new_key_though_its_undo_fails_in_other_words(runner):
    action = with_compensation(do("a"), lambda value: undo(value, "refuse", "ok").lash(lambda _: fail(Nope("a"))))
    assert runner(in_turn(action, do("b", "refuse")), then_unwind=True).later == Success(None)
    assert len(set(world.keys("undo a"))) == 2


def test_g11_an_undo_that_takes_another_path_when_run_again_gives_no_step_anothers_key(runner):
    @saga
    def reverse(_):
        try:
            yield from do("first", "bug", "ok")
            yield from do_async("second")
        finally:
            yield from undo("last")

    ran = runner(in_turn(with_compensation(do("a"), reverse), do("b", "refuse")), then_unwind=True)
    assert ran.later == Success(None)
    assert len(set(world.keys("undo last"))) == 1
    assert world.keys("second")[0] not in world.keys("undo last")


def test_g12_the_last_exception_passes_through(runner):
    ran = runner(retried("a", "raise"))
    assert len(world.raised) == 3
    assert runner.passed_through(ran.error, world.raised[-1])


def test_g12_only_the_listed_classes_are_retried(runner):
    ran = runner(retried("a", "bug"))
    assert len(world.raised) == 1
    assert runner.passed_through(ran.error, world.raised[0])


def test_g12_the_runs_retry_gives_each_step_and_undo_its_own_budget(runner):
    steps = in_turn(undoable("a", "raise", "ok", undo_script=("raise", "ok")), do("b", "raise", "ok"), fail(No("end")))
    assert runner(steps, retry=Retry(on=OSError, attempts=2, initial=0)).result == Failure(No("end"))
    assert world.effects == ["a", "b", "undo a"]


def test_g12_a_predicate_decides_what_is_retried(runner):
    ran = runner(retried_if_busy("a", "raise", "gone", "ok"))
    assert [error.status for error in world.raised] == [503, 410]
    assert runner.passed_through(ran.error, world.raised[-1])


def test_g12_a_predicate_that_raises_means_no_retry(runner):
    ran = runner(retried_if_busy("a", "bug", "ok"))  # A KeyError has no status.
    assert len(world.calls["a"]) == 1
    assert runner.passed_through(ran.error, world.raised[0])


@pytest.mark.parametrize("last", ["gone", "bug"])
def test_g12_both_the_classes_and_the_predicate_must_agree(runner, last):
    retry = Retry(on=Flaky, when=lambda error: "410" not in str(error), attempts=5, initial=0)
    ran = runner(do("a", "raise", last, "ok"), retry=retry)
    assert len(world.calls["a"]) == 2
    assert runner.passed_through(ran.error, world.raised[-1])


def test_g12_attempts_may_have_no_limit(runner):
    ran = runner(do("a", *["raise"] * 6, "ok"), retry=Retry(on=Flaky, attempts=None, initial=0))
    assert ran.result == Success("a")
    assert [info.attempt for info in world.calls["a"]] == [1, 2, 3, 4, 5, 6, 7]


def test_g12_within_ends_attempts_that_have_no_limit(runner):
    ran = runner(do("a", "raise"), retry=Retry(on=Flaky, attempts=None, initial=0.4, factor=1, within=1.5))
    assert 2 <= len(world.calls["a"]) <= 5  # Jitter may take a fifth off each wait.
    assert runner.passed_through(ran.error, world.raised[-1])


def test_g12_no_attempt_is_waited_for_that_would_start_too_late(runner):
    ran = runner(do("a", "raise", "ok"), retry=Retry(on=Flaky, initial=600, maximum=600, within=500))
    assert len(world.calls["a"]) == 1
    assert runner.passed_through(ran.error, world.raised[0])


def test_g12_within_does_not_cut_an_attempt_short(runner):
    assert runner(slowly("a"), retry=Retry(on=Flaky, initial=0, within=SLOW / 3)).result == Success("a")


def test_g14_depth_is_free(runner):
    chain = undoable("a")
    for _ in range(5_000):
        chain = chain.bind(succeed)
    assert runner(chain.bind(fail)).result == Failure("a")
    assert world.effects == ["a", "undo a"]


def test_g15_finally_runs_before_the_unwind_and_cannot_swallow(runner):
    @saga
    def body():
        try:
            yield from undoable("a")
            yield from do("b", "refuse")
        finally:
            yield from do("clean up")
            return "swallowed"  # noqa: B012

    assert runner(body()).result == Failure(No("b"))
    assert world.effects == ["a", "clean up", "undo a"]


def test_g15_a_body_can_handle_a_steps_exception(runner):
    @saga
    def body():
        try:
            return (yield from do("a", "raise"))
        except Flaky as error:
            return (yield from do(f"after {error.status}"))

    assert runner(body()).result == Success("after 503")


def test_g16_a_bad_answer_is_a_type_error_and_is_not_retried(runner):
    ran = runner(misused().catch(TypeError, str), retry=Retry(on=Exception, initial=0))
    assert "the step 'misused' returned False" in ran.result.failure()
    assert world.effects == ["misused"]


def test_g17_observers_change_nothing_and_logs_hold_no_values(runner, caplog):
    def broken(event):
        raise RuntimeError("s3cret")

    ran = runner(in_turn(undoable("s3cret"), do("s3cret!", "raise")), observers=[broken])
    assert runner.passed_through(ran.error, world.raised[0])
    logged = [record.getMessage() for record in caplog.records if record.name == "saga_result"]
    assert logged
    assert "s3cret" not in " ".join(logged) + str(ran.journal) + ran.journal.to_mermaid()


PARCEL = Parcel(id=UUID(int=7), weight=Decimal("1.10"), colour=Colour.RED, sent=datetime(2020, 1, 2, tzinfo=UTC))
THINGS = [
    No("x"),
    Nope("x"),
    Never("x"),
    PARCEL,
    Colour.RED,
    Decimal("0.10"),
    PARCEL.sent,
    PARCEL.id,
    datetime(2030, 10, 27, 1, 30, tzinfo=ZoneInfo("America/Lima")),
    [Nope("x"), No("x")],
    {2: PARCEL},
    (1, "a"),
]


def test_arguments_values_and_errors_arrive_as_their_own_classes(runner):
    there_and_back = [give(thing).bind(refuse_with).lash(succeed) for thing in THINGS]
    arrived = runner(parallel(*there_and_back, limit=1)).result.unwrap()
    assert list(arrived) == world.effects == THINGS
    assert list(map(type, arrived)) == list(map(type, world.effects)) == list(map(type, THINGS))
    assert ZoneInfo("America/Lima") in [getattr(thing, "tzinfo", None) for thing in arrived]


def test_a_plain_steps_exception_arrives_as_itself(runner):
    error = runner(in_turn(undoable("a"), overdraw(Decimal("2.50")))).result.failure()
    assert (type(error), str(error), error.short_by) == (Overdrawn, "short by 2.50", Decimal("2.50"))
    assert world.effects == ["a", "undo a"]
