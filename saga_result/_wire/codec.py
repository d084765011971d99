"""Values, errors and exceptions as tagged plain data. This is a stored format, so what was once written stays readable.

None, booleans, integers, finite floats, strings and lists stand for themselves. Anything else is tagged with its class,
so that two errors with the same fields stay apart:

    {"type": "Declined", "module": "shop", "value": {"short_by": 10}}

`value` is Pydantic's JSON, with `notes` on whatever that loses. Where Pydantic cannot help, its place is taken by:

    fields   the attributes of a dataclass or a model
    member   the name of an enum's member
    base     what an instance of a subclass of `int`, `dict` or the like is, apart from its class
    args     the arguments that make a `deque`, a `range` or the like

A tag only chooses among classes that are already loaded, and that the step's annotations allow.
"""

import json
import math
import pickle
from collections.abc import Iterable
from enum import Enum
from functools import cached_property, partial
from typing import Any, Literal, get_args, get_origin

from saga_result._model.hints import members
from saga_result._model.text import type_name
from saga_result._wire import exceptions, records, standard
from saga_result._wire.classes import lineage, loaded, module_of, only_one
from saga_result._wire.hints import classes_in, is_open, objection_to
from saga_result._wire.standard import COLLECTIONS, FROM_ARGUMENTS, LEAVES, SCALARS
from saga_result._wire.state import has_fields, origin_of, state_of, with_state

__all__ = ["OPEN", "VERSION", "Codec", "lineage", "make_picklable", "restore"]

VERSION = 2

_SINGLE = (*SCALARS, *LEAVES)
_BUILT_IN = (*_SINGLE, list, *COLLECTIONS.values())
# By package, because Python moves classes between the modules of one.
_STANDARD = {(cls.__qualname__, cls.__module__.partition(".")[0]): cls for cls in (*LEAVES, *FROM_ARGUMENTS)}


