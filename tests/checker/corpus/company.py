"""Bugs that need two runs on one world. Those with no invariant are found by the snapshot alone."""

from collections import Counter

from returns.result import Failure, Result, Success

from saga_result import saga, step, step_info, succeed, with_compensation, with_precompensation

from ..worlds import Declined, World, once
from . import planted


class Pair(World):
    def main(self):
        return self.work("ann")

    def options(self):
        return {"alongside": [self.work("bob")]}

    @step(name="confirm")
    def confirm(self) -> Result[None, Declined]:
        return Success(None)


class Wallet(Pair):
    def __init__(self):
        super().__init__()
        self.balances = {"shop": 100}

    @saga
    def work(self, user):
        yield from self.credit(len(user) * 10)
        yield from self.confirm()

    def credit(self, amount):
        return with_compensation(self.add(amount), lambda _: self.add(-amount))

    @step(name="add")
    @once
    def add(self, amount) -> Result[int, Declined]:
        self.balances["shop"] += amount
        return Success(self.balances["shop"] - amount)

    @step(name="read")
    def read(self) -> Result[int, Declined]:
        return Success(self.balances["shop"])

    @step(name="write")
    def write(self, balance) -> None:
        self.balances["shop"] = balance


@planted("write", "acts on what read saw, which another run has made stale")
class LostUpdate(Wallet):
    def credit(self, amount):
        return with_compensation(self.read().bind(lambda old: self.write(old + amount)), lambda _: self.add(-amount))


class WalletThatStartsEmpty(Wallet):
    def __init__(self):
        super().__init__()
        self.balances = Counter()


@planted("write", "which another run has made stale")
class LostUpdateOfANewCounter(WalletThatStartsEmpty):
    credit = LostUpdate.credit


class WalletWithNoRowYet(Wallet):
    def __init__(self):
        super().__init__()
        self.balances = {}

    @step(name="add")
    @once
    def add(self, amount) -> None:
        self.balances["shop"] = self.balances.get("shop", 0) + amount
        if not self.balances["shop"]:
            del self.balances["shop"]

    @step(name="read")
    def read(self) -> Result[int, Declined]:
        return Success(self.balances.get("shop", 0))

    def options(self):
        return {"alongside": [self.work("carol")]}


@planted("write", "which another run has made stale")
class LostUpdateOfANewRow(WalletWithNoRowYet):
    credit = LostUpdate.credit


@planted("write", "wipes out what run B did to balances.shop")
class UndoThatPutsBackAnOldBalance(Wallet):
    def credit(self, amount):
        return with_compensation(self.add(amount), self.write)


class Teams(Pair):
    """The first to join makes the team."""

    def __init__(self):
        super().__init__()
        self.teams = set()
        self.members = set()

    @saga
    def work(self, user):
        yield from with_compensation(self.join(user), self.leave)
        yield from self.confirm()

    @step(name="join")
    @once
    def join(self, user) -> Result[tuple, Declined]:
        created = "red" not in self.teams
        self.teams.add("red")
        self.members.add(user)
        return Success((user, created))

    @step(name="leave")
    def leave(self, joined) -> None:
        self.members.discard(joined[0])
        if self.may_remove(joined[1]):
            self.teams.discard("red")

    def may_remove(self, created):
        return not self.members


@planted("leave", "takes away teams{'red'}, which run B has come to rely on")
class UndoThatDeletesWhatAnotherAdopted(Teams):
    def may_remove(self, created):
        return created


class Handles(Pair):
    """Both want one name, and either reply may be lost."""

    def __init__(self):
        super().__init__()
        self.owners = {}

    def work(self, user):
        claim = with_precompensation(self.claim(user), self.free(user), fenced=True)
        return claim.bind(lambda _: self.confirm()).catch(TimeoutError, str)

    @step(name="claim")
    def claim(self, user) -> Result[None, Declined]:
        if step_info().key in self.answers or self.owners.setdefault("neo", user) != user:
            return Failure(Declined("taken"))
        return Success(None)

    @step(name="free")
    def free(self, user) -> None:
        self.answers[step_info().action_key] = "barred"
        if self.owners.get("neo") == user:
            del self.owners["neo"]


@planted("free", "wipes out what run")
class PrecompensationThatFreesAnothersName(Handles):
    @step(name="free")
    def free(self, user) -> None:
        self.answers[step_info().action_key] = "barred"
        self.owners.pop("neo", None)


class TopUp(World):
    """One run tops an account up, and another pays out of it."""

    def __init__(self):
        super().__init__()
        self.balance = 0
        self.paid_out = 0

    @saga
    def main(self):
        yield from self.verify()
        yield from self.credit()

    def options(self):
        return {"alongside": [self.pay_out()]}

    @step(name="verify")
    def verify(self) -> Result[None, Declined]:
        return Success(None)

    @step(name="credit")
    @once
    def credit(self) -> None:
        self.balance += 50

    @step(name="take_back")
    @once
    def take_back(self, _) -> Result[None, str]:
        self.balance -= 50
        return Success(None)

    @step(name="pay_out")
    @once
    def pay_out(self) -> Result[None, str]:
        if self.balance < 50:
            return Failure("too little")
        self.balance -= 50
        self.paid_out += 50
        return Success(None)


