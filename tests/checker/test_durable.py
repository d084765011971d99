"""`durable=True`, and the engines' waits."""

import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
from returns.result import Result, Success

from saga_result import Retry, dbos, fail, saga, step, temporal, with_compensation
from saga_result.testing import Fault, Scenario, check_saga, inject

from .corpus import BUGS, durable
from .test_check import failure
from .worlds import Declined, Shop

SOUND_IN_MEMORY = [
    bug.world for bug in BUGS if bug.world.__module__ == durable.__name__ and bug.world is not durable.BodyWithAnEffect
]


@pytest.mark.parametrize("world", SOUND_IN_MEMORY)
def test_nothing_is_stored_or_replayed_unless_it_is_asked_for(world):
    assert check_saga(world.setup).undos


def test_a_plain_check_does_not_import_the_codec():
    code = (
        "import sys; from tests.checker.worlds import Shop; from saga_result.testing import check_saga;"
        "check_saga(Shop.setup); sys.exit('pydantic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=False).returncode == 0


def test_the_body_is_replayed_after_each_step_and_no_step_runs_again():
    starts = []

    class Counted(Shop):
        @saga
        def main(self):
            starts.append(dict(self.answers))
            yield from super().main()

    check_saga(Counted.setup, replay="durable")
    assert [len(each) for each in starts[:4]] == [0, 1, 2, 2]


@dataclass
class Repository:
    shop: Shop


class HoldsALock(Shop):
    @saga
    def main(self):
        with self.answers.setdefault("lock", threading.Lock()):
            yield from super().main()


class WrapsAServiceAndGathersAList(Shop):
    @saga
    def payment(self):
        receipts = []
        for amount in (10, 20):
            receipts.append((yield from with_compensation(self.charge(amount), self.refund)))
            yield from self.note(Repository(self), receipts, lambda: None)

    @step(name="note")
    def note(self, repository, receipts, callback) -> None:
        self.answers["noted"] = len(receipts)


class SetsAFieldOfTheWorld(Shop):
    def __init__(self):
        super().__init__()
        self.owner = None

    def payment(self):
        return with_compensation(self.own("acme"), lambda _: self.own(None))

    @step(name="own")
    def own(self, owner) -> None:
        self.owner = owner


class UndoWhoseValueNobodyReads(Shop):
    @step(name="release")
    def release(self, hold) -> Result[object, Declined]:
        self.stock["kettle"] = 10
        return Success(threading.Lock())


class RetriesByWhatAnEngineDrops(durable.ShopThatCatches):
    def options(self):
        return {"retry": Retry(on=durable.HttpError, when=lambda error: error.response.status == 0)}


@pytest.mark.parametrize(
    "world",
    [
        HoldsALock,
        WrapsAServiceAndGathersAList,
        SetsAFieldOfTheWorld,
        UndoWhoseValueNobodyReads,
        RetriesByWhatAnEngineDrops,
    ],
)
def test_what_an_engine_can_run_passes(world):
    assert check_saga(world.setup, durable=True).trials > check_saga(world.setup).trials


class Approval(Shop):
    @saga
    def main(self):
        yield from self.payment()
        if not (yield from temporal.wait_until(lambda: False, timeout=3600)):
            yield from self.give_up()
        yield from temporal.sleep(86_400)
        yield from self.ship()

    def give_up(self):
        return fail("not approved")


@pytest.mark.parametrize("is_durable", [False, True])
def test_a_wait_is_stood_in_for_with_both_of_its_answers(is_durable):
    class Forgetful(Approval):
        def give_up(self):
            return self.invoice(5).bind(lambda _: fail("not approved"))

    assert check_saga(Approval.setup, durable=is_durable).steps == ("charge", "wait_until", "sleep", "ship")
    first = failure(Forgetful.setup, durable=is_durable).findings[0]
    assert first.step == "invoice"
    assert "wait_until reaches its timeout" in first.details


@dataclass(frozen=True)
class Verdict:
    approved: bool


@pytest.mark.parametrize("is_durable", [False, True])
def test_a_message_is_stood_in_for_and_so_is_its_timeout(is_durable):
    class OnDbos(Approval):
        @saga
        def main(self):
            yield from self.payment()
            verdict = yield from dbos.recv("approval", Verdict, timeout=3600)
            if verdict is None or not verdict.approved:
                yield from self.give_up()
            yield from dbos.sleep(86_400)
            yield from dbos.recv("anything")
            yield from self.ship()

    class Forgetful(OnDbos):
        def give_up(self):
            return self.invoice(5).bind(lambda _: fail("not approved"))

    assert set(check_saga(OnDbos.setup, durable=is_durable).steps) == {"charge", "recv", "sleep", "ship"}
    assert "recv reaches its timeout" in failure(Forgetful.setup, durable=is_durable).findings[0].details


@dataclass(frozen=True)
class Veto:
    rejected: bool


@pytest.mark.parametrize("is_durable", [False, True])
def test_each_choice_in_a_message_is_tried(is_durable):
    class Vetoed(Approval):
        @saga
        def main(self):
            yield from self.payment()
            if (yield from dbos.recv("veto", Veto)).rejected:
                yield from self.give_up()
            yield from self.go_on()

        def go_on(self):
            return self.ship()

    class Forgetful(Vetoed):
        def go_on(self):
            return self.invoice(5).bind(lambda _: fail("changed our mind"))

    assert "ship" in check_saga(Vetoed.setup, durable=is_durable).steps
    assert "recv gets Veto(rejected=False)" in failure(Forgetful.setup, durable=is_durable).findings[0].details


def test_a_wait_counts_against_the_deadline():
    class Hurried(Approval):
        def options(self):
            return {"deadline": 7200}

    assert "ship" not in check_saga(Hurried.setup, faults=[Fault.REFUSAL]).steps


def test_inject_stands_in_for_a_wait_with_a_chosen_answer():
    def setup():
        shop = Approval()
        return Scenario(inject(shop.main(), {"wait_until": Success(False)}), snapshot=shop.snapshot)

    assert check_saga(setup, durable=True).steps == ("charge",)
