"""A stack of undos as JSON text: a stored format with a version of its own.

`stacks[0]` is the stack, oldest item first. A fork names its branches by their places in `stacks`, so that the text is
flat however deep the forks are.
"""

import inspect
import json
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from saga_result._model.database import AS_FENCE
from saga_result._model.keys import Keys, NamedKeys, Owner, Place, Position
from saga_result._model.saga import AnySaga, Invoke
from saga_result._model.step import step_of
from saga_result._model.text import printable
from saga_result._stack.stack import Fork, Stack, items, push
from saga_result._stack.undo import Undo, as_built
from saga_result._wire.requests import check_bound, requests_of, steps_in

_KIND, _VERSION = "saga_result.undos", 1
_KEY = r"^[0-9a-f]{32}-[A-Za-z0-9-]{1,95}$"


class _Exact(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Undo(_Exact):
    step: str
    request: dict[str, Any]  # Its arguments.
    lane: str = Field(pattern=_KEY)  # What its key starts with, and...
    by_name: bool  # ...how the rest is made.
    refusals: NonNegativeInt
    doubted: bool
    action: str
    action_key: str | None = Field(pattern=_KEY)


class _Fork(_Exact):
    branches: list[PositiveInt] = Field(min_length=2)
    needs: list[list[NonNegativeInt]] | None
    limit: PositiveInt | None


class _Heading(BaseModel):
    kind: Literal["saga_result.undos"]
    version: PositiveInt


class _Text(_Heading, _Exact):
    stacks: list[list[_Undo | _Fork]] = Field(min_length=1)


def dumps(stack: Stack) -> str:
    ahead, written = [stack], []
    callees: dict[str, tuple[int, ...]] = {}
    for each in ahead:
        entries: list[_Undo | _Fork] = []
        for item in reversed(list(items(each))):
            if isinstance(item, Fork):
                places = list(range(len(ahead), len(ahead) + len(item.branches)))
                needs = None if item.needs is None else [list(needed) for needed in item.needs]
                entries.append(_Fork(branches=places, needs=needs, limit=item.limit))
                ahead += item.branches
            else:
                entries.append(_written(item, callees))
        written.append([vars(entry) for entry in entries])
    return json.dumps({"kind": _KIND, "version": _VERSION, "stacks": written})


def _written(undo: Undo, callees: dict[str, tuple[int, ...]]) -> _Undo:
    call, cannot = undo.saga(), f"the undo {undo.name!r} of {undo.action_name!r} cannot be dumped"
    if type(call) is not Invoke or call.step.engine is not None:
        raise TypeError(f"{cannot}, because it is not one call of a @step, and code cannot be stored")
    try:
        requests = requests_of(call.step)
        request = requests.pack(call.args, call.kwargs)
    except TypeError as error:
        raise TypeError(f"{cannot}: {error}") from None
    callee = tuple(map(id, (call.step, *call.args[: requests.is_method])))
    if callees.setdefault(call.step.name, callee) != callee:
        raise TypeError(f"{cannot}: another undo has that name, and calls another step or another instance")
    keys = undo.keys.of_undo(undo.keys.run, undo.position, None, by_name=False)
    assert keys.home is not None
    refusals, doubted = keys.home.renewed().history_of(_first_step(keys, call.step.name))
    return _Undo(
        step=call.step.name,
        request=request,
        lane=keys.prefix,
        by_name=keys.by_name,
        refusals=refusals,
        doubted=doubted,
        action=undo.action_name,
        action_key=undo.action.key if isinstance(undo.action, Place) else None,
    )


def loads(text: str | bytes, steps: Iterable[object]) -> Stack:
    builders: dict[str, Callable[..., AnySaga]] = {}
    for build in (found for given in steps for found in steps_in(given)):
        if builders.setdefault(name := step_of(build).name, build) != build:
            raise ValueError(f"two steps are named {name!r}: give one another name with @step(name=...)")
        check_bound(build)
    stacks, signature_of = _parsed(text).stacks, cache(inspect.signature)
    built: dict[int, Stack] = {}
    for index in reversed(range(len(stacks))):
        stack: Stack = None
        for entry in stacks[index]:
            item = _fork(entry, built) if isinstance(entry, _Fork) else _undo(entry, builders, signature_of)
            stack = push(stack, item)
        built[index] = stack
    if len(built) > 1:
        raise ValueError("this dumped undo stack is damaged: a branch belongs to no fork")
    return built[0]


def _parsed(text: str | bytes) -> _Text:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not a dumped undo stack, or it is cut short: {error}") from None
    try:
        version = _Heading.model_validate(data).version
    except ValidationError:
        raise ValueError("this JSON is not a dumped undo stack: it did not come from UndoStack.dumps") from None
    if version > _VERSION:
        raise ValueError(f"this undo stack is in format {version}, and this saga_result reads up to {_VERSION}")
    try:
        return _Text.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = printable(".".join(map(str, first["loc"])))
        raise ValueError(f"this dumped undo stack is damaged, at {where}: {first['msg']}") from None


def _fork(entry: _Fork, built: dict[int, Stack]) -> Fork:
    branches, needs = entry.branches, entry.needs
    ordered = needs is None or [max(each, default=-1) < at for at, each in enumerate(needs)] == [True] * len(branches)
    if not ordered or len(set(branches)) < len(branches) or not all(each in built for each in branches):
        raise ValueError("this dumped undo stack is damaged: a fork does not match its branches")
    return Fork([built.pop(each) for each in branches], needs, entry.limit)


def _undo(
    entry: _Undo, builders: dict[str, Callable[..., AnySaga]], signature_of: Callable[[Any], inspect.Signature]
) -> Undo:
    if (build := builders.get(entry.step)) is None:
        raise ValueError(f"this undo stack needs the step {entry.step!r}: add it to `steps`")
    step, undo = step_of(build), Undo()
    try:
        args, kwargs = requests_of(step).unpack(entry.request)
        own = {name: value for name, value in kwargs.items() if name != AS_FENCE or step.store is None}
        signature_of(build).bind(*args, **own)
    except Exception as error:
        raise ValueError(f"the stored arguments do not fit the step {entry.step!r}: {error}") from error
    call = build(*args, **kwargs)
    call._use()
    origin = _Origin(entry.lane[:32])
    undo.make, undo.value, undo.position, undo.action = as_built, call, entry.lane, entry.action
    undo.keys = _Stored(origin, NamedKeys if entry.by_name else Keys)
    first_step = _first_step(undo.keys.of_undo(origin, entry.lane, None, by_name=False), step.name)
    origin.renewed().restore(first_step, entry.refusals, entry.doubted)
    if entry.action_key is not None:
        undo.action = action = Place()
        action.keys, action.name, action.position = (
            Keys(_Origin(entry.action_key[:32])),
            entry.action,
            entry.action_key[33:],
        )
    return undo


def _first_step(keys: Keys, name: str) -> Place:
    place = Place()
    place.keys, place.name, place.position = keys, name, 1
    place.position = keys.of_step(place)
    return place


class _Origin(Owner):
    """The run that pushed a loaded undo."""

    def __init__(self, run_id: str) -> None:
        self._id = run_id

    def run_id(self) -> str:
        return self._id


class _Stored(Keys):
    """Gives a loaded undo the keys that it had. Its position is all of their prefix."""

    def __init__(self, run: Owner, kind: type[Keys]) -> None:
        super().__init__(run)
        self._kind = kind

    def of_undo(self, run: Owner, position: Position, action: Place | None, *, by_name: bool) -> Keys:
        keys = self._kind(run)
        keys._prefix, keys.action, keys.home = str(position), action, self.run
        return keys
