"""`Operator`: finding and reopening stuck sagas through a Temporal client."""

from temporalio.client import Client

from saga_result._engine import Decisions, StuckSaga
from saga_result.temporal._namespace import Namespace


class Operator:
    """Finds the stuck sagas in a Temporal namespace, and decides what becomes of them. It needs none of your code.

    A decision returns once it is stored, and a worker then carries it out. A method that raises has changed nothing.

    Args:
        client: A client of the namespace, with your codec if that encrypts the memo. To decide, it must be allowed to
            start, signal, reset and terminate workflows.
    """

    def __init__(self, client: Client) -> None:
        self._decisions = Decisions(Namespace(client))

    async def stuck(self) -> list[StuckSaga]:
        """List the stuck sagas. This rests on Temporal's search, which may lag by a moment.

        Returns:
            Each stuck saga, the oldest first, without its timeline.

        Raises:
            OperatorError: Temporal cannot be reached.
        """
        return await self._decisions.stuck()

    async def show(self, id: str) -> StuckSaga:
        """Look at one stuck saga.

        Args:
            id: The workflow's id.

        Returns:
            The saga, with its timeline and the decisions that are open.

        Raises:
            OperatorError: There is no such stuck saga, or Temporal cannot be reached.
        """
        return await self._decisions.show(id)

    async def retry(self, id: str) -> None:
        """Try the step or undo that failed again, under the same key, and go on in the same direction.

        Args:
            id: The workflow's id.

        Raises:
            OperatorError: There is no such stuck saga, the decision is not open, another operator is deciding, or
                Temporal cannot be reached.
        """
        await self._decisions.decide("retry", id)

    async def roll_back(self, id: str, *, running: bool = False) -> None:
        """Vouch that what is in doubt did not land, and unwind. A running saga stops at its next step or wait.

        Args:
            id: The workflow's id.
            running: Vouch for nothing. The decision is refused if the saga has got stuck since you looked.

        Raises:
            OperatorError: There is no such saga, the decision is not open, another operator is deciding, or
                Temporal cannot be reached.
        """
        await self._decisions.decide("rollback", id, only="running" if running else None)

    async def resolve(self, id: str, key: str, value: object = None) -> None:
        """Record that a step or an undo did land, or was done by hand, and go on.

        Args:
            id: The workflow's id.
            key: The key of that step or undo, as `show` gives it.
            value: What the step would have returned. It must fit the step's annotation.

        Raises:
            OperatorError: The key or the value does not fit, or for any reason that `retry` raises it.
        """
        await self._decisions.decide("resolve", id, key, value)

    async def dismiss(self, id: str) -> None:
        """Say that a saga was settled elsewhere. Nothing runs, and it leaves the list.

        Args:
            id: The workflow's id.

        Raises:
            OperatorError: There is no such stuck saga, the decision is not open, another operator is deciding, or
                Temporal cannot be reached.
        """
        await self._decisions.decide("dismiss", id)
