"""A step that has its effect once, and answers a repeat differently."""

from returns.result import Failure, Result, Success

from saga_result import saga, step, step_info, succeed, with_compensation

from ..worlds import RETRY, Declined, World, once
from . import planted


class Plans(World):
    """Changes a plan, and keeps the old one for the undo."""

    def __init__(self):
        super().__init__()
        self.plan = "free"
        self.seats = {}
        self.welcomed = set()
        self.invoices = {}

    @saga
    def main(self):
        yield from with_compensation(self.switch("pro"), self.switch_back)
        seat = yield from with_compensation(self.add_seat("ann"), self.remove_seat)
        yield from self.greet(seat)
        yield from self.bill()

    def greet(self, seat):
        return with_compensation(self.welcome(seat.upper()), self.unwelcome)

    @step(name="switch")
    @once
    def switch(self, plan) -> Result[str, Declined]:
        old, self.plan = self.plan, plan
        return Success(old)

    @step(name="switch_back")
    def switch_back(self, old) -> None:
        self.plan = old

    @step(name="add_seat", retry=RETRY)
    @once
    def add_seat(self, user) -> Result[str, Declined]:
        self.seats[user] = "member"
        return Success(user)

    @step(name="remove_seat")
    def remove_seat(self, user) -> None:
        self.seats.pop(user, None)

    @step(name="welcome")
    def welcome(self, name) -> Result[str, Declined]:
        self.welcomed.add(name)
        return Success(name)

    @step(name="unwelcome")
    def unwelcome(self, name) -> None:
        self.welcomed.discard(name)

    @step(name="bill")
    def bill(self) -> Result[None, Declined]:
        self.invoices[step_info().key] = 30
        return Success(None)


@planted("switch", "it answers 'free', and then 'pro' to a repeat")
class SavesItsOwnWriteAsTheOldValue(Plans):
    @step(name="switch")
    def switch(self, plan) -> Result[str, Declined]:
        old, self.plan = self.plan, plan
        return Success(old)


@planted("switch", "not idempotent: a repeat changes how the saga ends")
class BacksUpItsOwnWrite(Plans):
    @step(name="switch")
    def switch(self, plan) -> Result[str, Declined]:
        self.answers["backup"], self.plan = self.plan, plan
        return Success("backup")

    @step(name="switch_back")
    def switch_back(self, backup) -> None:
        self.plan = self.answers[backup]


class PlansWithNoWelcome(Plans):
    def greet(self, seat):
        return succeed(None)


def add_seat_and_then_answer(answer):
    def add_seat(self, user) -> Result[str | None, Declined]:
        if step_info().key in self.answers:
            return answer()
        self.seats[user] = self.answers[step_info().key] = "member"
        return Success(user)

    return step(add_seat, name="add_seat", retry=RETRY)


@planted("add_seat", "it answers 'ann', and then None to a repeat")
class RepeatGivesNoneToTheUndo(PlansWithNoWelcome):
    add_seat = add_seat_and_then_answer(lambda: Success(None))


@planted("add_seat", "it answers 'ann', and then None to a repeat")
class RepeatGivesNoneToTheBody(Plans):
    add_seat = add_seat_and_then_answer(lambda: Success(None))


@planted("add_seat", "a repeat trips on its own work, and refuses with Declined")
class RepeatRefusesItsOwnRow(Plans):
    add_seat = add_seat_and_then_answer(lambda: Failure(Declined("exists")))


@planted("add_seat", "a repeat trips on its own work, and raises KeyError")
class RepeatRaisesOnItsOwnRow(Plans):
    add_seat = add_seat_and_then_answer(lambda: {}["unique constraint"])


class PlansThatKeepAnOldSeat(PlansWithNoWelcome):
    @step(name="add_seat")
    @once
    def add_seat(self, user) -> Result[bool, Declined]:
        return self.upsert(user)

    def upsert(self, user):
        created = user not in self.seats
        self.seats[user] = "member"
        return Success(created)

    @step(name="remove_seat")
    def remove_seat(self, created) -> None:
        if created:
            self.seats.pop("ann", None)


@planted("add_seat", "it answers True, and then False to a repeat")
class RepeatSaysThatItCreatedNothing(PlansThatKeepAnOldSeat):
    @step(name="add_seat")
    def add_seat(self, user) -> Result[bool, Declined]:
        return self.upsert(user)