class Codec:
    """Encodes what some annotations allow. `Any` allows every dataclass, model, enum and named tuple."""

    def __init__(self, hints: Iterable[Any]) -> None:
        self._given = list(hints)
        self._hints: dict[Any, Any] = {}
        self._open = False
        ahead = [member for hint in self._given for member in members(hint)]
        for hint in ahead:
            cls, arguments = get_origin(hint) or hint, get_args(hint)
            if cls is Literal:
                ahead += map(type, arguments)
                continue
            if is_open(cls):
                self._open |= hint is not Ellipsis
            elif cls in _BUILT_IN or cls.__module__ == "collections.abc":  # `in` sees through a sandbox's proxy.
                self._open |= not arguments and cls not in _SINGLE
            else:
                for each in dict.fromkeys((cls, origin_of(cls))):
                    known = self._hints.setdefault(each, hint)
                    self._hints[each] = hint if known == hint else known | hint  # Box[int] and Box[str].
                self._open |= cls.__module__ == "collections" and not arguments  # A bare `Counter`, as a bare `dict`.
            ahead += (member for argument in arguments for member in members(argument) if member not in ahead)
        self._declared = tuple(self._hints)
        self._by_tag = {(cls.__qualname__, module_of(cls)): cls for cls in self._declared}

    @cached_property
    def _named(self) -> list[type]:
        return [cls for cls, _ in classes_in(self._given) if not is_open(cls)]

    @cached_property
    def _inside(self) -> "Codec":
        """For the parts of a record, which may be of a subclass with fields that no annotation here leads to."""
        inside = Codec([Any, *self._named])
        inside._inside = inside
        return inside

    def checked(self, step: str) -> "Codec":
        """Refuse a declared class that could not be stored, before the step runs and returns one."""
        try:
            for cls, where in classes_in(self._given):
                if objection := objection_to(cls):
                    what = f"{cls.__name__}, in {where}," if where else cls.__name__
                    raise TypeError(f"{what} cannot be stored: {objection}")
            for hint in self._hints.values():
                records.adapter(hint)
        except TypeError as error:
            raise TypeError(f"the step {step!r} cannot run on an engine: {error}") from None
        return self

    def encode(self, value: Any) -> Any:
        cls: Any = type(value)
        if cls in SCALARS or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [self.encode(item) for item in value]
        if (data := self._contents(value, cls)) is not None:
            return {"type": cls.__qualname__, "module": module_of(cls), **data}
        if (base := standard.base_value(value)) is not None and (
            type(base) in LEAVES or any(isinstance(value, named) and isinstance(base, named) for named in self._named)
        ):
            return self.encode(base)  # It is all that the annotation promises.
        raise TypeError(
            f"a {type_name(value)} cannot be stored: it must be a dataclass, a Pydantic model or an enum, "
            "and the step's annotations must name it or a base class of it"
        )

    def _contents(self, value: Any, cls: Any) -> dict[str, Any] | None:
        if cls is dict:
            return {"value": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if cls in (tuple, set, frozenset):
            return {"value": [self.encode(item) for item in value]}
        if cls in LEAVES and (data := records.dump(value, cls, self.encode)):
            return data
        if cls in FROM_ARGUMENTS:
            return {"args": self.encode(FROM_ARGUMENTS[cls][0](value))}
        if isinstance(value, Exception):
            return {"value": exceptions.dump(value, OPEN.encode)}
        if isinstance(value, self._declared) and cls.__module__ != "collections":  # Those are stored as a `dict` is.
            return self._record(value, cls) or self._subclass(value)
        if self._open and has_fields(cls):
            return self._record(value, cls)
        # As a subclass first, so that a reader that has not loaded `HTTPStatus` still gets its number.
        return self._subclass(value) or (self._record(value, cls) if self._open and records.is_record(cls) else None)

    def _record(self, value: Any, cls: Any) -> dict[str, Any] | None:
        try:
            if data := records.dump(value, self._hints.get(cls, cls), self._inside.encode):
                return data
            if isinstance(value, Enum):
                return {"member": value.name} if value.name in cls.__members__ else None
            if not has_fields(cls):
                return None
            object.__new__(cls)  # One with a built-in base raises here, and not when it is read.
            return {"fields": {name: self._inside.encode(held) for name, held in state_of(value).items()}}
        except TypeError as error:
            raise TypeError(f"in a {type_name(value)}, {error}") from None

    def _subclass(self, value: object) -> dict[str, Any] | None:
        base = standard.base_value(value)
        if base is None or not standard.adds_only_its_class(value, base):
            return None
        return {"base": self._inside.encode(base)}

    def decode(self, data: Any) -> Any:
        if type(data) is list:
            return [self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        name, module, value = data["type"], data["module"], data.get("value")
        if module == "builtins" and name in COLLECTIONS:
            return COLLECTIONS[name](self.decode(value))
        if "base" in data:
            base = self._inside.decode(data["base"])
            subclass = self._by_tag.get((name, module)) or loaded(name, module, (type(base),))
            subclass = subclass or only_one(name, self._declared)
            return base if subclass is None else standard.as_subclass(subclass, base)
        cls = self._class(name, module)
        if type(value) is dict and "$bases" in value and (cls is None or issubclass(cls, BaseException)):
            return exceptions.load(cls, name, module, value, OPEN.decode)
        if cls is None:
            raise TypeError(f"the stored {name!r} of {module!r} is not a class that the annotations allow")
        if "args" in data and cls in FROM_ARGUMENTS:
            return FROM_ARGUMENTS[cls][1](*self.decode(data["args"]))
        if "member" in data and data["member"] in getattr(cls, "__members__", ()):
            return cls[data["member"]]
        if "fields" in data and has_fields(cls):
            return with_state(cls, {field: self._inside.decode(held) for field, held in data["fields"].items()})
        if hasattr(cls, "__dataclass_fields__") and type(value) is dict and "$fields" in value:  # Format 1.
            return with_state(cls, {field: OPEN.decode(held) for field, held in value["$fields"].items()})
        return records.load(value, data.get("notes", {}), self._hints.get(cls, cls), self._inside.decode)

    def _class(self, name: str, module: str) -> Any:
        cls = self._by_tag.get((name, module)) or _STANDARD.get((name, module.partition(".")[0]))
        cls = cls or loaded(name, module, self._declared)
        if cls is None and self._open and (found := loaded(name, module, (object,))) and records.is_record(found):
            return found
        return cls or only_one(name.rpartition(".")[2], self._declared)  # It has moved to another module.


OPEN = Codec([Any])


def restore(text: str) -> Any:
    """Read an exception back from a pickle."""
    exception = OPEN.decode(json.loads(text))
    make_picklable(exception)
    return exception


restore.__module__ = "saga_result._wire"  # The path that pickles store, whichever file holds the function.


def make_picklable(exception: object) -> None:
    """Engines pickle a workflow's outcome, and many exceptions do not survive that. This never raises."""
    if isinstance(exception, Exception) and not _survives_pickling(exception):
        vars(exception)["__reduce_ex__"] = partial(_reduced, exception)


def _survives_pickling(exception: Exception) -> bool:
    """Pickle calls the class with `args`, which a constructor of its own may refuse, or take for something else."""
    own = (vars(cls).keys() for cls in type(exception).__mro__ if cls.__module__ != "builtins")
    if any(names & {"__init__", "__new__", "__slots__"} for names in own) or isinstance(exception, ExceptionGroup):
        return False
    try:
        if any(isinstance(held, Exception) for held in (*exception.args, *vars(exception).values())):
            return False
        return type(pickle.loads(pickle.dumps(exception))) is type(exception)
    except Exception:
        return False


def _reduced(exception: Exception, protocol: int) -> tuple[Any, ...]:
    return restore, (json.dumps(OPEN.encode(exception)),)
