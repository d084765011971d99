from dataclasses import dataclass
from typing import assert_never

import httpx
from django import forms
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from saga_result import Retry, SagaScope, step, step_info, with_precompensation
from saga_result.django import Database

from .models import Line, Order, Stock

PASSING_FAULTS = Retry(on=httpx.HTTPError, attempts=3, initial=0.05)

db = Database()
payments = httpx.Client(base_url=settings.PAYMENTS_URL)


@dataclass(frozen=True)
class Cart:
    customer: int
    item: str
    quantity: int
    card: str


class CartForm(forms.Form):
    customer = forms.IntegerField(min_value=1, max_value=2**31)
    item = forms.CharField()
    quantity = forms.IntegerField(min_value=1, max_value=1000)
    card = forms.CharField()


@dataclass(frozen=True)
class OutOfStock: ...


@dataclass(frozen=True)
class Declined: ...


@dataclass(frozen=True)
class Unavailable: ...


CheckoutError = OutOfStock | Declined | Unavailable


@db.step
def reserve(cart: Cart) -> Result[int, OutOfStock]:
    stock = Stock.objects.select_for_update().filter(item=cart.item).first()
    if stock is None or stock.quantity < cart.quantity:
        return Failure(OutOfStock())
    stock.quantity -= cart.quantity
    stock.save()
    return Success(stock.cents * cart.quantity)


@db.step
def release(cart: Cart) -> None:
    Stock.objects.filter(item=cart.item).update(quantity=F("quantity") + cart.quantity)


@step(retry=PASSING_FAULTS)
def charge(card: str, cents: int) -> Result[None, Declined]:
    reply = payments.post("/charges", json={"card": card, "cents": cents}, headers={"Idempotency-Key": step_info().key})
    if reply.status_code == 402:  # An answer: nothing was charged.
        return Failure(Declined())
    reply.raise_for_status()  # A 503 is no answer: the card may have been charged.
    return Success(None)


@step(retry=PASSING_FAULTS)
def void() -> None:
    payments.post("/voids", headers={"Charge-Key": step_info().action_key or ""}).raise_for_status()


def checkout(cart: Cart) -> Result[Order, CheckoutError]:
    # An IntegrityError proves that the order was not written. A connection lost during COMMIT would not.
    with SagaScope[CheckoutError](compensate_on=(IntegrityError,)) as scope:
        cents = scope.run(with_precompensation(reserve(cart), release(cart), fenced=True))
        paying = with_precompensation(charge(cart.card, cents), void(), fenced=True)
        scope.run(paying.catch(httpx.HTTPError, lambda _: Unavailable()))
        with transaction.atomic():  # Django checks foreign keys at COMMIT, so that is where an unknown customer fails.
            order = Order.objects.create(customer_id=cart.customer, cents=cents)
            Line.objects.create(order=order, stock_id=cart.item, quantity=cart.quantity)
        return Success(order)
    return Failure(scope.error)


def http_error(error: CheckoutError) -> JsonResponse:
    match error:
        case OutOfStock():
            return JsonResponse({"error": "out of stock"}, status=409)
        case Declined():
            return JsonResponse({"error": "the card was declined"}, status=402)
        case Unavailable():
            return JsonResponse({"error": "the payment did not go through, and you were not charged"}, status=503)
        case _:
            assert_never(error)


@transaction.non_atomic_requests  # A `Database` step commits by itself, so it cannot run under ATOMIC_REQUESTS.
@require_POST
def post_checkout(request: HttpRequest) -> JsonResponse:
    form = CartForm(request.POST)
    if not form.is_valid():
        return JsonResponse({"error": form.errors}, status=400)
    try:
        result = checkout(Cart(**form.cleaned_data))
    except IntegrityError:
        return JsonResponse({"error": "no such customer"}, status=404)
    if not is_successful(result):
        return http_error(result.failure())
    return JsonResponse({"order": result.unwrap().pk, "charged": result.unwrap().cents}, status=201)


urlpatterns = [path("checkout", post_checkout)]
