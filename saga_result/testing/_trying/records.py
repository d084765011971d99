"""What happened in a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from saga_result._core.observer import RunEnd
from saga_result._core.options import Policy
from saga_result._core.surroundings import Scope
from saga_result._errors import RollbackError
from saga_result._model.retry import Retry
from saga_result._model.saga import Precompensate
from saga_result._model.step import DONE, REFUSED, Reply, Step, Verdict
from saga_result.testing._trying.atlas import Atlas, Reversal, outwards
from saga_result.testing._trying.plans import Fault, Plan, Strike
from saga_result.testing._trying.snapshots import Difference


class Site(NamedTuple):
    """Where a step was called."""

    run: str  # Its letter.
    step: Step
    position: str
    args: tuple[object, ...]
    retry: Retry | None
    timeout: float | None
    catches: tuple[type[Exception], ...]
    scope: Scope | None  # For a step of an undo, the `lash` that is unwinding, if any.
    undo: Reversal | None
    pivots: int  # How many had succeeded by then.

    @property
    def lane(self) -> str:
        return self.position.rpartition("-")[0]

    @property
    def precompensation(self) -> Precompensate | None:
        """The nearest one around it."""
        return next((each.node for each in outwards(self.scope) if isinstance(each.node, Precompensate)), None)


@dataclass(slots=True, eq=False)
class Delivery:
    """One attempt at a step, or a second copy of one."""

    site: Site
    round: int  # 0 in the run itself, and then 1 for each unwind of what is pending.
    strike: Strike | None
    echo: bool = False  # Whether it is the second copy: of a duplicate, or of a request that lands late.
    heard: bool = True  # Whether the saga gets its reply.
    own: Reply | None = None  # What the user's function answered, if it was called.
    points: int = 0  # How many fault points that came to.
    reply: Reply = field(init=False)  # `own`, or what a fault put in its place.
    index: int = field(init=False)

    @property
    def name(self) -> str:
        return self.site.step.name

    @property
    def ran(self) -> bool:
        return self.own is not None

    @property
    def done(self) -> bool:
        return self.reply.verdict is DONE

    @property
    def refused(self) -> bool:
        return self.reply.verdict is REFUSED

    @property
    def fault(self) -> Fault | None:
        return self.strike.kind if self.strike else None


def doubts_among(deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Those of forward steps that may have taken effect, where the saga never heard of a success."""
    settled = {each.site.position for each in deliveries if each.heard and each.done}
    unsettled = [each for each in deliveries if each.site.undo is None and each.site.position not in settled]
    return [each for each in unsettled if (each.ran or each.fault is Fault.LATE) and not each.refused]


@dataclass(eq=False)
class Story:
    """How one run of a trial went."""

    letter: str
    name: str
    ends: list[RunEnd] = field(default_factory=list)  # One for each round, and...
    ended_at: list[int] = field(default_factory=list)  # ...how many deliveries the trial had made by then.
    adrift: bool = False  # Whether it stopped, claimed nothing, and left a doubt that only a person can settle.
    forced: bool = False  # Whether its held undos were run after all, since the one before them kept failing.
    holdup: RollbackError | None = None  # It names that undo, if some of the held ones then succeeded.

    def ended(self, end: RunEnd, deliveries: Sequence[Delivery]) -> None:
        if not self.ends and end.outcome == "stopped":
            doubts = doubts_among([each for each in deliveries if each.site.run == self.letter])
            self.adrift = not all(each.site.precompensation for each in doubts)
        self.adrift |= end.outcome == "unfinished"  # Nothing is to be restored: a person must finish it.
        self.ends.append(end)
        self.ended_at.append(len(deliveries))

    @property
    def succeeded(self) -> bool:
        return self.ends[0].outcome == "committed"

    @property
    def rollback_errors(self) -> list[RollbackError]:
        return [end.error for end in self.ends if end.raised and isinstance(end.error, RollbackError)]


class Breach(NamedTuple):
    """The invariant did not hold."""

    why: str
    state: object
    failed_undo: str | None  # The one that the run had stopped at, if it was not over.


class Asked(NamedTuple):
    """A call that a body made."""

    position: str
    name: str
    in_undo: bool
    live: dict[int | str, object]  # Its arguments, and...
    data: Any  # ...a copy of the plain data in them.


class Divergence(NamedTuple):
    """A replay made another call than the run had. None is no call."""

    expected: Asked | None
    found: Asked | None


@dataclass(eq=False)
class Replays:
    """What storing a run's answers, and replaying it on them, has shown."""

    unstored: tuple[str, Exception] | None = None  # A step, and why its answer could not be stored.
    rebuilt: list[tuple[str, object, Exception]] = field(default_factory=list)  # A step, its exception, and the copy.
    forgotten: dict[str, None] = field(default_factory=dict)  # The attributes that restarts have lost.
    divergence: Divergence | None = None
    effects: Sequence[Difference] = ()  # What a replay did to the world.
    after: str = ""  # The step after which one of those two was seen.


@dataclass(eq=False)
class Trial:
    plan: Plan
    policy: Policy
    cast: str  # The letters of all the scenario's runs.
    stories: list[Story]  # Of those that took part.
    has_snapshot: bool
    has_invariant: bool
    atlas: Atlas = field(default_factory=Atlas)
    deliveries: list[Delivery] = field(default_factory=list)
    snapshots: dict[int, object] = field(default_factory=dict)  # By the number of deliveries made before each.
    choices: list[tuple[int, int]] = field(default_factory=list)  # Which waiting call went next, and of how many.
    drops: list[str] = field(default_factory=list)  # The sagas that were kept for later, and never run.
    breach: Breach | None = None
    replays: Replays = field(default_factory=Replays)

    @property
    def story(self) -> Story:
        """That of the first run, which is mostly the only one."""
        return self.stories[0]

    @property
    def name(self) -> str:
        return self.story.name

    @property
    def end(self) -> RunEnd:
        return self.story.ends[0]

    @property
    def outcomes(self) -> list[str]:
        return [story.ends[0].outcome for story in self.stories]

    @property
    def succeeded(self) -> bool:
        return all(story.succeeded for story in self.stories)

    @property
    def adrift(self) -> bool:
        return any(story.adrift for story in self.stories)

    @property
    def final(self) -> object:
        return self.snapshots[len(self.deliveries)]

    @property
    def course(self) -> list[tuple[str, str, Verdict]]:
        return [(each.site.position, each.name, each.reply.verdict) for each in self.deliveries]

    def of_run(self, letter: str) -> list[Delivery]:
        return [each for each in self.deliveries if each.site.run == letter]

    def at_position(self, position: str) -> list[Delivery]:
        return [each for each in self.deliveries if each.site.position == position]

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
        return doubts_among(self.deliveries)
