"""Bugs that one run shows, with one fault."""

from contextlib import suppress

from returns.result import Failure, Result, Success

from saga_result import (
    Retry,
    commit,
    parallel,
    plain_step,
    saga,
    step,
    step_info,
    succeed,
    with_compensation,
)

from ..worlds import RETRY, Declined, Disk, Points, Shop, ShopWithInvoices, Trip, once
from . import planted


@planted("charge", "nothing undoes it")
class MissingUndo(Shop):
    def payment(self):
        return self.charge(60)


@planted("invoice", "nothing undoes it")
class MissingUndoOnTheFallback(ShopWithInvoices):
    def on_account(self):
        return self.invoice(60)


@planted("void", "leaves invoices['<run>-3'] as invoice made it")
class BrokenUndoOnTheFallback(ShopWithInvoices):
    @step(name="void")
    def void(self, key) -> None:
        self.invoices.pop(step_info().key, None)


@planted("charge", "has an undo that runs no step")
class EmptyUndo(Shop):
    def payment(self):
        return with_compensation(self.charge(60), succeed)


@planted("release", "does not reverse what reserve did to stock.kettle")
class UndoOfTheWrongAmount(Shop):
    @step(name="release")
    @once
    def release(self, hold) -> None:
        self.stock[hold[0]] += 1


@planted("refund", "leaves balances.shop as charge made it")
class PartialUndo(Shop):
    @step(name="refund")
    @once
    def refund(self, amount) -> None:
        self.balances["acme"] += amount


@planted("release", "leaves stock.kettle as reserve made it")
class UndoAimedAtAnotherItem(Shop):
    @step(name="release")
    @once
    def release(self, hold) -> None:
        self.stock["teapot"] += hold[1]


@planted("refund", "changes stock.teapot, which charge did not")
class UndoThatDoesTooMuch(Shop):
    @step(name="refund")
    @once
    def refund(self, amount) -> None:
        self.move(-amount)
        self.stock["teapot"] = 0


@planted("refund", "raises KeyError('customer') while undoing charge")
class RaisingUndo(Shop):
    @step(name="refund")
    def refund(self, amount) -> None:
        self.balances["customer"] += amount


@planted("refund", "refuses to reverse charge")
class UndoThatAlwaysRefuses(Shop):
    @step(name="refund")
    def refund(self, amount) -> Result[None, str]:
        return Failure("no such payment")


@planted("refund", "the undo of charge hides it")
class UndoThatHidesItsFailure(Shop):
    def payment(self):
        return with_compensation(self.charge(60), lambda amount: self.refund(amount).lash(succeed))


@planted("cancel", "holds back the earlier undos for good")
class UndoThatRefusesWhatIsGone(Trip):
    @step(name="cancel")
    def cancel(self) -> Result[None, str]:
        return Success(None) if self.take_back() else Failure("not found")


@planted("remove_folder", "wrong order")
class UndosInTheWrongOrder(Disk):
    @saga
    def main(self):
        yield from with_compensation(succeed(None), lambda _: self.remove_file())
        yield from with_compensation(self.make_folder(), lambda _: self.remove_folder())
        yield from self.make_file()
        yield from self.publish()


@planted("remove_folder", "wrong order")
class DependentUndosRunAtOnce(Disk):
    def options(self):
        return {"parallel_undo": True}


@planted("charge", "not idempotent")
class StepThatIsNotIdempotent(Shop):
    @step(name="charge")
    def charge(self, amount) -> Result[int, Declined]:
        self.move(amount)
        return Success(amount)


@planted("invoice", "not idempotent")
class KeyThatChangesWithEachAttempt(ShopWithInvoices):
    @step(name="invoice", retry=RETRY)
    def invoice(self, amount) -> Result[str, Declined]:
        key = f"{step_info().key}/{step_info().attempt}"
        self.invoices[key] = amount
        return Success(key)


@planted("release", "not idempotent")
class UndoThatIsNotIdempotent(Shop):
    @step(name="release")
    def release(self, hold) -> None:
        self.stock[hold[0]] += hold[1]


@planted("void", "not idempotent: run again, it raises KeyError")
class UndoThatRaisesWhenRunAgain(ShopWithInvoices):
    @step(name="void")
    def void(self, key) -> None:
        del self.invoices[key]


@planted("charge", "called again under a new key")
class RetryWrittenByHand(Shop):
    @saga
    def payment(self):
        try:
            yield from super().payment()
        except ConnectionError:
            yield from super().payment()


@planted("book", "can take effect and then raise")
class LostReplyCaughtWithNoPrecompensation(Trip):
    def leg(self, what):
        return with_compensation(self.book(what), lambda _: self.cancel())


