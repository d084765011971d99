"""The faults that can strike one call."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from saga_result._core.options import Policy
from saga_result._model.step import Reply, Step, Verdict, declared, step_of
from saga_result.testing._plans import Fault
from saga_result.testing._records import Site
from saga_result.testing._values import examples_of, exception_of

V_co = TypeVar("V_co", covariant=True)

StepKey = Callable[..., object] | str


class ByStep(Protocol[V_co]):
    """A mapping from steps, or their names. `Mapping` itself would reject a dict whose keys have a narrower type."""

    def items(self) -> Iterable[tuple[StepKey, V_co]]: ...


class InjectedError(ConnectionError, TimeoutError):
    """What `check_saga` raises in a step's stead. Code that handles either of its bases handles it.

    >>> isinstance(InjectedError(), TimeoutError)
    True
    """


class Variant(NamedTuple):
    reply: Reply | None  # What the saga is told. None is the step's own answer.
    lasting: bool = False  # Whether it strikes every attempt, until the retries are spent.


class Menu:
    def __init__(self, failures: ByStep[Iterable[object]]) -> None:
        if not isinstance(failures, Mapping):
            raise TypeError(f"failures must map steps to lists of errors, got {type(failures).__name__}")
        self.given: dict[Step | str, list[object]] = {}
        for key, errors in failures.items():
            found = step_or_name(key)
            if isinstance(errors, str | bytes | type) or not isinstance(errors, Iterable):
                raise TypeError(f"the failures of {name_of_key(found)!r} must be a list of errors, got {errors!r}")
            self.given[found] = list(errors)

    def variants(self, kind: Fault, site: Site, policy: Policy) -> list[Variant]:
        undoing = site.undo is not None
        if kind is Fault.DUPLICATE:
            return [Variant(None)]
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
            try:
                hints = declared(step)[1] if step.fails is None else step.fails
                errors = [error for hint in dict.fromkeys(hints) for error in examples_of(hint)]
            except Exception as error:
                reason = str(error).partition("\n")[0] or type(error).__name__
                raise TypeError(
                    f"the declared errors of the step {step.name!r} cannot be built, so list them yourself, with "
                    f"failures={{{step.name!r}: [...]}} ({reason})"
                ) from None
        return [Variant(Reply(Verdict.REFUSED, error)) for error in errors]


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
