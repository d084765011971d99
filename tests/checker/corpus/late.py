"""A request that timed out, and lands afterwards."""

from returns.result import Result, Success

from saga_result import saga, step, step_info, with_compensation, with_precompensation

from ..worlds import RETRY, Declined, Shop, Trip, World, once
from . import planted


@planted("book", "can time out and land late, after its undo cancel")
class UndoThatFindsNothing(Trip):
    def leg(self, what):
        return with_precompensation(self.book(what), self.cancel())

    def take_back(self):
        self.bookings.pop(step_info().action_key, None)


@planted("book", "after its undo cancel, although that is declared a fence")
class FenceInNameOnly(Trip):
    take_back = UndoThatFindsNothing.take_back


@planted("book", "although that is declared a fence")
class FenceOnlyWhereThereWasABooking(Trip):
    def take_back(self):
        if self.bookings.pop(step_info().action_key, None):
            self.answers[step_info().action_key] = "cancelled"


class ShopWithHolds(Shop):
    @step(name="reserve", retry=RETRY)
    def reserve(self, item, quantity) -> Result[str, Declined]:
        if (key := step_info().key) not in self.answers:
            self.answers[key] = quantity
            self.stock["kettle"] -= quantity
        return Success(key)

    @step(name="release")
    def release(self, hold) -> None:
        self.stock["kettle"] += self.answers[hold]
        self.answers[hold] = 0


@planted("reserve", "land late, after its undo release")
class UndoThatForgetsTheKey(ShopWithHolds):
    @step(name="release")
    def release(self, hold) -> None:
        self.stock["kettle"] += self.answers.pop(hold, 0)


class Orders(World):
    def __init__(self):
        super().__init__()
        self.status = "new"

    @saga
    def main(self):
        yield from with_compensation(self.mark_pending(), lambda _: self.mark_new())
        yield from self.mark_paid()

    @step(name="mark_pending", retry=RETRY)
    @once
    def mark_pending(self) -> None:
        self.status = "pending"

    @step(name="mark_new")
    def mark_new(self) -> None:
        self.status = "new"

    @step(name="mark_paid")
    def mark_paid(self) -> Result[None, Declined]:
        self.status = "paid"
        return Success(None)


@planted("mark_pending", "land late, over what mark_paid did to status")
class StatusThatGoesBackwards(Orders):
    @step(name="mark_pending", retry=RETRY)
    def mark_pending(self) -> None:
        self.status = "pending"


class TwoGateways(World):
    """Falls back to a second gateway when the first times out."""

    def __init__(self):
        super().__init__()
        self.charges = {}

    def main(self):
        first = with_precompensation(self.charge("first"), self.void())
        return first.catch(TimeoutError, str).lash(lambda _: self.charge("second"))

    @step(name="charge", timeout=5)
    def charge(self, gateway) -> Result[None, Declined]:
        if step_info().key not in self.answers:
            self.charges[step_info().key] = gateway
        return Success(None)

    @step(name="void")
    def void(self) -> None:
        self.answers[step_info().action_key] = self.charges.pop(step_info().action_key, None)


@planted("charge", "land late, after its undo void")
class PaysAtBothGateways(TwoGateways):
    @step(name="void")
    def void(self) -> None:
        self.charges.pop(step_info().action_key, None)


class FenceAndThenCancel(Trip):
    def leg(self, what):
        return with_precompensation(self.book(what), self.undo(), fenced=True)

    def undo(self):
        return self.bar().bind(lambda _: self.remove())

    @step(name="bar")
    def bar(self) -> None:
        self.answers[step_info().action_key] = "barred"

    @step(name="remove")
    def remove(self) -> None:
        self.bookings.pop(step_info().action_key, None)


@planted("book", "land late, after its undo remove")
class CancelAndThenFence(FenceAndThenCancel):
    def undo(self):
        return self.remove().bind(lambda _: self.bar())
