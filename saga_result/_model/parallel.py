"""`parallel`: independent branches."""

from typing import TypeVar, overload

from saga_result._model import checks
from saga_result._model.misuse import claim
from saga_result._model.saga import AnySaga, Branch, Branches, Saga, name_of, named

T1 = TypeVar("T1")
T2 = TypeVar("T2")
T3 = TypeVar("T3")
T4 = TypeVar("T4")
T5 = TypeVar("T5")
T6 = TypeVar("T6")
E1 = TypeVar("E1")
E2 = TypeVar("E2")
E3 = TypeVar("E3")
E4 = TypeVar("E4")
E5 = TypeVar("E5")
E6 = TypeVar("E6")


@overload
def parallel(s1: Saga[T1, E1], /, *, limit: int | None = None) -> Saga[tuple[T1], E1]: ...
@overload
def parallel(s1: Saga[T1, E1], s2: Saga[T2, E2], /, *, limit: int | None = None) -> Saga[tuple[T1, T2], E1 | E2]: ...
@overload
def parallel(
    s1: Saga[T1, E1], s2: Saga[T2, E2], s3: Saga[T3, E3], /, *, limit: int | None = None
) -> Saga[tuple[T1, T2, T3], E1 | E2 | E3]: ...
@overload
def parallel(
    s1: Saga[T1, E1], s2: Saga[T2, E2], s3: Saga[T3, E3], s4: Saga[T4, E4], /, *, limit: int | None = None
) -> Saga[tuple[T1, T2, T3, T4], E1 | E2 | E3 | E4]: ...
@overload
def parallel(
    s1: Saga[T1, E1],
    s2: Saga[T2, E2],
    s3: Saga[T3, E3],
    s4: Saga[T4, E4],
    s5: Saga[T5, E5],
    /,
    *,
    limit: int | None = None,
) -> Saga[tuple[T1, T2, T3, T4, T5], E1 | E2 | E3 | E4 | E5]: ...
@overload
def parallel(
    s1: Saga[T1, E1],
    s2: Saga[T2, E2],
    s3: Saga[T3, E3],
    s4: Saga[T4, E4],
    s5: Saga[T5, E5],
    s6: Saga[T6, E6],
    /,
    *,
    limit: int | None = None,
) -> Saga[tuple[T1, T2, T3, T4, T5, T6], E1 | E2 | E3 | E4 | E5 | E6]: ...
@overload
def parallel(*sagas: Saga[T1, E1], limit: int | None = None) -> Saga[tuple[T1, ...], E1]: ...
def parallel(*sagas: AnySaga, limit: int | None = None) -> AnySaga:
    """Run independent branches at once.

    A branch that has started runs to its end, and a failure keeps the others from starting. Later branches are undone
    first, whichever finished first.

    Args:
        *sagas: The branches. Up to six keep their own types.
        limit: The most that run at a time. None is no limit.

    Returns:
        A saga that gives a tuple of their values, in the order given.

    Raises:
        TypeError: A branch is not a saga.
        ValueError: `limit` is less than 1.

    Examples:
        >>> from saga_result import run, succeed
        >>> run(parallel(succeed("hotel"), succeed("flight")))
        <Success: ('hotel', 'flight')>
    """
    for saga in sagas:
        claim(saga, "each branch of parallel must be a saga (spread a list with *)")
    return group_of("parallel", tuple([Branch(name_of(saga), saga) for saga in sagas]), limit, None)


def group_of(name: str, branches: tuple[Branch, ...], limit: int | None, gives: int | None) -> AnySaga:
    if limit is not None:
        checks.count("limit", limit)
    node = named(Branches(), name)
    node.branches, node.limit, node.gives = branches, limit, gives
    return node