class GatewayTimeout(Exception):
    def __init__(self, seconds: float, *, host: str):
        super().__init__(f"{host} after {seconds}")


@planted("charge", "can take effect and then raise")
class LostReplyFallsBackAndPaysTwice(ShopWithInvoices):
    def payment(self):
        return Shop.payment(self).catch(GatewayTimeout, str).lash(lambda _: self.on_account())


class TripThatAlwaysRollsBack(Trip):
    def main(self):
        return self.leg("hotel").bind(lambda _: self.leg("flight"))

    def options(self):
        return {"compensate_on": (Exception,)}


@planted("book", "can take effect and then raise")
class LostReplyRolledBackWithNoPrecompensation(TripThatAlwaysRollsBack):
    leg = LostReplyCaughtWithNoPrecompensation.leg


@planted("cancel", "raises KeyError")
class PrecompensationThatNeedsItsAction(Trip):
    @step(name="cancel")
    @once
    def cancel(self) -> None:
        self.answers[step_info().action_key] = "cancelled"
        del self.bookings[step_info().action_key]


@planted("charge", "takes effect and then refuses")
class RefusalAfterAnEffect(ShopWithInvoices):
    @step(name="charge")
    def charge(self, amount) -> Result[int, Declined]:
        self.balances["acme"] = 140
        return Failure(Declined("over the limit"))


@planted("write", "races with another branch")
class LostUpdate(Points):
    @saga
    def award(self, amount):
        points = yield from plain_step(lambda: self.points, name="read")()
        yield from with_compensation(self.write(points + amount), lambda _: self.take(amount))

    @step(name="write")
    def write(self, points) -> None:
        self.points = points


@planted("restore", "puts back an old value of points")
class UndosThatRestoreAcrossBranches(Points):
    def main(self):
        return super().main().bind(lambda _: plain_step(print, name="finish")(end=""))

    def award(self, amount):
        return with_compensation(self.add(amount).map(lambda _: self.points - amount), self.restore)

    @step(name="restore")
    def restore(self, points) -> None:
        self.points = points


@planted("make_file", "races with another branch")
class BranchThatNeedsAnother(Disk):
    def main(self):
        return parallel(
            with_compensation(self.make_folder(), lambda _: self.remove_folder()),
            with_compensation(self.make_file(), lambda _: self.remove_file()),
        )


@planted("charge", "is built and never run, at classic.py:")
class ForgottenYieldFrom(Shop):
    @saga
    def payment(self):
        yield from succeed(None)
        with_compensation(self.charge(60), self.refund)


@planted("charge", "is built and never run")
class ForgottenYieldFromInAnAssignment(Shop):
    @saga
    def payment(self):
        _receipt = with_compensation(self.charge(60), self.refund)
        yield from succeed(None)


@planted("charge", "is built and never run, at classic.py:")
class ForgottenYieldFromThatIsSwallowed(Shop):
    @saga
    def payment(self):
        with suppress(Exception):
            yield from ForgottenYieldFrom.payment(self)


@planted("refund", "raises KeyError")
class RaisingUndoThatIsRetriedWithoutEnd(Shop):
    refund = step(lambda self, amount: {}[amount], name="refund", retry=Retry(on=KeyError, attempts=None))


@planted("refund", "is built and never run")
class ForgottenYieldFromInAnUndo(Shop):
    def payment(self):
        return with_compensation(self.charge(60), self.pay_back)

    @saga
    def pay_back(self, amount):
        yield from succeed(None)
        self.refund(amount)


@planted("Shop.main", "raises AttributeError")
class FallbackThatRaises(ShopWithInvoices):
    def payment(self):
        return Shop.payment(self).lash(lambda declined: self.invoice(declined.amount))


class ShopThatCommitsThePayment(Shop):
    @saga
    def main(self):
        yield from with_compensation(self.invoice(5), self.void)
        yield from commit(self.payment())
        yield from with_compensation(self.reserve("kettle", 2), self.release)
        yield from self.ship()


@planted("release", "does not reverse")
class BrokenUndoAfterACommit(ShopThatCommitsThePayment):
    release = UndoOfTheWrongAmount.release


class ShopWithAnOptionalGift(Shop):
    def main(self):
        gift = with_compensation(self.reserve("teapot", 2), self.release).bind(lambda _: self.wrap())
        return gift.lash(lambda _: succeed("no gift"))

    @step(name="wrap")
    def wrap(self) -> Result[None, Declined]:
        return Failure(Declined("no paper"))


@planted("release", "does not reverse")
class BrokenUndoInASagaThatSucceeds(ShopWithAnOptionalGift):
    release = UndoOfTheWrongAmount.release
