"""Resets into the middle of a saga, which only ordinary activities allow."""

from saga_result import with_compensation
from tests.recovery.services import PLANS, credit, debit, refund, screen, services

ENGINES = ["temporal"]


def test_a_step_that_a_reset_dropped_holds_the_undos_though_no_note_was_written_since(engine):
    gate = services.hold("credit")
    id = engine.start(lambda: with_compensation(debit(), refund).bind(credit))
    assert services.reached["credit"].wait(30)
    PLANS[id].saga = lambda: with_compensation(debit(), refund).bind(screen)
    services.refusing = {"screen"}
    engine.restart(id, at="credit")
    gate.set()
    assert [step.name for step in engine.find(id).in_doubt] == ["credit"]
    assert "refund" not in services.effects
