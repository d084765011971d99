"""What a check gives back: a `Report`, or a `SagaCheckError` with its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from saga_result._model.text import listing, printable
from saga_result.testing._trying.plans import Fault


@dataclass(frozen=True)
class Report:
    """What a check that passed has covered. `str(report)` says it in a few lines.

    Attributes:
        saga: The saga's name.
        trials: How many trials ran.
        faults: The number of trials about each fault. `Fault.ORDER` counts all those in another order.
        steps: The names of the steps that ran.
        undos: The names of the undos' steps that ran.
        unreached_undos: Undos that were pushed, and that no fault made run. They are untested.
        notes: Whatever else limited the check.

    Examples:
        >>> print(Report("fulfil", 3, {Fault.CRASH: 2}, ("reserve", "ship"), ("release",), ("recall",), ()))
        fulfil: 3 trials passed (crash 2)
        steps: reserve, ship
        undos: release
        undos never reached: recall
    """

    saga: str
    trials: int
    faults: Mapping[Fault, int]
    steps: tuple[str, ...]
    undos: tuple[str, ...]
    unreached_undos: tuple[str, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        kinds = ", ".join(f"{kind.replace('_', ' ')} {count}" for kind, count in self.faults.items())
        lines = [
            f"{printable(self.saga)}: {counted(self.trials, 'trial')} passed ({kinds or 'no fault'})",
            f"steps: {listing(self.steps)}",
            f"undos: {listing(self.undos)}",
        ]
        if self.unreached_undos:
            lines.append(f"undos never reached: {listing(self.unreached_undos)}")
        return "\n".join([*lines, *self.notes])


@dataclass(frozen=True)
class Finding:
    """One cause of failed trials.

    Attributes:
        step: The step or undo most likely at fault, or the saga if no one step is.
        problem: What is wrong, in words that read on from that name.
        trials: How many trials failed in this way.
        replay: Give it to `check_saga(setup, replay=...)` to run the shortest of them again.
        details: That trial's fault, timeline and differences, as text.

    Examples:
        >>> print(Finding("release", "raises KeyError('4A')", 2, "refusal@2", "Timeline: ..."))
        release raises KeyError('4A')
        <BLANKLINE>
        Timeline: ...
    """

    step: str
    problem: str
    trials: int
    replay: str
    details: str

    def __str__(self) -> str:
        return f"{printable(f'{self.step} {self.problem}')}\n\n{self.details}"


class SagaCheckError(AssertionError):
    """A saga failed its check.

    Attributes:
        findings: One for each cause, the shortest case first.

    Examples:
        >>> from saga_result import succeed
        >>> from saga_result.testing import Scenario, check_saga
        >>> try:
        ...     check_saga(lambda: Scenario(succeed(1), snapshot=dict))
        ... except SagaCheckError as error:
        ...     error.findings[0].problem
        'runs no step, so there is nothing to check'
    """

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
