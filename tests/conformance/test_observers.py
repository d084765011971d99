"""An `Observer` of one's own, on every runner."""

from returns.result import Failure, Success

from saga_result import Observer, RunEnd, RunStart, State
from tests.conformance.recorder import Recorder
from tests.conformance.world import No, do, in_turn, undoable, world


class Listener(Recorder):
    hears_replays = True


class OnePerRun(Observer):
    hears_replays = True

    def __init__(self):
        self.made = []

    def attach(self, start):
        self.made.append(Listener())
        return self.made[-1]

    def finished(self):
        """What was heard in each pass that an engine did not cut short."""
        ended = [each.heard for each in self.made if each.heard and isinstance(each.heard[-1], RunEnd)]
        return [heard for heard in ended if heard[-1].outcome != "suspended"]


def refused():
    return in_turn(undoable("a"), do("b", "refuse"))


STATES = [State.RUNNING, State.DONE, State.RUNNING, State.REJECTED, State.UNDOING, State.UNDONE]


def test_g17_an_observer_that_hears_replays_hears_every_pass_whole(runner):
    observer = OnePerRun()
    runner(refused(), observers=[observer], label="order 7")
    assert len(observer.finished()) >= runner.passes
    for start, *events, end in observer.finished():
        assert isinstance(start, RunStart)
        assert (start.run_id, start.label) == (world.calls["a"][0].run_id, "order 7")
        assert [event.state for event in events] == STATES
        assert [event.key for event in events[::2]] == world.keys("a") + world.keys("b") + world.keys("undo a")
        assert (end.outcome, end.error) == ("rolled back", No("b"))


def test_g17_any_other_observer_hears_what_a_plain_function_does(runner):
    observer, events = Recorder(), []
    runner(refused(), observers=[observer, events.append])
    assert [each for each in observer.heard if not isinstance(each, RunStart | RunEnd)] == events
    assert (type(observer.heard[0]), type(observer.heard[-1])) == (RunStart, RunEnd)
    if not runner.repeats_events:
        assert [event.state for event in observer.heard[1:-1]] == STATES


def test_g04_the_end_of_a_run_says_what_stands(runner):
    observer = OnePerRun()
    runner(in_turn(undoable("a"), do("b", "lose")), observers=[observer])
    end = observer.finished()[0][-1]
    assert (end.outcome, len(end.pending), list(end.in_doubt)) == ("stopped", 1, ["do"])


def test_g17_every_hook_is_optional(runner):
    assert runner(do("a"), observers=[Observer()]).result == Success("a")


def test_g17_hooks_that_raise_change_nothing(runner):
    class Broken(Observer):
        def on_start(self, news):
            raise RuntimeError

        on_event = on_end = on_start

    assert runner(refused(), observers=[Broken()]).result == Failure(No("b"))
    assert world.effects == ["a", "undo a"]


def test_g17_attach_may_refuse_a_run_before_any_step(runner):
    class Closed(Observer):
        def attach(self, start):
            raise PermissionError

    assert isinstance(runner(do("a"), observers=[Closed()]).error, PermissionError)
    assert world.effects == []
