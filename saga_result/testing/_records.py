"""What happened in a trial."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from saga_result._core.observer import RunEnd
from saga_result._core.options import Policy
from saga_result._core.surroundings import Scope
from saga_result._errors import RollbackError
from saga_result._model.retry import Retry
from saga_result._model.saga import Precompensate
from saga_result._model.step import Reply, Step, Verdict
from saga_result.testing._plans import Plan, Strike
from saga_result.testing._scopes import Atlas, Reversal, outwards


class Site(NamedTuple):
    """Where a step was called."""

    step: Step
    position: str
    retry: Retry | None
    catches: tuple[type[Exception], ...]
    scope: Scope | None  # For a step of an undo, the `lash` that is unwinding, if any.
    undo: Reversal | None

    @property
    def lane(self) -> str:
        return self.position.rpartition("-")[0]

    @property
    def precompensated(self) -> bool:
        return any(isinstance(scope.node, Precompensate) for scope in outwards(self.scope))


@dataclass(slots=True, eq=False)
class Delivery:
    """One attempt at a step."""

    index: int
    site: Site
    reply: Reply
    ran: bool  # Whether the user's function was called.
    strike: Strike | None
    round: int  # 0 in the run itself, and then 1 for each unwind of what is pending.
    echo: bool = False  # The second of a duplicate, whose reply nobody hears.

    @property
    def name(self) -> str:
        return self.site.step.name

    @property
    def done(self) -> bool:
        return self.reply.verdict is Verdict.DONE

    @property
    def refused(self) -> bool:
        return self.reply.verdict is Verdict.REFUSED


@dataclass(eq=False)
class Trial:
    plan: Plan
    name: str
    policy: Policy
    atlas: Atlas = field(default_factory=Atlas)
    deliveries: list[Delivery] = field(default_factory=list)
    snapshots: dict[int, object] = field(default_factory=dict)  # By the number of deliveries made before each.
    choices: list[tuple[int, int]] = field(default_factory=list)  # Which waiting call went next, and of how many.
    ends: list[RunEnd] = field(default_factory=list)  # One for each round.
    drops: list[str] = field(default_factory=list)  # The sagas that were kept for later, and never run.
    holdup: RollbackError | None = None  # It names an undo that kept failing, and held back others that can succeed.
    broken_invariant: str | None = None

    @property
    def end(self) -> RunEnd:
        return self.ends[0]

    @property
    def succeeded(self) -> bool:
        return self.end.outcome == "committed"

    @property
    def final(self) -> object:
        return self.snapshots[len(self.deliveries)]

    @property
    def course(self) -> list[tuple[str, str, Verdict]]:
        return [(each.site.position, each.name, each.reply.verdict) for each in self.deliveries]

    @property
    def rollback_errors(self) -> list[RollbackError]:
        return [end.error for end in self.ends if end.raised and isinstance(end.error, RollbackError)]

    @cached_property
    def struck(self) -> list[Delivery]:
        """The first delivery that each strike hit."""
        first: dict[Strike, Delivery] = {}
        for each in self.deliveries:
            if each.strike is not None:
                first.setdefault(each.strike, each)
        return list(first.values())

    @cached_property
    def doubts(self) -> list[Delivery]:
        """The attempts at forward steps that ran and raised, with no later success."""
        raised = [each for each in self.deliveries if each.ran and not (each.done or each.refused or each.echo)]
        done = {each.site.position for each in self.deliveries if each.done} if raised else set()
        return [each for each in raised if each.site.undo is None and each.site.position not in done]

    @property
    def adrift(self) -> bool:
        """Whether the run stopped, claimed nothing, and named a step in doubt that only a person can settle."""
        return self.end.outcome == "stopped" and not all(each.site.precompensated for each in self.doubts)
