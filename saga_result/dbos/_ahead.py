"""Knowing which steps may have landed without a checkpoint.

DBOS records a step only once it has ended. If the process dies before that, and the next one runs other code, the saga
may never ask for that step again, and would unwind past it. So each step is written down before it starts.

A write for each step would double what a saga costs. So one write also lists the steps that have always come next in
this process, and those need none of their own. A wrong guess costs a write, and never an undo.
"""

from collections import deque
from collections.abc import Iterator

from saga_result._engine import DONE, REFUSED, UNSENT, Call, Item, Reply, Run
from saga_result.dbos._notes import FLIGHT, Begun, Flight
from saga_result.dbos._start import Start

_MOST_GUESSES = 100  # In one write.
_MOST_LEARNED = 20_000

# By kind of saga and key, the name and key of the step that has always come next, or None. Keys lack the run's id.
_successors: dict[tuple[str, str], tuple[str, str] | None] = {}


class Ahead:
    """What must be written before the next step starts, and what an earlier execution has left unanswered."""

    def __init__(self, kind: str, start: Start) -> None:
        """`kind` is the same for the sagas that are likely to take the same steps."""
        self.changed = False  # Whether what is written no longer covers the steps that may start, or covers too many.
        self._kind, self._run_id, self._position = kind, start.run_id, start.past.position
        self._inherited = {each["key"]: each for each in start.unanswered}
        # A saga at a new position answers for the keys of any other, since a deploy may have moved it from there.
        self._answers_for = "" if start.past.position > start.past.last else start.run_id
        self._doubted = [each for each in self._inherited.values() if "doubted_at" in each]
        self._doubted_up_to = 0
        self._running: dict[str, Begun] = {}
        self._undoing: set[str] = set()
        stored = start.past.written.get(FLIGHT, {}).get("undoing", ())
        self.owed = {key for key in stored if key.startswith(start.run_id) and key not in start.past.kept}  # Undos.
        self._expected: deque[tuple[str, str]] = deque()
        self._latest = ""  # The key of the step that the expected ones follow.
        self._succeeded: str | None = None  # The same, without the run's id, once that step has succeeded.

    def flight(self, after: int) -> Flight:
        self.changed = False
        unanswered = {**self._inherited, **self._running}
        steps = self._doubted + [each for each in unanswered.values() if "doubted_at" not in each]
        undoing, then = sorted(self._undoing | self.owed), list(self._expected)
        return {"after": after, "steps": steps, "latest": self._latest, "then": then, "undoing": undoing}

    def begin(self, call: Call) -> None:
        key, acts = call.place.key, call.lane.undoing is None and not call.step.waits
        step = (call.step.name, key.removeprefix(self._run_id)) if _can_be_guessed(call) else None
        self._learn(call.lane.run, step)
        if self._expected and self._expected[0] == step:
            self._expected.popleft()
        elif acts or self._expected:
            self._expected, self.changed = deque(self._guesses(step[1]) if step else ()), True
        if acts:
            self._running[key], self._latest = {"name": call.step.name, "key": key}, key
        elif call.lane.undoing is not None and not call.step.waits:
            self._undoing.add(key)  # An unwind begins with a write anyway, and after that its checkpoints show it.
            self.owed.discard(key)

    def end(self, call: Call, reply: Reply) -> None:
        key = call.place.key
        self._running.pop(key, None)
        self._undoing.discard(key)
        self._succeeded = key.removeprefix(self._run_id) if reply.verdict is DONE and _can_be_guessed(call) else None
        if self._inherited and reply.verdict is not UNSENT:
            self._inherited.pop(key, None)
            if reply.verdict is REFUSED:
                self._rule_out_after(key)

    def finish(self, run: Run) -> None:
        """The saga will ask for no more steps."""
        self._learn(run, None)
        self.changed |= bool(self._expected)
        self._expected.clear()

    def doubt(self, checkpoint: int, *, caught_up: bool) -> None:
        """The saga is about to unwind or to end, so what it has not asked for again is in doubt.

        A replay must doubt the same steps at the same point, so the point is kept with them.
        """
        self._doubted_up_to = max(checkpoint, self._position)
        for each in self._inherited.values() if caught_up else ():
            if "doubted_at" not in each and each["key"].startswith(self._answers_for):
                each["doubted_at"], self.changed = self._doubted_up_to, True
                self._doubted.append(each)

    def in_doubt(self) -> list[Item]:
        return [
            {"name": each["name"], "key": key}
            for key, each in self._inherited.items()
            if self._position <= each.get("doubted_at", 0) <= self._doubted_up_to
        ]

    def _rule_out_after(self, refused: str) -> None:
        """A key always gets the same answer, so the earlier execution did not get past this step either."""
        unreached = {refused}
        for key, each in list(self._inherited.items()):
            if each.get("follows") in unreached:
                unreached.add(key)
                del self._inherited[key]

    def _learn(self, run: Run, step: tuple[str, str] | None) -> None:
        previous, self._succeeded = self._succeeded, None
        if previous is None or run.expiry is not None:
            return
        edge = (self._kind, previous)
        if edge in _successors or len(_successors) < _MOST_LEARNED:
            _successors[edge] = step if _successors.get(edge, step) == step else None

    def _guesses(self, key: str) -> Iterator[tuple[str, str]]:
        for _ in range(_MOST_GUESSES):
            if (step := _successors.get((self._kind, key))) is None:
                return
            yield step
            key = step[1]


def _can_be_guessed(call: Call) -> bool:
    """The keys of branches and undos differ from run to run, and a deadline may stop a saga before any step."""
    return call.lane.parent is None and not call.step.waits and call.lane.run.expiry is None
