"""`inject`: one saga, with chosen steps answered in their stead."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from types import EllipsisType
from typing import TypeVar

from returns.result import Failure, Result, Success

from saga_result._model.misuse import claim, described
from saga_result._model.saga import Intercept, Saga
from saga_result._model.step import Reply, Step, Verdict
from saga_result._model.text import printable
from saga_result.testing._reporting.report import SagaCheckError, counted
from saga_result.testing._trying.lab import current_trial
from saga_result.testing._trying.menu import ByStep, name_of_key, step_or_name
from saga_result.testing._trying.values import exception_of

T = TypeVar("T")
E = TypeVar("E")

Answer = Result[object, object] | BaseException | type[BaseException]
Answers = Answer | Sequence[Answer | EllipsisType]
Script = dict[Step | str, Answers]


def inject(saga: Saga[T, E], outcomes: ByStep[Answers], /) -> Saga[T, E]:
    """Replace the outcomes of some of a saga's steps and undos, to test one chosen failure.

    There is no wait before retrying an injected exception.

    Args:
        saga: The saga to change.
        outcomes: For a step or its name, a `Result` or an exception that answers every call. A list answers successive
            calls, retries among them: `...` stands for the real call, and calls past its end are real.

    Returns:
        A saga for `run` or `run_async`. Each run starts afresh, and raises `SagaCheckError` if an outcome was never
            used.

    Raises:
        TypeError: An outcome is not a `Result`, an exception or a list of those.
        ValueError: A list injects nothing.

    Examples:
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
    node = Intercept()
    node.source, node.make_hook = saga, partial(_Prompter, script)
    return node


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


class _Prompter:
    """The `Hook` of one injection, for one run."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._calls: Counter[Step | str] = Counter()

    def answer(self, step: Step) -> Reply | None:
        return self._next(step, step) or self._next(step, step.name)

    def _next(self, step: Step, key: Step | str) -> Reply | None:
        answers, turn = self._script.get(key, ()), self._calls[key]
        self._calls[key] += 1
        answer = (answers[turn] if turn < len(answers) else ...) if isinstance(answers, Sequence) else answers
        if isinstance(answer, EllipsisType):
            return None
        if isinstance(answer, Success):
            return Reply(Verdict.DONE, answer.unwrap())
        if isinstance(answer, Result):
            return Reply(Verdict.REFUSED, answer.failure())
        return step.raised(exception_of(answer) if isinstance(answer, type) else answer)

    def check(self) -> Exception | None:
        if (trial := current_trial.get()) and (trial.plan.strikes or len(trial.cast) > 1):
            return None  # A fault, or another run, may rightly keep an injection from firing.
        unused = []
        for key, answers in self._script.items():
            listed = answers if isinstance(answers, Sequence) else [answers]
            needed = max(turn for turn, answer in enumerate(listed, 1) if answer is not ...)
            if (calls := self._calls[key]) < needed:
                how = f"called {counted(calls, 'time')}, and its list needs {needed}" if calls else "never called"
                unused.append(f"{printable(name_of_key(key))} was {how}")
        return SagaCheckError(f"an injection never fired: {'; '.join(unused)}") if unused else None
