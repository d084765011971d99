"""What a check gives back: a `Report`, or a `SagaCheckError` with its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from saga_result._model.text import listing, printable
from saga_result.testing._trying.plans import Fault


@dataclass(frozen=True)
class Report:
    """What a check that passed has covered. `str(report)` says it in a few lines.

    `faults` counts the trials by the fault that each is about, and under `Fault.ORDER` all those in another order.
    `steps` and `undos` name the steps that ran. `unreached_undos` were pushed, but no fault made them run, so they are
    untested. `notes` tells of whatever else limited the check.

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

    `step` is the step or undo most likely at fault, or the saga if no one step is. `problem` reads on from that name.
    `trials` is how many failed so, `replay` reruns the shortest of them, and `details` shows it.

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
    """A saga failed its check. `findings` has one `Finding` for each cause, the shortest case first.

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
