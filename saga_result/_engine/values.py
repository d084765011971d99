"""The value that an operator gives for a step, checked against a JSON Schema without any of the user's code."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from saga_result._errors import OperatorError
from saga_result._model.text import printable

_DEEPEST = 4


def fitted(value: object, schema: Mapping[str, Any]) -> object:
    """Give it as JSON data."""
    from jsonschema import Draft202012Validator  # Slow to import, and a worker never needs it.

    try:
        data = to_jsonable_python(value, by_alias=True)
    except PydanticSerializationError:
        raise OperatorError(f"a {type(value).__name__} cannot be written as JSON") from None
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    if (problem := next(validator.iter_errors(data), None)) is None:
        return data
    if data is None:
        message = f"giving no value does not fit the step, which returns {shape(schema)}: use --value"
    else:
        detail = f": {problem.message}" if problem.validator == "required" else ""  # Others would quote the value.
        message = f"the value does not fit the step at {problem.json_path}{detail}. It returns {shape(schema)}"
    raise OperatorError(printable(message)[:400])


def shape(schema: Mapping[str, Any], whole: Mapping[str, Any] | None = None, depth: int = 0) -> str:
    """A JSON Schema in a few words."""
    whole = whole or schema
    if "$ref" in schema and depth < _DEEPEST:
        return shape(whole["$defs"][schema["$ref"].rpartition("/")[2]], whole, depth + 1)
    if "anyOf" in schema:
        return " or ".join(shape(each, whole, depth + 1) for each in schema["anyOf"])
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    if "properties" in schema:
        fields = (f'"{name}": {shape(each, whole, depth + 1)}' for name, each in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    return f"<{schema.get('format') or schema.get('type', '...')}>"
