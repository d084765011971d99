"""Finding a class from its name on the wire. Only classes that are already loaded are found: nothing is imported."""

import inspect
import sys
from collections.abc import Iterable, Iterator

# Temporal's sandbox and multiprocessing each load the main script under a name of their own.
_MAIN = ("__temporal_main__", "__mp_main__", "__main__")


def module_of(cls: type) -> str:
    return "__main__" if cls.__module__ in _MAIN else cls.__module__


def descendants(roots: Iterable[type]) -> Iterator[type]:
    found = dict.fromkeys(roots)
    ahead = list(found)
    for cls in ahead:
        yield cls
        children: list[type] = type.__subclasses__(cls)
        fresh = [child for child in children if child not in found]
        found.update(dict.fromkeys(fresh))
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


def blank_exception(lineage: list[type[Exception] | None], name: str, module: str, args: list[object]) -> Exception:
    """An instance of the first class in `lineage`, made without its own constructor, whose arguments are unknown.

    If that class is not loaded here or cannot be made, it is an instance of a stand-in with the same bases.
    """
    known = [cls for cls in lineage if cls is not None]
    if lineage[0] is not None and (exception := _made(lineage[0], args)) is not None:
        return exception
    bases: list[type] = []
    for cls in (*known, Exception):
        if _made(cls, args) is not None and not any(issubclass(base, cls) for base in bases):
            bases.append(cls)
    # `__class__` lets `catch` and `compensate_on` match a class that has no public constructor.
    spoof = {} if lineage[0] is None else {"__class__": lineage[0]}
    stand_in = type(name.rpartition(".")[2], tuple(bases), {"__module__": module, "__qualname__": name, **spoof})
    return _made(stand_in, args) or Exception(*args)


def _made(cls: type[Exception], args: list[object]) -> Exception | None:
    for base in cls.__mro__[:-1]:
        if inspect.isbuiltin(new := vars(base).get("__new__")):
            try:
                exception: Exception = new(cls, *args)
            except (TypeError, ValueError):
                continue
            return exception
    return None
