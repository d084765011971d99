"""Classes by their names on the wire. Only classes that are already loaded are found: nothing is imported."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, NoReturn

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

# Temporal's sandbox and multiprocessing each load the main script under a name of their own.
_MAIN = ("__temporal_main__", "__mp_main__", "__main__")


class Incomplete:
    """The first base of the class of an exception that could not be rebuilt whole."""

    _left_behind: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        """The other bases are not told, because a library may keep a register of its exception classes."""

    def __getattr__(self, name: str) -> NoReturn:
        _missing(self, name)


def _missing(exception: Incomplete, name: str) -> NoReturn:
    raise AttributeError(
        f"this {type(exception).__name__} has no {name!r}: it was rebuilt from what an engine stored, and what could "
        f"not be stored was left behind ({', '.join(exception._left_behind) or 'not recorded'}). Catch it inside the "
        "step, and return a Failure or raise an exception that holds what you need as plain data"
    )


def module_of(cls: type) -> str:
    return "__main__" if cls.__module__ in _MAIN else cls.__module__


def lineage(cls: type) -> list[list[str]]:
    """The names of an exception class and of its bases."""
    names = dict.fromkeys((module_of(base), base.__qualname__) for base in cls.__mro__ if issubclass(base, Exception))
    return [list(name) for name in names]


def descendants(roots: Iterable[type]) -> Iterator[type]:
    ahead = list(dict.fromkeys(roots))
    found = set(map(id, ahead))  # Hashing a class runs its metaclass's code.
    for cls in ahead:
        yield cls
        children: list[type] = type.__subclasses__(cls)
        fresh = [child for child in children if id(child) not in found and Incomplete not in child.__bases__]
        found.update(map(id, fresh))
        ahead += fresh


def loaded(name: str, module: str, roots: tuple[type, ...]) -> type | None:
    """The class of that name in that module, if it is one of `roots` or derives from one."""
    # The module's own comes first, because a sandbox leaves many copies of a class, and this one is the current.
    for alias in _MAIN if module == "__main__" else (module,):
        found: object = sys.modules.get(alias)
        for part in name.split("."):
            found = inspect.getattr_static(found, part, None)
        if issubclass(type(found), type) and isinstance(found, type) and issubclass(found, roots):
            return found
    matches = [cls for cls in descendants(roots) if cls.__qualname__ == name and module_of(cls) == module]
    return matches[-1] if matches else None


def only_one(name: str, roots: tuple[type, ...]) -> type | None:
    """The class of that name under `roots`, in whatever module, unless that is ambiguous."""
    places = {(cls.__qualname__, module_of(cls)) for cls in descendants(roots) if cls.__name__ == name}
    return loaded(*places.pop(), roots) if len(places) == 1 else None


def blank_exception(
    lineage: Sequence[type[Exception] | None],
    name: str,
    module: str,
    args: Sequence[object],
    left_behind: Sequence[str] = (),
    message: str | None = None,
) -> Exception:
    """An instance of the first class in `lineage`, made without its own constructor, whose arguments are unknown.

    If attributes were `left_behind`, its class is a subclass of the same name, which says so when one is read. If the
    class is not loaded here or cannot be made, that subclass derives from the bases that can.
    """
    own = None if lineage[0] is None else _made(lineage[0], args)
    # A class's own `__getattr__` may need what is missing, and format 1 does not say whether anything is.
    if own is not None and not left_behind and not (message is None and hasattr(type(own), "__getattr__")):
        return own
    bases: list[type] = []
    for cls in (*lineage, Exception):
        if cls is not None and not any(issubclass(base, cls) for base in bases) and _made(cls, args) is not None:
            bases.append(cls)
    body: dict[str, object] = {each: property(partial(_missing, name=each)) for each in left_behind}
    body |= {"__module__": module, "__qualname__": name, "_left_behind": tuple(left_behind)}
    if message is not None:
        body["__str__"] = lambda _: message
    with suppress(Exception):  # The class may be final, or its metaclass may object.
        if (exception := _made(type(name.rpartition(".")[2], (Incomplete, *bases), body), args)) is not None:
            return exception
    return Exception(*args) if own is None else own


def _made(cls: type[Exception], args: Sequence[Any]) -> Exception | None:
    if issubclass(cls, ValidationError):
        title, problems = args if len(args) == 2 and isinstance(args[1], list) else (cls.__name__, [])
        details = [
            InitErrorDetails(type=PydanticCustomError(each["type"], each["msg"]), loc=each["loc"], input=None)
            for each in problems
        ]
        return cls.from_exception_data(title, details, hide_input=True)
    for base in cls.__mro__[:-1]:
        if inspect.isbuiltin(new := vars(base).get("__new__")):
            with suppress(TypeError, ValueError):
                exception: Exception = new(cls, *args)
                return exception
    return None
