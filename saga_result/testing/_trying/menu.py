"""The faults that can strike one call."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, TypeVar

from saga_result._core.options import Policy
from saga_result._model.step import Reply, Step, Verdict, declared, step_of
from saga_result.testing._trying.plans import Fault, Strike
from saga_result.testing._trying.records import Delivery, Site
from saga_result.testing._trying.values import Maker, examples_of, exception_of
from saga_result.testing._trying.waits import other_answers

V_co = TypeVar("V_co", covariant=True)

_MOST_POINTS = 12  # Of one call. A fake may pass one for each row.

StepKey = Callable[..., object] | str


class ByStep(Protocol[V_co]):
    """A mapping from steps, or their names. `Mapping` itself would reject a dict whose keys have a narrower type."""

    def items(self) -> Iterable[tuple[StepKey, V_co]]: ...


class InjectedError(ConnectionError, TimeoutError):
    """What `check_saga` raises in a step's stead. Code that handles either of its bases handles it.

    Examples:
        >>> isinstance(InjectedError(), TimeoutError)
        True
    """


class Variant(NamedTuple):
    reply: Reply | None  # What the saga is told. None is the step's own answer.
    lasting: bool = False  # Whether it strikes every attempt, until the retries are spent.
    twice: bool = False  # Whether the step is delivered again, and the saga hears only of that.


class Menu:
    def __init__(self, failures: ByStep[Iterable[object]]) -> None:
        if not isinstance(failures, Mapping):
            raise TypeError(f"failures must map steps to lists of errors, got {type(failures).__name__}")
        self.given: dict[Step | str, list[object]] = {}
        self.unbuilt: dict[str, None] = {}  # The declared errors that could not be built.
        self._declared: dict[Step, list[Maker]] = {}
        for key, errors in failures.items():
            found = step_or_name(key)
            if isinstance(errors, str | bytes | type) or not isinstance(errors, Iterable):
                raise TypeError(f"the failures of {name_of_key(found)!r} must be a list of errors, got {errors!r}")
            self.given[found] = list(errors)

    def strikes(self, kind: Fault, delivery: Delivery, policy: Policy) -> Iterator[Strike]:
        """All those of one kind for a call, as a trial has seen it."""
        moments = {Fault.LATE: 1, Fault.CRASH: delivery.points, Fault.UNDO_FAILURE: delivery.points}.get(kind, 0)
        for moment in range(min(moments, _MOST_POINTS) + 1):
            first = Strike(kind, delivery.site.position, 0, moment)
            variants = self.variants(kind, delivery.site, policy, first.halfway)
            yield from (first._replace(variant=number) for number in range(len(variants)))

    def variants(self, kind: Fault, site: Site, policy: Policy, halfway: bool = False) -> list[Variant]:
        undoing = site.undo is not None
        if site.step.waits:
            return list(map(Variant, other_answers(site))) if kind is Fault.REFUSAL else []
        if halfway and kind is (Fault.UNDO_FAILURE if undoing else Fault.CRASH):
            crashes = _exceptions(site, policy)
            return crashes if undoing else [*crashes, Variant(crashes[0].reply, twice=True)]
        if kind is Fault.DUPLICATE:
            return [Variant(None, twice=True)]
        if kind is Fault.LATE and not undoing and (site.retry or site.timeout or site.precompensation):
            return _exceptions(site, policy)
        if kind is Fault.LOST_REPLY or (kind is Fault.CRASH and not undoing):
            return _exceptions(site, policy)
        if kind is Fault.UNDO_FAILURE and undoing:
            return _exceptions(site, policy) + self._refusals(site.step)
        if kind is Fault.REFUSAL and not undoing:
            return self._refusals(site.step)
        if kind is Fault.CANCELLATION and policy.compensate_on_cancel and not undoing:
            from asyncio import CancelledError

            return [Variant(Reply(Verdict.RAISED, CancelledError()))]
        return []

    def _refusals(self, step: Step) -> list[Variant]:
        errors = self.given.get(step, self.given.get(step.name))
        if errors is None:
            if step not in self._declared:
                self._declared[step] = self._makers(step)
            errors = [make() for make in self._declared[step]]
        return [Variant(Reply(Verdict.REFUSED, error)) for error in errors]

    def _makers(self, step: Step) -> list[Maker]:
        try:
            hints = declared(step)[1] if step.fails is None else step.fails
        except TypeError as error:
            raise TypeError(f"{error}. Or list its errors yourself, with failures={{{step.name!r}: [...]}}") from None
        makers: list[Maker] = []
        for hint in dict.fromkeys(hints):
            try:
                makers += examples_of(hint)
            except Exception:
                self.unbuilt[f"{getattr(hint, '__name__', hint)} of {step.name}"] = None
        return makers


def step_or_name(key: StepKey) -> Step | str:
    return key if isinstance(key, str) else step_of(key)


def name_of_key(key: Step | str) -> str:
    return key if isinstance(key, str) else key.name


def _exceptions(site: Site, policy: Policy) -> list[Variant]:
    """One for each class that the saga treats in a way of its own."""
    retried = site.retry.on if site.retry and site.retry.attempts != 1 else ()
    named = (*retried, *site.catches, *(() if site.undo else policy.compensate_on))
    kinds = [
        kind
        for kind in dict.fromkeys(named)
        if not issubclass(InjectedError, kind) and not issubclass(kind, site.step.fails or ())
    ]
    return [
        Variant(Reply(Verdict.RAISED, exception), lasting)
        for exception in (InjectedError("injected by check_saga"), *map(exception_of, kinds))
        for lasting in ((False, True) if isinstance(exception, retried) else (False,))
    ]
