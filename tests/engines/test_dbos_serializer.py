"""A serializer of the user's own need not be able to store an exception."""

import json

from dbos import DBOS, Serializer

from saga_result import Retry, dbos
from tests.conformance.world import do, in_turn, undoable, world


class OnlyJson(Serializer):
    def serialize(self, data):
        return json.dumps(data)

    def deserialize(self, serialized_data):
        return json.loads(serialized_data)


def test_a_saga_retries_and_unwinds(tmp_path):
    world.reset()
    url = f"sqlite:///{tmp_path}/dbos.sqlite"
    DBOS(config={"name": "tests", "system_database_url": url, "serializer": OnlyJson(), "log_level": "ERROR"})
    try:

        @DBOS.workflow()
        def refused():
            steps = in_turn(undoable("a", "raise", "ok"), do("b", "refuse"))
            return dbos.run(steps, retry=Retry(on=OSError, initial=0)).failure().why

        DBOS.launch()
        assert (refused(), world.effects) == ("b", ["a", "undo a"])
    finally:
        DBOS.destroy(destroy_registry=True)
