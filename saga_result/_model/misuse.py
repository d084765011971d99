"""The words for a thing that stands where another should, with the likeliest fix."""

from types import CoroutineType, GeneratorType

from returns.result import Result

from saga_result._model.dropped import Work
from saga_result._model.text import type_name


def described(thing: object) -> str:
    """Say what arrived. The message that this goes into replaces the warning that it was never run."""
    if isinstance(thing, Work):
        thing._use()
        return f"the saga {thing._name()!r}"
    if isinstance(thing, CoroutineType):
        thing.close()
    if thing is None or isinstance(thing, bool):
        return repr(thing)
    if callable(thing) and hasattr(thing, "__name__"):
        return f"the function {thing.__name__!r}"
    return f"a value of type {type_name(thing)}"


def not_a_saga(problem: str, thing: object) -> TypeError:
    """The error for `thing` standing where a saga must."""
    if isinstance(thing, Result):
        fix = "put @step on the function that gave it, or use fail(...) or from_result(...) where there is no effect"
    elif isinstance(thing, GeneratorType):
        fix = "put @saga on the generator function"
    elif callable(thing):
        fix = "call it to get its saga, as in `fulfil(order)`"
    else:
        fix = "put @step or @plain_step on the function that gave it, or wrap a value in succeed(...)"
    return TypeError(f"{problem}, got {described(thing)}: {fix}")


def claim(saga: object, problem: str) -> None:
    """Check that the user gave a saga, and count it as used."""
    if not isinstance(saga, Work):
        raise not_a_saga(problem, saga)
    saga._use()
