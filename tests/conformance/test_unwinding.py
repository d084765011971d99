"""What a failed undo holds back, and which undos run at once, on every runner."""

import pytest
from returns.result import Failure, Success

from saga_result import Graph, RollbackError, fail, parallel, succeed, with_compensation
from tests.conformance.world import Flaky, No, do, in_turn, nested_run, undo, undo_in_pairs, undoable, world

in_either_order = pytest.mark.parametrize("parallel_undo", [False, "branches"])


def then_refuse(*steps):
    return in_turn(*steps, fail(No("end")))


def stubborn(name, *script, **options):
    """A step whose undo follows the script. By default it is refused once."""
    return undoable(name, undo_script=script or ("refuse", "ok"), **options)


def undone():
    return [effect.removeprefix("undo ") for effect in world.effects if effect.startswith("undo ")]


def failures(error):
    return [(each.step, type(each.error)) for each in error.failures]


@pytest.mark.parametrize(("word", "kind"), [("refuse", No), ("raise", Flaky)])
def test_g05_a_failed_undo_holds_back_the_earlier_ones(runner, word, kind):
    ran = runner(then_refuse(undoable("a"), stubborn("b", word), undoable("c")))
    assert isinstance(ran.error, RollbackError)
    assert (ran.error.cause, failures(ran.error)) == (No("end"), [("undo", kind)])
    assert undone() == ["c"]
    assert len(ran.error.pending) == len(ran.journal.pending) == 2


def test_g05_a_later_unwind_runs_the_failed_undo_and_then_the_held(runner):
    ran = runner(then_refuse(undoable("a"), stubborn("b"), undoable("c")), then_unwind=True)
    assert ran.later == Success(None)
    assert undone() == ["c", "b", "a"]


def test_g05_continue_runs_the_others_and_keeps_only_the_failed(runner):
    steps = then_refuse(undoable("a"), stubborn("b", "raise", "ok"), stubborn("c"))
    ran = runner(steps, on_undo_failure="continue", then_unwind=True)
    assert (ran.error.cause, failures(ran.error)) == (No("end"), [("undo", No), ("undo", Flaky)])
    assert len(ran.error.pending) == 2
    assert undone() == ["a", "c", "b"]


def test_g05_parallel_undo_holds_nothing_back(runner):
    ran = runner(then_refuse(undoable("a"), stubborn("b")), parallel_undo=True)
    assert (undone(), len(ran.error.pending)) == (["a"], 1)


@pytest.mark.parametrize(
    "options",
    [{"parallel_undo": True, "on_undo_failure": "hold"}, {"on_undo_failure": "stop"}, {"parallel_undo": "branch"}],
    ids=["True with hold", "stop", "branch"],
)
def test_g16_options_that_mean_nothing_are_refused_before_any_step(runner, options):
    assert isinstance(runner(undoable("a"), **options).error, ValueError)
    assert world.effects == []


@in_either_order
def test_g05_a_failed_undo_holds_its_branch_and_what_came_before_but_no_sibling(runner, parallel_undo):
    branches = parallel(undoable("left"), in_turn(undoable("b1"), stubborn("b2")), undoable("right"))
    ran = runner(then_refuse(undoable("before"), branches, undoable("after")), parallel_undo=parallel_undo)
    assert (undone()[0], sorted(undone()[1:])) == ("after", ["left", "right"])
    assert len(ran.error.pending) == 3


@in_either_order
def test_g05_a_failed_undo_after_a_group_holds_every_branch(runner, parallel_undo):
    ran = runner(then_refuse(parallel(undoable("a"), undoable("b")), stubborn("c")), parallel_undo=parallel_undo)
    assert (undone(), len(ran.error.pending)) == ([], 3)


def bucket_and_key(*script):
    """The bucket needs the key through a node that pushes nothing, and nothing needs the queue."""
    graph = Graph()
    key = graph.add("key", undoable("key"))
    graph.add("queue", undoable("queue"))
    policy = graph.add("policy", do("policy"), after=[key])
    graph.add("alias", undoable("alias"), after=[key])
    return graph.build(graph.add("bucket", stubborn("bucket", *script), after=[policy]))


@in_either_order
def test_g05_a_failed_undo_holds_the_nodes_that_it_needed_and_no_other(runner, parallel_undo):
    ran = runner(then_refuse(bucket_and_key()), parallel_undo=parallel_undo, then_unwind=True)
    assert len(ran.error.pending) == 2
    assert (sorted(undone()[:2]), undone()[2:]) == (["alias", "queue"], ["bucket", "key"])


@pytest.mark.parametrize(
    ("later", "gone"),
    [(True, ["alias", "queue"]), ({"on_undo_failure": "continue"}, ["alias", "queue", "key"])],
    ids=["hold", "continue"],
)
def test_g05_what_is_pending_remembers_its_forks(runner, later, gone):
    ran = runner(in_turn(bucket_and_key("refuse"), do("last", "raise")), then_unwind=later)
    assert len(ran.journal.pending) == 4
    assert (undone(), len(ran.later.pending)) == (gone, 4 - len(gone))


