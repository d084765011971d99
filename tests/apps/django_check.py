"""Gives the Django example to the checker. It is a script, because Django has one set of settings for a process."""

from functools import partial

import django
from fastapi.testclient import TestClient

from saga_result.testing import Scenario, check_saga

import payment_service


def main():
    django.setup()
    from django_shop import views
    from django_shop.models import Order, Stock

    def snapshot():
        charged = sum(charge.cents for charge in payment_service.charges.values() if charge)
        return {"left": Stock.objects.get().quantity, "orders": Order.objects.count(), "charged": charged}

    def setup():
        payment_service.charges.clear()
        Order.objects.all().delete()
        Stock.objects.update(quantity=5)
        buy = partial(views.checkout, views.Cart(1, "kettle", 3, "good"))
        return Scenario(buy, snapshot=snapshot)

    with TestClient(payment_service.app) as views.payments:
        print(check_saga(setup))


if __name__ == "__main__":
    main()
