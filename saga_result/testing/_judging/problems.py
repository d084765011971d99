"""What a verdict is."""

from collections.abc import Sequence
from typing import NamedTuple

from saga_result.testing._trying.records import Trial
from saga_result.testing._trying.snapshots import Difference


class Blame(NamedTuple):
    step: str
    problem: str  # Reads on from the step's name.
    advice: str = ""


class Problem(NamedTuple):
    blame: Blame
    trial: Trial
    differences: Sequence[Difference] = ()
    expectation: str = ""  # What the snapshot was compared with.
    error: object = None


def forgotten(name: str, trial: Trial, where: str = "") -> Problem:
    return Problem(Blame(name, f"is built and never run{where}", "Put `yield from` before it."), trial)


def unreached(name: str, trial: Trial) -> Problem:
    advice = "Add a step that can fail after its action, as with `.bind(fail)` in the scenario, or remove the undo."
    return Problem(Blame(name, "is an undo that no fault reached, so it is untested", advice), trial)


def broken_invariant(trial: Trial) -> Problem | None:
    if trial.breach is None:
        return None
    if trial.breach.failed_undo is not None:
        advice = (
            "A run can stay like this until someone mends the undo. Order the steps so that each stop is safe, and "
            "let a failed undo hold back the earlier ones. If the state is safe, let the invariant allow for it."
        )
        return Problem(Blame(trial.breach.failed_undo, "fails, and leaves the invariant broken", advice), trial)
    if trial.struck:
        return Problem(Blame(trial.struck[-1].name, "is where a fault breaks the invariant"), trial)
    return Problem(Blame(trial.name, "breaks the invariant"), trial)
