"""`Operator`: finding and reopening stuck sagas through a `DBOSClient`."""

from dbos import DBOSClient

from saga_result._engine import Decisions, StuckSaga, drive
from saga_result.dbos._system_database import SystemDatabase


class Operator:
    """Finds the stuck sagas in a DBOS system database, and decides what becomes of them. It needs none of your code.

    A decision returns once it is stored. A worker of the workflow's application version then carries it out. A method
    that cannot do what it is asked, or cannot reach the database, raises `OperatorError` and changes nothing.

    Args:
        client: A client of the system database. It stays yours to destroy.
    """

    def __init__(self, client: DBOSClient) -> None:
        self._decisions = Decisions(SystemDatabase(client))

    def stuck(self) -> list[StuckSaga]:
        """List the stuck sagas.

        Returns:
            Each stuck saga, the oldest first, without its timeline.

        Raises:
            OperatorError: The database cannot be used.
        """
        return drive(self._decisions.stuck())

    def show(self, id: str) -> StuckSaga:
        """Look closely at the stuck saga of a workflow. If it has several, this is the latest.

        Args:
            id: The workflow's id.

        Returns:
            The saga, with its timeline and the decisions that are open.

        Raises:
            OperatorError: There is no such workflow, or it has no stuck saga.
        """
        return drive(self._decisions.show(id))

    def retry(self, id: str) -> None:
        """Try the step or undo that failed again, under the same key, and go on in the same direction.

        An undo that refused gets a new key, since a service would repeat its refusal under the old one.

        Args:
            id: The workflow's id.

        Raises:
            OperatorError: The workflow has no stuck saga, a retry is not open for it, or another decision came first.
        """
        drive(self._decisions.decide("retry", id))

    def roll_back(self, id: str, *, running: bool = False) -> None:
        """Give your word that what is in doubt did not land, and unwind.

        A saga that is still running stops before its next step, or in its current wait, and unwinds.

        Args:
            id: The workflow's id.
            running: Stop a running saga, and vouch for nothing. It is refused if the saga has got stuck since you
                looked.

        Raises:
            OperatorError: The workflow has no stuck or running saga, a rollback is not open for it, or another
                decision came first.
        """
        drive(self._decisions.decide("rollback", id, only="running" if running else None))

    def resolve(self, id: str, key: str, value: object = None) -> None:
        """Record that a step or undo did land, or was done by hand, and go on.

        Args:
            id: The workflow's id.
            key: The step's key. It must be one of `show(id).resolvable`.
            value: What the step would have returned: JSON data, or anything that Pydantic can write as JSON.

        Raises:
            OperatorError: The workflow has no stuck saga, the key cannot be resolved, the value does not fit the
                step's return type, or another decision came first.
        """
        drive(self._decisions.decide("resolve", id, key, value))

    def dismiss(self, id: str) -> None:
        """Take a saga that was settled elsewhere off the list for good. Nothing runs.

        Args:
            id: The workflow's id.

        Raises:
            OperatorError: The workflow has no stuck saga, or another decision came first.
        """
        drive(self._decisions.decide("dismiss", id))
