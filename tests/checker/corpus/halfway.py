"""Bugs inside one step, which a `fault_point` shows."""

from contextlib import contextmanager, suppress
from copy import deepcopy

from returns.result import Failure, Result, Success

from saga_result import saga, step, step_info, with_compensation, with_precompensation
from saga_result.testing import fault_point

from ..worlds import Declined, World
from . import planted


class Bank(World):
    def __init__(self):
        super().__init__()
        self.balances = {"ann": 100, "bob": 0}

    @saga
    def main(self):
        yield from with_compensation(self.transfer(), lambda _: self.reverse())
        yield from self.confirm()

    @contextmanager
    def transaction(self):
        before = deepcopy(vars(self))
        try:
            yield
        except Exception:
            vars(self).update(before)
            raise

    def write(self, account, amount):
        fault_point()
        self.balances[account] += amount

    def move(self, amount):
        if step_info().key not in self.answers:
            self.answers[step_info().key] = amount
            self.write("ann", -amount)
            self.write("bob", amount)

    def move_atomically(self, amount):
        with self.transaction():
            self.move(amount)

    @step(name="transfer")
    def transfer(self) -> Result[None, Declined]:
        self.move_atomically(30)
        return Success(None)

    @step(name="reverse")
    def reverse(self) -> None:
        self.move_atomically(-30)

    @step(name="confirm")
    def confirm(self) -> Result[None, Declined]:
        return Success(None)


@planted("transfer", "is not atomic: a crash at its fault point 1 leaves it half done")
class TwoWritesWithNoTransaction(Bank):
    @step(name="transfer")
    def transfer(self) -> None:
        self.move(30)


@planted("transfer", "is not atomic: a crash at its fault point 1")
class KeyStoredAfterTheTransaction(Bank):
    @step(name="transfer")
    async def transfer(self) -> None:
        if step_info().key not in self.answers:
            self.balances = {"ann": self.balances["ann"] - 30, "bob": self.balances["bob"] + 30}
            fault_point()
            self.answers[step_info().key] = 30


@planted("reverse", "is not atomic")
class UndoWithNoTransaction(Bank):
    @step(name="reverse")
    def reverse(self) -> None:
        self.move(-30)


@planted("reverse", "swallows an error at its fault point 1, and reports success")
class UndoThatSwallowsAnError(Bank):
    @step(name="reverse")
    def reverse(self) -> None:
        with suppress(Exception):
            self.move_atomically(-30)


@planted("transfer", "swallows an error")
class StepThatSwallowsAnError(Bank):
    @step(name="transfer")
    def transfer(self) -> None:
        with suppress(ConnectionError):
            self.move_atomically(30)


class BankThatDeclines(Bank):
    @step(name="transfer")
    def transfer(self) -> Result[None, Declined]:
        try:
            self.attempt()
        except ConnectionError:
            return Failure(Declined("try later"))
        return Success(None)

    def attempt(self):
        self.move_atomically(30)


@planted("transfer", "turns an error at its fault point 2 into a refusal")
class RefusalAfterHalfTheWork(BankThatDeclines):
    def attempt(self):
        self.move(30)


class Files(World):
    """Each write can be repeated, so it needs no transaction."""

    def __init__(self):
        super().__init__()
        self.blobs = set()
        self.index = set()

    def main(self):
        return with_precompensation(self.upload(), self.remove(), fenced=True).catch(ConnectionError, str)

    @step(name="upload")
    def upload(self) -> None:
        if step_info().key not in self.answers:
            self.blobs.add("photo")
            fault_point()
            self.index.add("photo")

    @step(name="remove")
    def remove(self) -> None:
        self.answers[step_info().action_key] = "barred"
        self.blobs -= self.to_remove()
        self.index.clear()

    def to_remove(self):
        return {"photo"}


@planted("upload", "leaves it half done")
class PrecompensationThatTrustsTheIndex(Files):
    def to_remove(self):
        return self.index
