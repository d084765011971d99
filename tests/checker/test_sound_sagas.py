"""No false alarms: shapes that look suspicious and are sound."""

from collections import Counter, defaultdict
from itertools import count

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from returns.result import Failure, Result, Success

from saga_result import (
    Graph,
    Retry,
    commit,
    fail,
    parallel,
    plain_step,
    rollback_cause,
    saga,
    step,
    step_info,
    succeed,
    with_compensation,
    with_precompensation,
)
from saga_result.testing import Fault, Scenario, check_saga, fault_plans, fault_point

from .worlds import Declined, NotFound, Points, Shop, ShopWithInvoices, Trip, World, once


class CommitThenEmail(Shop):
    def main(self):
        return commit(super().main()).bind(lambda _: self.email())


class CommitThenEmailWithRollbackOnAnyException(Trip, Shop):
    def main(self):
        return commit(self.leg("hotel").bind(lambda _: self.leg("flight"))).bind(lambda _: self.email())

    def options(self):
        return {"compensate_on": (Exception,), "compensate_on_cancel": True}


class CommitThenEmailThatFallsBack(Shop):
    def main(self):
        later = self.email().catch(ConnectionError, str).lash(lambda _: self.invoice(0))
        return commit(super().main()).bind(lambda _: later)


class CommitThenEmailThatBecomesAFailure(Shop):
    def main(self):
        return commit(super().main()).bind(lambda _: self.email().catch(ConnectionError, str))


class BestEffortEmail(Shop):
    def main(self):
        return super().main().bind(lambda _: self.email().catch(ConnectionError, str).lash(succeed))


class CommitOfAFeeOnTheSameBalance(Shop):
    @saga
    def main(self):
        yield from self.payment()
        yield from commit(with_compensation(self.charge(5), self.refund))
        yield from self.payment()
        yield from self.ship()


class CommitInABranch(Shop):
    def main(self):
        hold = with_compensation(self.reserve("kettle", 2), self.release)
        return parallel(hold, commit(self.payment()), self.payment()).bind(lambda _: self.ship())


class ManyUndosTradedForOne(Shop):
    def main(self):
        twice = commit(self.payment().bind(lambda _: self.payment()))
        return with_compensation(twice, lambda _: self.refund(120)).bind(lambda _: self.ship())


class ApologyForWhatCannotBeUndone(Shop):
    def main(self):
        return with_compensation(commit(self.email()), lambda _: self.email()).bind(lambda _: self.ship())


class RefusalThatIsRecorded(Shop):
    def main(self):
        return super().main().lash(lambda error: commit(self.email()).bind(lambda _: fail(error)))


class RefusedWithNoFault(Shop):
    def main(self):
        return self.payment().bind(lambda _: self.reserve("teapot", 9))


class UndoPushedAfterItsStep(Shop):
    @saga
    def payment(self):
        amount = yield from self.charge(60)
        yield from with_compensation(succeed(amount), self.refund)


class UndoThatAsksForTheCause(Shop):
    def payment(self):
        return with_compensation(self.charge(60), lambda amount: rollback_cause().bind(lambda _: self.refund(amount)))


class UndoWithAFallback(Shop):
    def payment(self):
        return with_compensation(self.charge(60), lambda amount: self.refund(amount).lash(lambda _: self.invoice(-60)))


class UndoThatRefusesOnce(Shop):
    @step(name="refund")
    @once
    def refund(self, amount) -> Result[None, str]:
        if self.answers.setdefault("busy", True):
            self.answers["busy"] = False
            return Failure("busy")
        self.move(-amount)
        return Success(None)


class UndoThatRefusesWhatIsGone(Trip):
    @step(name="cancel")
    def cancel(self) -> Result[None, NotFound]:
        return Success(None) if self.take_back() else Failure(NotFound())

    def options(self):
        return {"on_undo_failure": "continue"}


class UndoThatForgivesWhatIsGone(UndoThatRefusesWhatIsGone):
    options = World.options

    def leg(self, what):
        return with_precompensation(self.book(what), self.cancel().lash(succeed))


class RetryThatMeetsItsOwnEffect(Trip):
    @step(name="book", retry=Retry(on=ConnectionError, attempts=10**9))
    def book(self, what) -> Result[str, Declined]:
        if what in self.bookings.values() or step_info().key in self.answers:
            return Failure(Declined("already booked"))
        self.bookings[step_info().key] = what
        return Success(what)


class IndependentUndosRunAtOnce(Shop):
    def options(self):
        return {"parallel_undo": True, "retry": Retry(on=OSError), "compensate_on_cancel": True}


class BranchesUndoneAtOnce(CommitInABranch):
    def options(self):
        return {"parallel_undo": "branches", "compensate_on_cancel": True}


class RetriesWithoutEnd(Shop):
    def options(self):
        return {"retry": Retry(on=ConnectionError, attempts=None)}


class RetriesUntilTheDeadline(Trip):
    def options(self):
        return {"retry": Retry(on=ConnectionError, attempts=None, within=3600), "deadline": 100}


class SagasBuiltAhead(ShopWithInvoices):
    @saga
    def main(self):
        fallback = self.on_account()
        for each in [Shop.payment(self).lash(lambda _: fallback), self.ship()]:
            yield from each


class TriesAgainForAsLongAsItIsRefused(Shop):
    def payment(self):
        return super().payment().lash(lambda _: self.payment())


class LoopThatSkipsWhatRaises(Shop):
    @saga
    def main(self):
        for _ in range(3):
            try:  # noqa: SIM105
                yield from commit(self.email())
            except ConnectionError:
                pass


