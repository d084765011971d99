"""On an engine, a reply is lost after its commit, and then a step fails before its own."""

import uuid
from collections import Counter

import pytest
from dbos import DBOS

from saga_result import Retry, dbos, step_info, temporal
from saga_result._database.delivery import Delivery
from saga_result._model.step import step_of
from tests.conformance.runners import launched, temporal_worker
from tests.database.orders import SHOPS, sell
from tests.database.workflows import Sell

IS_SLOW = True  # So each kind of `Database` is tried on one server.


@pytest.fixture
def troubled(shop, monkeypatch):
    make = Delivery.make

    def lose_the_first_reply(*arguments):
        answer = make(*arguments)
        if step_info().attempt == 1:
            raise ConnectionError
        return answer

    def fail_the_last_step(sql):
        if sql("SELECT units FROM stock")[0][0] == 3:
            raise ConnectionError

    monkeypatch.setattr(Delivery, "make", lose_the_first_reply)
    for each in (shop.reserve, shop.release):
        monkeypatch.setattr(step_of(each), "retry", Retry(on=ConnectionError, attempts=2, initial=0.01))
    shop.hooks["reserve"] = fail_the_last_step
    return shop


def assert_all_undone_once(shop, answer):
    assert (answer, shop.stock) == ("<Failure: no reply>", 10)
    assert Counter(shop.calls) == {"reserve": 2 + 2, "release": 2}
    assert Counter(shop.states) == {"done": 2 + 3, "barred": 1}


@pytest.fixture(scope="module")
def dbos_workflow(tmp_path_factory):
    def register():
        return DBOS.workflow(name="sell")(lambda name: repr(dbos.run(sell(SHOPS[name]))))

    with launched(f"sqlite:///{tmp_path_factory.mktemp('dbos')}/dbos.sqlite", register) as workflow:
        yield workflow


def test_on_dbos(troubled, dbos_workflow):
    SHOPS[name := uuid.uuid4().hex] = troubled
    assert_all_undone_once(troubled, dbos_workflow(name))


def test_on_temporal(troubled, background, temporal_client):
    SHOPS[queue := uuid.uuid4().hex] = troubled
    plugin = temporal.SagaPlugin(steps=[troubled.reserve, troubled.release])
    with temporal_worker(background, temporal_client, queue, workflows=[Sell], plugins=[plugin]):
        answer = background(temporal_client.execute_workflow(Sell.run, id=queue, task_queue=queue))
    assert_all_undone_once(troubled, answer)