@planted("pay_out", "sees what run A has done, and that is then undone")
class DirtyRead(TopUp):
    @saga
    def main(self):
        yield from with_compensation(self.credit(), self.take_back)
        yield from self.verify()


@planted("take_back", "once another run has used what credit did")
class DirtyReadThatBlocksTheUndo(TopUp):
    main = DirtyRead.main

    @step(name="take_back")
    @once
    def take_back(self, _) -> Result[None, str]:
        if self.balance < 50:
            return Failure("spent")
        self.balance -= 50
        return Success(None)


class LastTicket(Pair):
    def __init__(self):
        super().__init__()
        self.left = 1

    @saga
    def work(self, user):
        yield from self.look()
        yield from with_compensation(self.take(user), self.give_back)
        yield from self.confirm()

    @step(name="look")
    def look(self) -> Result[None, str]:
        return Success(None) if self.left else Failure("sold out")

    @step(name="take")
    @once
    def take(self, user) -> Result[str, str]:
        if self.is_sold_out():
            return Failure("sold out")
        self.left -= 1
        return Success(user)

    def is_sold_out(self):
        return not self.left

    @step(name="give_back")
    @once
    def give_back(self, user) -> None:
        self.left += 1


@planted("take", "acts on what look saw, which another run has made stale")
class StaleRead(LastTicket):
    def is_sold_out(self):
        return False


class LastTicketWithOnlyAnInvariant(LastTicket):
    def options(self):
        return {**super().options(), "invariant": lambda: self.left >= 0}

    snapshot = None


@planted("look", "sees what another run then makes stale")
class StaleReadThatOnlyTheInvariantSees(LastTicketWithOnlyAnInvariant):
    is_sold_out = StaleRead.is_sold_out


class OneSeat(Pair):
    def __init__(self):
        super().__init__()
        self.seats = {"4A": None}

    def work(self, user):
        return self.look().bind(lambda _: self.sit(user))

    @step(name="look")
    def look(self) -> Result[None, str]:
        return Failure("taken") if self.seats["4A"] else Success(None)

    @step(name="sit")
    def sit(self, user) -> Result[None, str]:
        if self.seats["4A"] not in (None, user):
            return Failure("taken")
        self.seats["4A"] = user
        return Success(None)


@planted("sit", "made stale")
class DoubleBooking(OneSeat):
    @step(name="sit")
    def sit(self, user) -> None:
        self.seats["4A"] = user


class Checkout(World):
    """The customer tries the same order again."""

    def __init__(self):
        super().__init__()
        self.balances = {"acme": 200, "shop": 0}

    @saga
    def main(self):
        yield from with_compensation(self.charge("order 7"), self.refund)
        yield from self.ship()

    def options(self):
        return {"alongside": [self.main()]}

    def move(self, key, amount):
        if key not in self.answers:
            self.answers[key] = amount
            self.balances["acme"] -= amount
            self.balances["shop"] += amount

    @step(name="charge")
    def charge(self, order) -> Result[str, Declined]:
        self.move(step_info().key, 60)
        return Success(order)

    @step(name="refund")
    def refund(self, order) -> None:
        self.move(step_info().key, -60)

    @step(name="ship")
    def ship(self) -> Result[None, Declined]:
        return Success(None)


@planted("charge", "is misled by what run A left behind when it rolled back")
class BusinessKeyReusedAfterARollback(Checkout):
    @step(name="charge")
    def charge(self, order) -> Result[str, Declined]:
        self.move(order, 60)
        return Success(order)


@planted("refund", "is misled by what run A left behind when it rolled back")
class RefundKeyedByTheOrder(Checkout):
    @step(name="refund")
    def refund(self, order) -> None:
        self.move(f"refund of {order}", -60)


@planted("charge", "is misled by what run A left behind when it rolled back")
class OrderThatCanNeverBeTriedAgain(Checkout):
    @step(name="charge")
    def charge(self, order) -> Result[str, Declined]:
        if self.answers.setdefault(order, step_info().key) != step_info().key:
            return Failure(Declined("already paid"))
        self.move(step_info().key, 60)
        return Success(order)


class SignUp(Pair):
    def __init__(self):
        super().__init__()
        self.users = {}

    def work(self, user):
        return self.exists().bind(lambda exists: succeed(None) if exists else self.insert(user))

    @step(name="exists")
    def exists(self) -> Result[bool, Declined]:
        return Success("a@example.com" in self.users)

    @step(name="insert")
    def insert(self, user) -> None:
        self.users.setdefault("a@example.com", user)


@planted("insert", "raises ValueError('unique constraint') when it meets another run")
class CheckAndThenInsert(SignUp):
    @step(name="insert")
    def insert(self, user) -> None:
        if self.users.setdefault("a@example.com", user) != user:
            raise ValueError("unique constraint")
