"""`Database` for Django."""

from collections.abc import Callable, Hashable
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, Never, ParamSpec, Protocol, TypeVar, Unpack, overload

from django.utils.connection import ConnectionDoesNotExist
from returns.result import Result

from saga_result._database import table
from saga_result._database.delivery import Delivery
from saga_result._database.steps import database_step
from saga_result._model import checks
from saga_result._model.decorators import StepOptions
from saga_result._model.saga import Saga
from saga_result.django._transaction import is_in_transaction, opened

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")


class AtomicStepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Result[T, E]], /) -> Callable[P, Saga[T, E]]: ...
    @overload
    def __call__(self, function: Callable[P, None], /) -> Callable[P, Saga[None, Never]]: ...


class _Store(NamedTuple):
    using: str

    @property
    def table(self) -> Hashable:
        return self

    def objection(self, step: str) -> Exception | None:
        try:
            if not is_in_transaction(self.using):
                return None
        except (ConnectionDoesNotExist, TypeError) as error:
            return error
        return RuntimeError(
            f"the step {step!r} was not run, because its caller is in a transaction, whose rollback would undo the "
            "step a second time: run it outside `atomic`. Under ATOMIC_REQUESTS, mark the view @non_atomic_requests"
        )


class Database:
    """Makes steps that take effect exactly once on PostgreSQL or SQLite, however often they are delivered.

    Add `"saga_result.django"` to `INSTALLED_APPS`, and `migrate` creates the key table.

    Args:
        using: The alias, in `DATABASES`, that the steps write to.

    Raises:
        TypeError: `using` is not a string.
        ValueError: It is empty.

    Examples:
        >>> db = Database()
        >>> @db.step
        ... def release(order_id: int) -> None: ...
        >>> release.__name__
        'release'
    """

    def __init__(self, using: str = "default") -> None:
        self._store = _Store(checks.name("a Database's alias", using))

    @overload
    def step(
        self, function: Callable[P, Result[T, E]], /, **options: Unpack[StepOptions]
    ) -> Callable[P, Saga[T, E]]: ...
    @overload
    def step(
        self, function: Callable[P, None], /, **options: Unpack[StepOptions]
    ) -> Callable[P, Saga[None, Never]]: ...
    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> AtomicStepDecorator: ...
    def step(self, function: Any = None, /, **options: Unpack[StepOptions]) -> Any:
        """`@step` for a `def` function or method, each attempt of which is an `atomic` block of its own.

        A `Success` commits the writes, the key and the answer together. A `Failure` discards the writes and keeps the
        answer. A repeated key gets that answer. As the precompensation of a step on the same alias, it is a fence: it
        runs only if that step has landed, and otherwise bars it from landing.

        The step raises `RuntimeError`, without running, if its caller is inside `atomic`.

        Args:
            function: It returns a `Result` or `None`. Leave it out to give options only.
            **options: Those of `saga_result.step`.

        Returns:
            A function that takes the same arguments and gives a `Saga`. Without `function`, a decorator.

        Raises:
            TypeError: The function is `async def`, or is a generator.
        """
        if function is None:
            return partial(self.step, **options)
        return database_step(function, options, self._store, self._deliver, awaits=False, takes_session=False)

    def prune(self, older_than: float | timedelta) -> int:
        """Delete old keys, in batches that each have a transaction of their own.

        A step whose key is gone can take effect again, so keep keys for longer than any saga may stay unfinished.

        Args:
            older_than: The age from which a key is deleted, in seconds or as a `timedelta`.

        Returns:
            The number of keys deleted.

        Raises:
            TypeError: `older_than` is neither a number nor a `timedelta`.
            ValueError: It is negative, or not finite.
        """
        with opened(self._store.using) as transaction:
            return table.prune(transaction, older_than)

    def _deliver(self, delivery: Delivery, function: Callable[[], object]) -> object:
        with opened(self._store.using) as transaction:
            return delivery.make(transaction, function)
