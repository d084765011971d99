"""A timeout inside the block of a `SagaScope`, which cancels a saga and then takes the cancellation back.

The run stays cancelled, but nobody outside the block expects a `CancelledError`, so it ends in a `TimeoutError`.
"""

from saga_result._core.bodies import leaves

_FIX = "to go on after a slow step, give the step a timeout="


def cut_short(cancellation: BaseException, *, went_on: bool) -> TimeoutError:
    """`went_on` says that the block has answered the timeout with other sagas, which an unwind might contradict."""
    problem = "a timeout or a task group inside the block cancelled a saga of this SagaScope"
    if went_on:
        return TimeoutError(f"{problem}, and the block went on with other steps, so the log says what stands: {_FIX}")
    error = TimeoutError(f"{problem}, so its run cannot go on: {_FIX}")
    error.__cause__ = cancellation
    return error


def only_echoes(exception: BaseException, cancellation: BaseException, from_a_saga: BaseException | None) -> bool:
    """Whether it is just what the timeout made of the cancellation, and so no second failure."""
    return all(
        isinstance(each, TimeoutError)
        and (each.__cause__ or each.__context__) is cancellation
        and each is not from_a_saga
        for each in leaves(exception)
    )
