"""Checks one saga, with and without its undo, against each way that Django gives rows. It prints a line for each."""

import django
from django import conf, db
from django.db import models

from saga_result.testing import SagaCheckError, Scenario, check_saga

from .test_snapshots import sale


def main():
    conf.settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
    django.setup()

    class Item(models.Model):
        stock = models.IntegerField()
        changed = models.DateTimeField(auto_now=True)

        class Meta:
            app_label = "shop"

    with db.connection.schema_editor() as editor:
        editor.create_model(Item)
    kept = Item.objects.all()
    len(kept)

    def setup(read, undone):
        Item.objects.all().delete()
        item = Item.objects.create(stock=5)

        def set_stock(stock):
            item.stock = stock
            item.save()

        return Scenario(sale(set_stock, undone), snapshot=read, ignore=["id", "changed"])

    for read in (
        Item.objects.all,
        Item.objects.get,
        lambda: kept,
        lambda: {"items": Item.objects},
        lambda: Item.objects.values("stock"),
        lambda: Item.objects.raw("SELECT * FROM shop_item"),
        lambda: set(Item.objects.all()),
    ):
        try:
            check_saga(lambda read=read: setup(read, undone=False))
        except SagaCheckError as error:
            print(f"{error.findings[0].problem}; mended: {check_saga(lambda read=read: setup(read, True)).undos}")


if __name__ == "__main__":
    main()
