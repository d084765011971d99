"""A step's arguments as plain data, for an engine that sends steps to a worker."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from saga_result._model.callables import layers
from saga_result._model.hints import hints_of
from saga_result._model.misuse import described
from saga_result._model.step import Step, step_of
from saga_result._wire.codec import VERSION, Codec
from saga_result._wire.replies import check_version


class Requests:
    """Packs and unpacks the calls of one step."""

    def __init__(self, step: Step) -> None:
        self._name = step.name
        bound = {name for layer in layers(step.function) if isinstance(layer, partial) for name in layer.keywords}
        names = [name for name in inspect.signature(step.function).parameters if name not in bound]
        self.is_method = names[:1] in (["self"], ["cls"])
        wanted = [*names[self.is_method :], "return"]
        hints = hints_of(step.function, *wanted)  # Not that of a Database step's session, which is never sent.
        if missing := [name for name in wanted if name not in hints]:
            raise TypeError(
                f"the step {step.name!r} needs annotations, so that what it takes and gives can be decoded; "
                f"it has none for: {', '.join(missing)}"
            )
        self._codec = Codec(hints[name] for name in wanted[:-1]).checked(step.name)

    def pack(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A method's instance is left out: the worker has its own."""
        try:
            return {
                "version": VERSION,
                "args": [self._codec.encode(argument) for argument in args[self.is_method :]],
                "kwargs": {name: self._codec.encode(argument) for name, argument in kwargs.items()},
            }
        except (TypeError, RecursionError) as error:
            raise TypeError(f"the arguments of the step {self._name!r} cannot be sent: {error}") from None

    def unpack(self, request: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        check_version(request)
        kwargs = {name: self._codec.decode(argument) for name, argument in request["kwargs"].items()}
        return self._codec.decode(request["args"]), kwargs


requests_of = lru_cache(maxsize=1024)(Requests)


def check_bound(build: Callable[..., Any]) -> None:
    """A request has no instance in it, so whatever answers it must bring one."""
    step = step_of(build)
    if requests_of(step).is_method and not inspect.ismethod(build):
        raise TypeError(f"the step {step.name!r} is a method: give it on an instance, as in `shop.charge`")


def steps_in(given: Any) -> Iterator[Callable[..., Any]]:
    """A step, or those of an instance: the ones that can answer a request."""
    if hasattr(given, "__saga_step__"):
        yield given
        return
    members = inspect.getmembers_static(type(given))
    names = [name for name, member in members if hasattr(getattr(member, "__func__", member), "__saga_step__")]
    if not names:
        raise TypeError(f"`steps` must be steps, or instances whose methods are steps, got {described(given)}")
    yield from (getattr(given, name) for name in names)
