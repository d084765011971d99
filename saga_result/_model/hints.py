"""What a step's annotations declare, for the engines and the checker."""

import inspect
import typing
from collections.abc import Awaitable, Coroutine, Generator, Iterator
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Never, NoReturn, Union, get_args, get_origin

from returns.interfaces.specific.result import ResultLikeN
from returns.result import Failure, Success
from typing_extensions import Format, get_annotations

from saga_result._model.callables import default_name, layers
from saga_result._model.dropped import Work


def hints_of(function: object, *only: str) -> dict[str, Any]:
    """The resolved annotations of any callable. With `only`, the others may be beyond resolving."""
    try:
        return _resolved(function, only, {})
    except NameError as error:
        raise TypeError(
            f"the annotations of {default_name(function)!r} cannot be resolved ({error}): define or import "
            "their classes at the top of the module, not under TYPE_CHECKING or inside a function"
        ) from None


def _resolved(function: object, only: tuple[str, ...], extra: dict[str, object]) -> dict[str, Any]:
    *_, innermost = layers(function)
    made = {"return": innermost} if isinstance(innermost, type) else {}
    if not inspect.isroutine(innermost):
        innermost = innermost.__init__ if made else type(innermost).__call__
    # From Python 3.14 annotations are evaluated when they are read, and one unknown name would fail them all.
    written = get_annotations(innermost, format=Format.FORWARDREF)
    wanted = SimpleNamespace(__annotations__={name: written[name] for name in only or written if name in written})
    parameters = {each.__name__: each for each in getattr(innermost, "__type_params__", ())}
    return typing.get_type_hints(wanted, getattr(innermost, "__globals__", {}), parameters | extra) | made


def returned_by(function: object) -> tuple[list[Any], list[Any]]:
    """The types of a function's values and of its errors. With no return annotation, both are `[Any]`."""
    return outcomes(hints_of(function, "return").get("return", Any))


def members(hint: Any) -> Iterator[Any]:
    """The alternatives of a type, with unions and aliases opened. `Never` has none."""
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        for argument in get_args(hint):
            yield from members(argument)
    elif origin is Annotated:
        yield from members(get_args(hint)[0])
    elif hasattr(hint, "__supertype__"):
        yield from members(hint.__supertype__)
    elif type(origin or hint).__name__ == "TypeAliasType":
        value, given = hint.__value__, dict(zip(hint.__type_params__, get_args(hint), strict=False))
        free = getattr(value, "__parameters__", ())
        yield from members(value[tuple(given.get(name, Any) for name in free)] if free else given.get(value, value))
    elif hint not in (Never, NoReturn):
        yield NoneType if hint is None else hint


def outcomes(hint: Any) -> tuple[list[Any], list[Any]]:
    """Split a return annotation into the types of its values and of its errors. What it leaves open is `Any`."""
    values: list[Any] = []
    errors: list[Any] = []
    for member in members(hint):
        origin, arguments = get_origin(member) or member, get_args(member) or (Any, Any)
        if origin in (Awaitable, Coroutine):
            value, error = outcomes(arguments[-1])
        elif origin is Generator:
            value, error = [arguments[-1]], outcomes(arguments[0])[1]
        elif origin in (Success, Failure):
            value, error = ([arguments[0]], []) if origin is Success else ([], [arguments[0]])
        elif isinstance(origin, type) and issubclass(origin, Work | ResultLikeN) and len(arguments) >= 2:
            value, error = [arguments[0]], [arguments[1]]  # A third is the context of a `RequiresContextResult`.
        elif getattr(origin, "__module__", None) == "returns.context.requires_context":  # It is slow to import.
            value, error = outcomes(arguments[0])
        else:
            value, error = [member], [Any] if member is Any else []
        values += (one for each in value for one in members(each))
        errors += (one for each in error for one in members(each))
    return values, errors


def fails_with_anything(function: object) -> bool:
    """Whether its error type is `Exception` itself. Names in its annotation that cannot be resolved do not matter."""
    unknown: dict[str, object] = {}
    while True:
        try:
            hint = _resolved(function, ("return",), unknown).get("return")
            return any(error in (Exception, BaseException) for error in outcomes(hint)[1])
        except NameError as error:
            if error.name is None or error.name in unknown:
                return False
            unknown[error.name] = object
        except (AttributeError, SyntaxError, TypeError):  # It is no type at all.
            return False
