"""`inject`: one saga, with chosen steps answered in their stead."""

from collections import Counter
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeVar

from returns.result import Failure, Result, Success

from saga_result._core.calls import Call
from saga_result._core.fiber import Fiber
from saga_result._core.scopes import Frame
from saga_result._model.retry import Retry
from saga_result._model.saga import AnySaga, Inspect, Saga, claim, described, leaf, name_of
from saga_result._model.step import Reply, Step, Verdict
from saga_result._model.text import printable
from saga_result._stack import entries
from saga_result.testing._menu import ByStep, name_of_key, step_or_name
from saga_result.testing._report import SagaCheckError, counted
from saga_result.testing._values import exception_of

T = TypeVar("T")
E = TypeVar("E")

Outcome = Result[object, object] | BaseException | type[BaseException]
Answers = Outcome | Sequence[Outcome | EllipsisType]
Script = dict[Step | str, Answers]


def inject(saga: Saga[T, E], outcomes: ByStep[Answers], /) -> Saga[T, E]:
    """Give `saga` with the outcomes of some of its steps and undos replaced. Keys are steps, or their names.

    A `Result` or an exception answers every call. A list answers successive calls, retries among them: `...` stands
    for the real call, and calls past its end are real. There is no wait before retrying an injected exception.
    Each run starts afresh, and ends in `SagaCheckError` if an outcome was never used.

    >>> from saga_result import Retry, plain_step, run
    >>> count = plain_step(len, retry=Retry(on=ConnectionError))
    >>> run(inject(count("abc"), {count: Failure("closed")}))
    <Failure: closed>
    >>> run(inject(count("abc"), {count: [ConnectionError(), ...]}))
    <Success: 3>
    """
    claim(saga, "inject needs a saga")
    if not isinstance(outcomes, Mapping):
        raise TypeError(f"inject needs a dict from steps to outcomes, got {described(outcomes)}")
    script = {step_or_name(key): _checked(step_or_name(key), answers) for key, answers in outcomes.items()}

    def enter(fiber: Fiber) -> AnySaga:
        run = fiber.run
        if not isinstance(stage := run.intercept, _Stage):
            stage = run.intercept = _Stage()
            run.audit, run.managed = stage.audit, True
        fiber.frames.append(stage.open(script, fiber))
        return saga

    return leaf(Inspect(), name_of(saga), enter)


def _checked(key: Step | str, answers: Answers) -> Answers:
    several = isinstance(answers, list | tuple)
    each: list[object] = list(answers) if isinstance(answers, list | tuple) else [answers]
    for answer in each:
        raises = issubclass(answer if isinstance(answer, type) else type(answer), BaseException)
        if not (raises or type(answer) in (Success, Failure) or (several and answer is ...)):
            raise TypeError(
                f"the outcome for {name_of_key(key)!r} must be a Success, a Failure, an exception or a list of those, "
                f"got {described(answer)}"
            )
    if all(answer is ... for answer in each):
        raise ValueError(f"the list for {name_of_key(key)!r} injects nothing: give it a Result or an exception")
    return tuple(answers) if isinstance(answers, list | tuple) else answers


class _Reach(Frame):
    """One entry into an injected saga. It covers the calls made meanwhile, and later the undos that they pushed."""

    def __init__(self, stage: "_Stage", script: Script, fiber: Fiber) -> None:
        self.stage = stage
        self.script = script
        self._below = {(entry[1], entry[2]) for entry in entries(fiber.stack)}

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        self.stage.running[fiber].pop()
        for entry in entries(fiber.stack):
            if (entry[1], entry[2]) not in self._below:
                self.stage.pushed.setdefault((entry[1], entry[2]), []).append(self.script)
        return outcome


class _Stage:
    """The injections of one run."""

    def __init__(self) -> None:
        self.running: dict[Fiber, list[Script]] = {}
        self.pushed: dict[tuple[Fiber, int], list[Script]] = {}
        self._scripts: dict[int, Script] = {}
        self._calls: Counter[tuple[int, Step | str]] = Counter()

    def open(self, script: Script, fiber: Fiber) -> _Reach:
        self._scripts[id(script)] = script
        self.running.setdefault(fiber, []).append(script)
        return _Reach(self, script, fiber)

    def __call__(self, call: Call) -> Reply | None:
        fiber: Fiber | None = call.fiber
        while fiber is not None:
            scripts = self.running.get(fiber, [])[::-1]
            if fiber.undoing and not (fiber.parent and fiber.parent.undoing is fiber.undoing):
                scripts += self.pushed.get((fiber.undoing.entry[1], fiber.undoing.entry[2]), ())
            for script in scripts:
                for key in (call.step, call.step.name):
                    if key in script and (reply := self._answer(call, script, key)):
                        return reply
            fiber = fiber.parent
        return None

    def _answer(self, call: Call, script: Script, key: Step | str) -> Reply | None:
        answers, turn = script[key], self._calls[id(script), key]
        self._calls[id(script), key] += 1
        answer = (answers[turn] if turn < len(answers) else ...) if isinstance(answers, Sequence) else answers
        if isinstance(answer, EllipsisType):
            return None
        if isinstance(answer, Success):
            return Reply(Verdict.DONE, answer.unwrap())
        if isinstance(answer, Result):
            return Reply(Verdict.REFUSED, answer.failure())
        if call.retry is not None:
            call.retry = Retry(on=call.retry.on, attempts=call.retry.attempts, initial=0)
        return call.step.raised(exception_of(answer) if isinstance(answer, type) else answer)

    def audit(self) -> Exception | None:
        unused = []
        for number, script in self._scripts.items():
            for key, answers in script.items():
                listed = answers if isinstance(answers, Sequence) else [answers]
                needed = max(turn for turn, answer in enumerate(listed, 1) if answer is not ...)
                if (calls := self._calls[number, key]) < needed:
                    how = f"called {counted(calls, 'time')}, and its list needs {needed}" if calls else "never called"
                    unused.append(f"{printable(name_of_key(key))} was {how}")
        return SagaCheckError(f"an injection never fired: {'; '.join(unused)}") if unused else None