def test_g05_a_failed_undo_in_a_lash_holds_everything_and_skips_the_fallback(runner):
    attempt = then_refuse(undoable("b"), stubborn("c")).lash(lambda _: do("fallback"))
    ran = runner(in_turn(undoable("a"), attempt))
    assert (world.effects, len(ran.error.pending)) == (["a", "b", "c"], 3)


def test_g05_what_a_nested_run_leaves_pending_goes_on_top_unless_an_engine_stores_the_step(runner):
    ran = runner(in_turn(undoable("a"), nested_run()), then_unwind=True)
    if runner.durable:  # Only data leaves a step, so the step is in doubt and its undos are gone.
        assert (len(ran.journal.pending), ran.journal.in_doubt, undone()) == (1, ["nested_run"], ["a"])
    else:
        assert len(ran.error.pending) == len(ran.journal.pending) == 3
        assert undone() == ["c", "b", "a"]


def test_g05_an_undo_function_that_raises_is_called_again_only_by_a_later_unwind(runner):
    def broken(value):
        raise KeyError(value)

    steps = in_turn(undoable("a"), with_compensation(do("b"), broken))
    ran = runner(steps, compensate_on=(KeyError,), then_unwind=True)
    assert [type(each.error) for each in (*ran.error.failures, *ran.later.failures)] == [KeyError, KeyError]
    assert ran.error.failures[0].error is ran.error.cause
    assert ran.later.failures[0].error is not ran.error.cause
    assert (undone(), len(ran.error.pending)) == ([], 2)


def test_g05_an_undo_that_is_no_saga_holds_the_earlier_ones_and_is_never_pending(runner):
    ran = runner(in_turn(undoable("a"), with_compensation(do("b"), len)), compensate_on=(TypeError,))
    assert [type(each.error) for each in ran.error.failures] == [TypeError]
    assert (undone(), len(ran.error.pending), ran.journal.in_doubt) == ([], 1, ["do"])


def test_g09_branches_are_undone_at_once_between_what_came_after_and_before(runner):
    branches = parallel(undoable("a"), undoable("b", undo_after="undo a"), undoable("c", undo_after="undo b"))
    ran = runner(then_refuse(undoable("before"), branches, undoable("after")), parallel_undo="branches")
    assert ran.result == Failure(No("end"))
    assert undone() == ["after", "a", "b", "c", "before"]


def test_g09_a_node_is_undone_only_after_all_that_needed_it(runner):
    graph = Graph()
    base = graph.add("base", undoable("base"))
    graph.add("left", in_turn(undoable("left 1"), undoable("left 2")), after=[base])
    right = graph.add("right", undoable("right", undo_after="undo left 2"), after=[base])
    assert runner(then_refuse(graph.build(right)), parallel_undo="branches").result == Failure(No("end"))
    assert (undone()[0], sorted(undone()[1:3]), undone()[3:]) == ("left 2", ["left 1", "right"], ["base"])


def test_g09_a_node_is_undone_without_waiting_for_those_that_did_not_need_it(runner):
    """In rounds it starts beside them, and the next round waits for both."""
    order = ["top", "slow", "base"] if runner.in_rounds else ["top", "base", "slow"]
    graph = Graph()
    graph.add("top", undoable("top"), after=[graph.add("base", undoable("base"))])
    slow = graph.add("slow", undoable("slow", undo_after=f"undo {order[order.index('slow') - 1]}"))
    assert runner(then_refuse(graph.build(slow)), parallel_undo="branches").result == Failure(No("end"))
    assert undone() == order


def test_g09_branches_are_undone_within_their_limit(runner):
    branches = parallel(*[with_compensation(succeed(name), undo_in_pairs) for name in "abcd"], limit=2)
    assert runner(then_refuse(branches), parallel_undo="branches").result == Failure(No("end"))
    assert (sorted(undone()), world.most_running) == (list("abcd"), 2)


def test_g09_failures_are_listed_in_the_sequential_order_whatever_the_timing(runner):
    branches = parallel(stubborn("a", "raise"), stubborn("b", "bug", undo_after="undo a"))
    ran = runner(then_refuse(branches), parallel_undo="branches")
    assert [type(error) for error in world.raised] == [Flaky, KeyError]
    assert failures(ran.error) == [("undo", KeyError), ("undo", Flaky)]


def test_g09_branches_with_continue_go_on_past_a_failed_undo(runner):
    steps = then_refuse(with_compensation(do("before"), undo), bucket_and_key())
    ran = runner(steps, parallel_undo="branches", on_undo_failure="continue")
    assert (sorted(undone()[:3]), undone()[3:]) == (["alias", "key", "queue"], ["before"])
    assert len(ran.error.pending) == 1
