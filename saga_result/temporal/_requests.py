"""An activity's input: a step's arguments, its keys, and which exceptions to retry."""

import inspect
from functools import lru_cache, partial
from typing import Any

from saga_result._core.calls import Call
from saga_result._model.hints import hints_of
from saga_result._model.retry import Retry
from saga_result._model.step import Step, layers
from saga_result._wire.codec import VERSION, Codec, lineage
from saga_result._wire.replies import check_version
from saga_result.temporal._stub import Stub


class Requests:
    """Packs and unpacks the calls of one step."""

    def __init__(self, step: Step) -> None:
        self._name = step.name
        bound = {name for layer in layers(step.function) if isinstance(layer, partial) for name in layer.keywords}
        names = [name for name in inspect.signature(step.function).parameters if name not in bound]
        self.is_method = names[:1] in (["self"], ["cls"])
        hints = hints_of(step.function)
        wanted = [*names[self.is_method :], "return"]
        if missing := [name for name in wanted if name not in hints]:
            raise TypeError(
                f"the step {step.name!r} needs annotations, so that what it takes and gives can be decoded; "
                f"it has none for: {', '.join(missing)}"
            )
        self._codec = Codec(hints[name] for name in wanted[:-1]).checked(step.name)

    def pack(self, call: Call, retry: Retry) -> dict[str, Any]:
        if self.is_method and not (call.args and isinstance(call.args[0], Stub | type)):
            raise TypeError(
                f"the step {self._name!r} is a method, and runs on the instance that was given to SagaPlugin: "
                "in a workflow, call it on temporal.stub(TheClass)"
            )
        try:
            args = [self._codec.encode(argument) for argument in call.args[self.is_method :]]
            kwargs = {name: self._codec.encode(argument) for name, argument in call.kwargs.items()}
        except (TypeError, RecursionError) as error:
            raise TypeError(f"the arguments of the step {self._name!r} cannot be sent: {error}") from None
        info = call.info()
        return {
            "version": VERSION,
            "args": args,
            "kwargs": kwargs,
            "run_id": info.run_id,
            "key": info.key,
            "action_key": info.action_key,
            "retry_on": [lineage(kind)[0] for kind in retry.on],
        }

    def unpack(self, request: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        check_version(request)
        kwargs = {name: self._codec.decode(argument) for name, argument in request["kwargs"].items()}
        return self._codec.decode(request["args"]), kwargs


requests_of = lru_cache(maxsize=1024)(Requests)
