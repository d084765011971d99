"""What a runner is given to call a step."""

from math import inf
from typing import Any

from saga_result._core import cancellation
from saga_result._core.host import WARNING
from saga_result._core.lane import Lane
from saga_result._errors import RollbackError
from saga_result._model.keys import Place, StepInfo, current
from saga_result._model.retry import Retry, backoff
from saga_result._model.saga import Invoke
from saga_result._model.step import AWAITABLE, RAISED, TIMED_OUT, Reply, Step
from saga_result._model.text import printable, type_name


class Attempt:
    """All that it takes to call a step once, wherever that is: in the run's own process, or on an engine's worker."""

    __slots__ = ("args", "kwargs", "patience", "step", "timeout")
    step: Step
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    timeout: float | None
    patience: float  # The seconds that a cancellation should wait for it.

    def info(self) -> StepInfo:
        raise NotImplementedError

    def identity(self) -> Place | StepInfo:
        """What `step_info()` makes its answer from."""
        return self.info()

    def interrupt(self, exception: BaseException) -> None:
        """A cancellation has come, and the runner is not passing it on to the step."""
        raise NotImplementedError

    def warn(self, message: str) -> None:
        raise NotImplementedError

    @property
    def urgent(self) -> bool:
        """Whether a rollback is waiting for it, so that it must not queue behind the steps of other runs."""
        raise NotImplementedError

    def start(self) -> Reply:
        """Call the function here and now. If the reply is `AWAITABLE`, `finish` awaits it."""
        token = current.set(self.identity())
        try:
            return self.step.returned(self.step.function(*self.args, **self.kwargs), awaited=False)
        except BaseException as exception:
            return self.step.raised(exception)
        finally:
            current.reset(token)

    async def finish(self, reply: Reply) -> Reply:
        token = current.set(info := self.identity())
        try:
            while reply.verdict is AWAITABLE:
                reply = self.step.returned(await reply.payload, awaited=True)
        except BaseException as exception:
            reply = self.step.raised(exception)
        if current.get() is info:  # It is not, if the garbage collector is closing this from another context.
            current.reset(token)
        return reply

    def is_retried_by(self, retry: Retry, reply: Reply) -> bool:
        """Whether the policy takes this kind of reply, however many attempts it has left."""
        error = reply.payload
        if reply.verdict not in (RAISED, TIMED_OUT) or not isinstance(error, retry.on):
            return False
        if isinstance(error, RollbackError):
            return False
        if reply.retry is not None:
            return reply.retry
        try:
            return retry.when is None or bool(retry.when(error))
        except Exception as slip:
            self.warn(
                f"the `when` of {printable(self.step.name)}'s Retry raised {type_name(slip)}, so it is not retried"
            )
            return False


class Call(Attempt):
    """One step of a run, through all its attempts. An engine may set `retry` and `timeout`, and report `attempt`."""

    __slots__ = ("attempt", "began", "lane", "place", "retry")

    def __init__(self, lane: Lane, node: Invoke, place: Place) -> None:
        step, run = node.step, lane.run
        self.lane, self.place, self.step, self.args, self.kwargs = lane, place, step, node.args, node.kwargs
        self.attempt = 1
        self.retry = step.retry or run.policy.retry
        self.began = run.host.clock() if self.retry and self.retry.within else 0.0
        self.timeout = step.timeout or run.policy.timeout
        if step.waits:
            left = cancellation.time_left(lane)
            self.retry, self.timeout = None, left if 0 < left < inf else None
        if cancellation.has_arrived(lane):  # The lane is owed, and no further cancellation will come to end this step.
            self.timeout = self.timeout or cancellation.GRACE
        self.patience = cancellation.patience(lane, step, self.timeout)

    def info(self) -> StepInfo:
        return self.place.info(self.attempt)

    def identity(self) -> Place | StepInfo:
        return self.place if self.attempt == 1 else self.info()

    def interrupt(self, exception: BaseException) -> None:
        cancellation.interrupt(self.lane.run, exception)

    def warn(self, message: str) -> None:
        self.lane.run.log(WARNING, message)

    @property
    def urgent(self) -> bool:
        return self.lane.run.cancellation is not None or self.lane.shielded or self.lane.cleaning > 0

    def time_for_retries(self) -> float:
        """How long from now another attempt may still start."""
        left = cancellation.time_left(self.lane)
        if self.retry is None or self.retry.within is None:
            return left
        return min(left, self.began + self.retry.within - self.lane.run.host.clock())

    def wait_before_retry(self, reply: Reply) -> float | None:
        """The seconds to wait before the next attempt, or None if this reply is the last."""
        retry = self.retry
        if retry is None or (retry.attempts is not None and self.attempt >= retry.attempts):
            return None
        # An engine cannot tell a slow step from a lost worker, so it retries every timeout.
        if not (reply.verdict is TIMED_OUT and self.lane.run.host.durable) and not self.is_retried_by(retry, reply):
            return None
        wait = backoff(retry, self.attempt)
        return wait if wait <= self.time_for_retries() else None