class LockReleasedInAFinally(Shop):
    @saga
    def main(self):
        lock = yield from with_compensation(self.invoice(0), self.void)
        try:
            yield from self.payment()
            yield from with_compensation(self.reserve("kettle", 2), self.release)
        finally:
            yield from self.void(lock)


class GetOrCreate(Shop):
    def main(self):
        return self.invoice(1).lash(lambda _: plain_step(lambda: self.invoices["existing"], name="get")())


class BranchesThatDrawIds(World):
    def __init__(self):
        super().__init__()
        self.answers["ids"] = count(1)
        self.rows = []
        self.numbers = {"hotel": 0, "flight": 0, "car": 0}

    def main(self):
        graph = Graph()
        hotel, flight = (graph.add(name, self.entry(name)) for name in ("hotel", "flight"))
        return graph.build(graph.add("car", self.entry("car"), after=[hotel, flight]))

    def entry(self, name):
        return with_compensation(self.insert(name), self.delete)

    @plain_step
    @once
    def insert(self, name):
        self.numbers[name] = next(self.answers["ids"])
        self.rows.append(f"{name}-{self.numbers[name]}")
        return name

    @plain_step
    @once
    def delete(self, name):
        self.rows.remove(f"{name}-{self.numbers[name]}")
        self.numbers[name] = 0


class RoundingErrors(Points):
    def main(self):
        return parallel(self.award(0.1), self.award(0.7), self.award(1e-3))


SOUND = [each for each in list(globals().values()) if isinstance(each, type) and issubclass(each, World)]
SOUND.remove(World)


@pytest.mark.parametrize("world", SOUND)
def test_a_sound_saga_passes(world):
    assert check_saga(world.setup).trials > 3


@pytest.mark.parametrize("world", SOUND)
def test_a_sound_saga_passes_as_it_would_run_on_an_engine(world):
    assert check_saga(world.setup, durable=True, faults=[Fault.REFUSAL, Fault.CRASH]).trials > 3


@pytest.mark.parametrize("world", [each for each in SOUND if each not in (BranchesThatDrawIds, UndoThatRefusesOnce)])
def test_a_sound_saga_passes_alongside_itself(world):
    def setup():
        one = world()
        return Scenario(one.main(), alongside=[one.main()], snapshot=one.snapshot, **one.options())

    assert check_saga(setup, budget=300).faults[Fault.ORDER] > 0


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([Shop, ShopWithInvoices, Trip, Points, CommitInABranch, UndoWithAFallback]), fault_plans())
def test_a_sound_saga_survives_several_faults_at_once(world, plan):
    assert check_saga(world.setup, plan=plan).trials == 1


def _combined(parts):
    pairs = st.tuples(st.sampled_from(["then", "beside", "or else"]), parts, parts)
    return pairs | st.tuples(st.sampled_from(["commit", "catch", "optional"]), parts)


PROGRAMS = st.recursive(st.tuples(st.sampled_from(["put", "put", "retried", "refuse"])), _combined, max_leaves=5)


def nest_of_sound_steps(programs, parallel_undo, on_exceptions):
    def setup():
        fences = set()
        rows, log, counts = {}, defaultdict(list), Counter()

        def put() -> Result[None, Declined]:
            fault_point()
            if (key := step_info().key) not in rows and key not in fences:
                rows[key] = True
                log["keys"].append(key)
                counts["rows"] += 1
            return Success(None)

        def remove() -> None:
            fault_point()
            fences.add(step_info().action_key)
            if rows.pop(key := step_info().action_key, False):
                log["keys"].remove(key)
                counts["rows"] -= 1

        def build(node):
            match node:
                case ("refuse",):
                    return step(lambda: Failure(Declined("no")), name="refuse")()
                case (kind,):
                    retry = Retry(on=TimeoutError, attempts=2) if kind == "retried" else None
                    return with_precompensation(step(put, retry=retry)(), step(remove)())
                case ("then", first, second):
                    return build(first).bind(lambda _: build(second))
                case ("beside", first, second):
                    return parallel(build(first), build(second))
                case ("or else", first, second):
                    return build(first).lash(lambda _: build(second))
                case ("commit", inner):
                    return commit(build(inner))
                case ("catch", inner):
                    return build(inner).catch(ConnectionError, str)
                case ("optional", inner):
                    return build(inner).lash(succeed)

        return Scenario(
            build(programs[0]),
            alongside=map(build, programs[1:]),
            snapshot=lambda: (rows, log, counts),
            invariant=lambda: counts["rows"] == len(rows),
            parallel_undo=parallel_undo,
            compensate_on=(Exception,) if on_exceptions else (),
            compensate_on_cancel=on_exceptions,
        )

    return setup


UNDO_MODES = st.sampled_from([False, True, "branches"])
QUICK = settings(
    max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.mark.filterwarnings("ignore:every trial ended")
@QUICK
@given(st.lists(PROGRAMS, min_size=1, max_size=2), UNDO_MODES, st.booleans())
@example([("beside", ("put",), ("retried",))], False, False)
def test_any_nest_of_sound_steps_passes(programs, parallel_undo, on_exceptions):
    setup = nest_of_sound_steps(programs, parallel_undo, on_exceptions)
    assert check_saga(setup, orders=4, durable=True, budget=300).steps


@settings(QUICK, max_examples=100)
@given(st.lists(PROGRAMS, min_size=1, max_size=2), UNDO_MODES, st.booleans(), fault_plans())
def test_any_nest_of_sound_steps_survives_several_faults_at_once(programs, parallel_undo, on_exceptions, plan):
    assert check_saga(nest_of_sound_steps(programs, parallel_undo, on_exceptions), plan=plan).trials == 1
