"""`UndoStack.dumps` and `loads`. The fixture names this module's steps and classes, so they must not change."""

import json
import pickle
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from returns.result import Failure, Result, Success

from saga_result import (
    Graph,
    Journal,
    RollbackError,
    UndoStack,
    fail,
    parallel,
    run,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
)

FIXTURE = Path(__file__).with_name("fixtures") / "undos-v1.json"


@dataclass(frozen=True)
class Charge:
    name: str
    amount: Decimal


class Till:
    def __init__(self, **answers):
        self.answers, self.refunds = answers, []

    @step
    def charge(self, name: str) -> Result[Charge, str]:
        return Success(Charge(name, Decimal("1.10")))

    @step
    def refund(self, charge: Charge) -> Result[None, str]:
        self.refunds.append((charge, step_info().key, step_info().action_key))
        if isinstance(answer := self.answers.get(charge.name, Success(None)), Exception):
            raise answer
        return answer

    def paid(self, name):
        return with_compensation(self.charge(name), self.refund)

    def order(self):
        graph = Graph()
        first, _ = graph.add("b", self.paid("b")), graph.add("c", self.paid("c"))
        last = graph.add("d", self.paid("d"), after=[first])
        return self.paid("a").bind(lambda _: graph.build(last))

    def names(self):
        return "".join(charge.name for charge, *_ in self.refunds)


def left_by(saga):
    journal = Journal()
    with pytest.raises(KeyError):
        run(saga.map({}.pop), observers=[journal])
    return journal.pending


def test_loaded_undos_run_in_the_same_order_with_the_same_arguments_and_keys():
    here, there = Till(), Till()
    stack = left_by(here.order())
    loaded = UndoStack.loads(stack.dumps(), steps=[there])
    assert (loaded.dumps(), there.refunds) == (stack.dumps(), [])
    assert run(unwind(loaded)) == run(unwind(stack)) == Success(None)
    assert (there.refunds, there.names()) == (here.refunds, "dcba")


def test_a_failed_undo_holds_back_what_its_node_needed():
    there = Till(d=Failure("closed"))
    with pytest.raises(RollbackError) as raised:
        run(unwind(UndoStack.loads(left_by(Till().order()).dumps(), steps=[there.refund])))
    assert (there.names(), len(raised.value.pending)) == ("dc", 3)


@pytest.mark.parametrize(
    ("answers", "keys"), [([Failure("closed")] * 3, 3), ([OSError(), *[Failure("closed")] * 2], 1)]
)
def test_a_refused_undo_gets_a_new_key_and_one_in_doubt_keeps_its_own(answers, keys):
    till = Till()
    stack = left_by(till.paid("a"))
    for till.answers["a"] in answers:
        with pytest.raises(RollbackError) as raised:
            run(unwind(stack))
        stack = UndoStack.loads(raised.value.pending.dumps(), steps=[till])
    assert len({key for _, key, _ in till.refunds}) == keys


def test_forks_may_be_deep():
    till = Till()
    nested = till.paid("a")
    for _ in range(100):
        nested = parallel(nested, till.paid("b"), limit=1).map(len)
    assert len(UndoStack.loads(left_by(nested).dumps(), steps=[till])) == 101
    assert len(UndoStack.loads(UndoStack().dumps(), steps=[])) == 0


def test_an_undo_that_cannot_travel_is_named():
    till, bare = Till(), step(lambda _: None, name="bare")
    for saga, why in [
        (with_compensation(till.charge("a"), lambda it: till.refund(it).lash(fail)), "'Till.refund'.*not one call"),
        (with_compensation(succeed(1), bare), "'bare'.*needs annotations"),
        (with_compensation(succeed(print), till.refund), "'Till.refund'.*arguments"),
        (till.paid("a").bind(lambda _: Till().paid("b")), "another instance"),
    ]:
        with pytest.raises(TypeError, match=why):
            left_by(saga).dumps()


def test_pickle_refuses_a_stack_that_it_would_spoil():
    with pytest.raises(TypeError, match=r"stack\.dumps\(\)"):
        pickle.dumps(left_by(Till().paid("a")))


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda text: text[:-20], "cut short"),
        (lambda text: "[" * 100_000, "not a dumped undo stack"),
        (lambda text: '{"version": 1}', "not a dumped undo stack"),
        (lambda text: text.replace('"version": 1', '"version": 9', 1), "in format 9"),
        (lambda text: text.replace("Till.refund", "os.system"), "needs the step 'os.system'"),
        (lambda text: text.replace('"refusals": 0', '"refusals": -1'), "damaged, at stacks"),
        (lambda text: text.replace("[1, 2, 3]", "[1, 2, 2]"), "fork does not match"),
        (lambda text: text.replace("[[], [], [0]]", "[[2], [], [0]]"), "fork does not match"),
        (lambda text: text.replace('"kwargs": {}', '"kwargs": {"more": 1}'), "arguments do not fit"),
        (lambda text: json.dumps({**(data := json.loads(text)), "stacks": [*data["stacks"], []]}), "no fork"),
    ],
)
def test_text_that_cannot_be_read_whole_is_refused(spoil, why):
    with pytest.raises(ValueError, match=why):
        UndoStack.loads(spoil(left_by(Till().order()).dumps()), steps=[Till()])


def test_the_stored_fixture_runs_under_the_keys_that_it_had():
    till, stored = Till(), json.loads(FIXTURE.read_text())
    assert run(unwind(UndoStack.loads(stored["text"], steps=[till]))) == Success(None)
    assert [[charge.name, charge.amount, *keys] for charge, *keys in till.refunds] == [
        [name, Decimal("1.10"), *keys] for name, *keys in stored["refunds"]
    ]
