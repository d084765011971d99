"""Sagas that are sound in memory, and not on an engine."""

import uuid
from dataclasses import dataclass
from itertools import cycle
from types import MappingProxyType

import httpx
from returns.result import Result, Success

from saga_result import saga, step, step_info, with_compensation, with_precompensation

from ..worlds import Declined, Shop, once
from . import planted


class DurableShop(Shop):
    checks = MappingProxyType({"durable": True})


class ShopThatDrawsAnId(DurableShop):
    @saga
    def payment(self):
        reference = yield from self.draw()
        yield from with_compensation(self.pay(reference), self.refund)

    @step(name="draw")
    def draw(self) -> Result[uuid.UUID, Declined]:
        return Success(uuid.uuid4())

    @step(name="pay")
    @once
    def pay(self, reference) -> Result[int, Declined]:
        self.move(60)
        return Success(60)


@planted("pay", "is given other arguments when the body is replayed")
class RandomIdInABody(ShopThatDrawsAnId):
    @saga
    def payment(self):
        yield from with_compensation(self.pay(uuid.uuid4()), self.refund)


@planted("Shop.main", "goes another way when it is replayed after reserve: to invoice, and not to charge")
class RandomBranchInABody(DurableShop):
    def __init__(self):
        super().__init__()
        self.answers["coin"] = cycle([True, False])

    def payment(self):
        return super().payment() if next(self.answers["coin"]) else with_compensation(self.invoice(60), self.void)


class ShopThatLooksFirst(DurableShop):
    @saga
    def payment(self):
        if (yield from self.balance()) >= 150:
            yield from Shop.payment(self)

    @step(name="balance")
    def balance(self) -> Result[int, Declined]:
        return Success(self.balances["acme"])


@planted("Shop.main", "goes another way when it is replayed after charge")
class BodyThatReadsTheWorld(ShopThatLooksFirst):
    @saga
    def payment(self):
        if self.balances["acme"] >= 150:
            yield from Shop.payment(self)


@planted("charge", "is given other arguments when the body is replayed: 42, and not 60")
class BodyThatPricesFromTheWorld(DurableShop):
    def payment(self):
        return with_compensation(self.charge(self.balances["acme"] * 3 // 10), self.refund)


@planted("BodyWithAnEffect.main", "changes stock.teapot in its body")
class BodyWithAnEffect(DurableShop):
    @saga
    def main(self):
        yield from self.payment()
        self.stock["teapot"] -= 1
        yield from self.ship()


class Notes:
    amount = 0


class ShopWithNotes(DurableShop):
    @step(name="charge")
    def charge_noting(self, notes) -> Result[int, Declined]:
        if self.answers.setdefault(step_info().key, notes) is notes and self.balances["shop"] == 0:
            self.move(60)
        if isinstance(notes, dict):
            notes["amount"] = 60
        else:
            notes.amount = 60
        return Success(60)

    @step(name="refund")
    @once
    def refund_noted(self, notes) -> None:
        self.move(-(notes.get("amount", 0) if isinstance(notes, dict) else notes.amount))

    def payment(self):
        return with_compensation(self.charge_noting({}), self.refund)


@planted("refund", "needs memory that a restart loses, such as dict.amount")
class UndoThatReadsADictWhichAStepFilled(ShopWithNotes):
    def payment(self):
        notes = {}
        return with_compensation(self.charge_noting(notes), lambda _: self.refund_noted(notes))


@planted("refund", "needs memory that a restart loses")
class UndoThatReadsAnObjectWhichAStepFilled(ShopWithNotes):
    def payment(self):
        notes = Notes()
        return with_compensation(self.charge_noting(notes), lambda _: self.refund_noted(notes))


class ShopWithAContext(ShopWithNotes):
    def main(self):
        return self.with_context({})

    @saga
    def with_context(self, notes):
        yield from with_compensation(self.charge_noting(notes), self.undo_with(notes))
        yield from self.ship()

    def undo_with(self, notes):
        return self.refund


@planted("refund", "needs memory that a restart loses, such as dict.amount")
class UndoThatReadsTheSagasArgument(ShopWithAContext):
    def undo_with(self, notes):
        return lambda _: self.refund_noted(notes)


class Client:
    def __init__(self, shop):
        self.shop = shop
        self.last_invoice = None

    @step(name="invoice")
    def invoice(self) -> Result[str, Declined]:
        self.last_invoice = step_info().key
        self.shop.invoices[self.last_invoice] = 60
        return Success(self.last_invoice)

    @step(name="void")
    def void(self, key=None) -> None:
        self.shop.invoices.pop(key or self.last_invoice, None)


class ShopWithAClient(DurableShop):
    def __init__(self):
        super().__init__()
        self.answers["client"] = Client(self)

    def payment(self):
        return with_compensation(self.answers["client"].invoice(), self.answers["client"].void)


@planted("void", "needs memory that a restart loses, such as Client.last_invoice")
class UndoThatReadsAnAttribute(ShopWithAClient):
    def payment(self):
        return with_compensation(self.answers["client"].invoice(), lambda _: self.answers["client"].void())


class Handle:
    def __init__(self, amount):
        self.amount = amount


@dataclass
class Receipt:
    amount: int


class ShopWithReceipts(DurableShop):
    def payment(self):
        return with_compensation(self.pay(), lambda receipt: self.refund(receipt.amount))

    @step(name="pay")
    @once
    def pay(self) -> Result[Receipt, Declined]:
        self.move(60)
        return Success(Receipt(60))


@planted("pay", "has an answer that an engine cannot store")
class DeclaredValueThatCannotBeStored(ShopWithReceipts):
    @step(name="pay")
    @once
    def pay(self) -> Result[Handle, Declined]:
        self.move(60)
        return Success(Handle(60))


@planted("pay", "has an answer that an engine cannot store")
class UndeclaredValueThatCannotBeStored(ShopWithReceipts):
    @step(name="pay")
    @once
    def pay(self) -> Result[object, Declined]:
        self.move(60)
        return Success(Handle(60))


class Response:
    def __init__(self, status: int):
        self.status = status


class HttpError(Exception):
    def __init__(self, response: Response):
        super().__init__()
        self.response = response
        self.status = response.status


class ShopThatCatches(DurableShop):
    caught = HttpError

    def payment(self):
        guarded = with_precompensation(self.invoice_once(), self.void_for_good(), fenced=True)
        return guarded.catch(self.caught, self.explain)

    def explain(self, error):
        return Declined(str(error.status))

    @step(name="invoice")
    def invoice_once(self) -> None:
        if step_info().key not in self.answers:
            self.invoices[step_info().key] = 60

    @step(name="void")
    def void_for_good(self) -> None:
        self.answers[step_info().action_key] = self.invoices.pop(step_info().action_key, None)


@planted("invoice", "raises HttpError, and the saga reads its .response, which an engine drops")
class CatchThatReadsADroppedAttribute(ShopThatCatches):
    def explain(self, error):
        return Declined(str(error.response.status))


class ShopThatCatchesHttpx(ShopThatCatches):
    caught = httpx.HTTPStatusError

    def explain(self, error):
        return Declined(str(error))


@planted("invoice", "raises HTTPStatusError, and the saga reads its .response, which an engine drops")
class CatchThatReadsAnHttpxResponse(ShopThatCatchesHttpx):
    def explain(self, error):
        return Declined(str(error.response.status_code))
