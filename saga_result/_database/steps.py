"""Making a step of a function that works in a transaction."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from saga_result._database.delivery import Delivery
from saga_result._model.callables import default_name, is_async, is_generator
from saga_result._model.database import AS_FENCE
from saga_result._model.decorators import StepOptions, step
from saga_result._model.misuse import described
from saga_result._model.step import Mode, Store, step_of

# Opens a transaction and makes the delivery in it. It is given the function, which wants only the session, if any.
Deliver = Callable[[Delivery, Callable[..., Any]], Any]


def database_step(
    function: Any, options: StepOptions, store: Store, deliver: Deliver, *, awaits: bool, takes_session: bool
) -> Any:
    """`awaits` says whether `deliver`, and so the function, is `async def`."""
    signature = _checked_signature(function, awaits, takes_session)

    def attempt(*args: Any, **kwargs: Any) -> Any:
        if (objection := store.objection(definition.name)) is not None:  # On an engine, nothing has asked yet.
            raise objection
        delivery = Delivery(definition, is_fence=kwargs.pop(AS_FENCE, False))
        return deliver(delivery, lambda *session: function(*session, *args, **kwargs))

    async def attempt_async(*args: Any, **kwargs: Any) -> Any:
        return await attempt(*args, **kwargs)

    wrapper: Any = update_wrapper(attempt_async if awaits else attempt, function, updated=())
    wrapper.__signature__ = signature
    build: Any = step(wrapper, **options)
    definition = step_of(build)
    definition.store, definition.mode = store, Mode.NEVER
    return build


def _checked_signature(function: Any, awaits: bool, takes_session: bool) -> inspect.Signature:
    """The signature that callers see."""
    if not callable(function):
        raise TypeError(f"a step is made from a function, got {described(function)}: pass options by keyword")
    name = default_name(function)
    if is_generator(function):
        raise TypeError(f"the step {name!r} is a generator function, so calling it does nothing: use @saga")
    if is_async(function) != awaits:
        kind, fix = ("async", "async def") if awaits else ("not async", "def")
        raise TypeError(f"the transactions of this Database are {kind}, so write the step {name!r} with `{fix}`")
    signature = inspect.signature(function)
    if not takes_session:
        return signature
    parameters = list(signature.parameters.values())
    first = parameters[0] if parameters else None
    if first is None or first.kind > first.POSITIONAL_OR_KEYWORD or first.name in ("self", "cls"):
        raise TypeError(
            f"the step {name!r} must take the session as its first parameter; "
            "for a method, decorate it once it is bound, as in `db.step(shop.reserve)`"
        )
    return signature.replace(parameters=parameters[1:])
