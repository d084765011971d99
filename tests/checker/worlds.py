"""Sound sagas over small worlds. The planted bugs are subclasses that change one thing."""

from dataclasses import dataclass, field
from functools import wraps
from types import MappingProxyType

from returns.result import Failure, Result, Success

from saga_result import Retry, parallel, saga, step, step_info, with_compensation, with_precompensation
from saga_result.testing import Scenario

RETRY = Retry(on=ConnectionError, attempts=3, initial=3600, maximum=3600)


@dataclass(frozen=True)
class OutOfStock:
    left: int


@dataclass(frozen=True)
class Declined:
    reason: str


@dataclass(frozen=True)
class NoCourier: ...


@dataclass(frozen=True)
class RefundRefused: ...


@dataclass(frozen=True)
class NotFound: ...


def once(method):
    """Answer a key that has been seen with its first answer."""

    @wraps(method)
    def deduplicated(self, *args):
        key = step_info().key
        if key not in self.answers:
            answer = method(self, *args)
            if isinstance(answer, Failure):
                return answer
            self.answers[key] = answer
        return self.answers[key]

    return deduplicated


class World:
    checks = MappingProxyType({})  # The options of its check.

    def __init__(self):
        self.answers = {}

    def snapshot(self):
        return {name: value for name, value in vars(self).items() if name != "answers"}

    def options(self):
        return {}

    @classmethod
    def setup(cls):
        world = cls()
        return Scenario(world.main(), snapshot=world.snapshot, **world.options())


class Shop(World):
    def __init__(self):
        super().__init__()
        self.stock = {"kettle": 10, "teapot": 3}
        self.balances = {"acme": 200, "shop": 0}
        self.parcels = {}
        self.invoices = {}
        self.outbox = {}

    @saga
    def main(self):
        yield from with_compensation(self.reserve("kettle", 2), self.release)
        yield from self.payment()
        yield from self.ship()

    def payment(self):
        return with_compensation(self.charge(60), self.refund)

    def move(self, amount):
        self.balances["acme"] -= amount
        self.balances["shop"] += amount

    @step(name="reserve")
    @once
    def reserve(self, item, quantity) -> Result[tuple, OutOfStock]:
        if self.stock[item] < quantity:
            return Failure(OutOfStock(self.stock[item]))
        self.stock[item] -= quantity
        return Success((item, quantity))

    @step(name="release")
    @once
    def release(self, hold) -> None:
        self.stock[hold[0]] += hold[1]

    @step(name="charge", retry=RETRY)
    @once
    def charge(self, amount) -> Result[int, Declined]:
        self.move(amount)
        return Success(amount)

    @step(name="refund")
    @once
    def refund(self, amount) -> Result[None, RefundRefused]:
        self.move(-amount)
        return Success(None)

    @step(name="invoice")
    def invoice(self, amount) -> Result[str, Declined]:
        self.invoices[step_info().key] = amount
        return Success(step_info().key)

    @step(name="void")
    def void(self, key) -> None:
        self.invoices.pop(key, None)

    @step(name="ship")
    def ship(self) -> Result[None, NoCourier]:
        self.parcels[step_info().key] = "kettle"
        return Success(None)

    @step(name="email", retry=RETRY)
    def email(self) -> None:
        self.outbox[step_info().key] = "thank you"


class ShopWithInvoices(Shop):
    def payment(self):
        return super().payment().lash(lambda _: self.on_account())

    def on_account(self):
        return with_compensation(self.invoice(60), self.void)


class Trip(World):
    """Bookings whose replies can be lost, in a saga that turns a timeout into a refusal."""

    def __init__(self):
        super().__init__()
        self.bookings = {}

    def main(self):
        return self.leg("hotel").bind(lambda _: self.leg("flight")).catch(TimeoutError, lambda _: "timed out")

    def leg(self, what):
        return with_precompensation(self.book(what), self.cancel(), fenced=True)

    @step(name="book")
    async def book(self, what) -> Result[str, Declined]:
        if step_info().key not in self.answers:
            self.bookings[step_info().key] = what
        return Success(step_info().key)

    @step(name="cancel")
    async def cancel(self) -> None:
        self.take_back()

    def take_back(self):
        self.answers[step_info().action_key] = "cancelled"
        return self.bookings.pop(step_info().action_key, None)


@dataclass
class Folder:
    files: set = field(default_factory=set)


class Disk(World):
    """A file lies in its folder, so the folder cannot go first."""

    def __init__(self):
        super().__init__()
        self.folders = {}
        self.published = False

    @saga
    def main(self):
        yield from with_compensation(self.make_folder(), lambda _: self.remove_folder())
        yield from with_compensation(self.make_file(), lambda _: self.remove_file())
        yield from self.publish()

    @step(name="make_folder")
    def make_folder(self) -> None:
        self.folders.setdefault("site", Folder())

    @step(name="make_file")
    def make_file(self) -> None:
        self.folders["site"].files.add("index.html")

    @step(name="remove_file")
    def remove_file(self) -> None:
        self.folders.get("site", Folder()).files.discard("index.html")

    @step(name="remove_folder")
    def remove_folder(self) -> Result[None, str]:
        if self.folders.get("site", Folder()).files:
            return Failure("not empty")
        self.folders.pop("site", None)
        return Success(None)

    @step(name="publish")
    def publish(self) -> Result[None, Declined]:
        self.published = True
        return Success(None)


class Points(World):
    """Two branches add to one counter."""

    def __init__(self):
        super().__init__()
        self.points = 100

    def main(self):
        return parallel(self.award(10), self.award(5))

    def award(self, amount):
        return with_compensation(self.add(amount), self.take)

    @step(name="add")
    @once
    def add(self, amount) -> Result[int, Declined]:
        self.points += amount
        return Success(amount)

    @step(name="take")
    @once
    def take(self, amount) -> None:
        self.points -= amount
