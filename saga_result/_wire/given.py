"""A step's value as it is given from outside, by an operator or in a message, checked against the step's annotation."""

import json
from collections.abc import Callable
from typing import Any, Union

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from saga_result._model.step import Step, declared

_LARGEST_SCHEMA = 8192  # It is stored beside the workflow.


def _adapter(step: Step) -> TypeAdapter[Any]:
    union: Any = Union[tuple(declared(step)[0] or [Any])]  # noqa: UP007
    return TypeAdapter(union)


def schema_of(step: Step) -> dict[str, Any]:
    """Lets a program without the user's code check a value. It allows anything where that cannot be done."""
    try:
        schema = _adapter(step).json_schema()
    except (PydanticUserError, TypeError):
        return {}
    return schema if len(json.dumps(schema, default=str)) <= _LARGEST_SCHEMA else {}


def value_for(step: Step, given: object) -> object:
    """`given` is plain JSON, with no tags. Raises `TypeError`, with no part of the value in its message."""
    return _checked(step, lambda adapter: adapter.validate_json(json.dumps(given)))


def message_for(step: Step, sent: object) -> object:
    """The same for any object."""
    return _checked(step, lambda adapter: adapter.validate_python(sent))


def _checked(step: Step, validate: Callable[[TypeAdapter[Any]], object]) -> object:
    try:
        return validate(_adapter(step))
    except ValidationError as error:
        problems = "; ".join(f"{(*each['loc'], 'value')[0]}: {each['type']}" for each in error.errors()[:5])
    except PydanticUserError:
        problems = "its type cannot be built from JSON"
    expected = " or ".join(getattr(hint, "__name__", str(hint)) for hint in declared(step)[0])
    raise TypeError(f"the value does not fit the step {step.name!r}, which gives {expected} ({problems})")
