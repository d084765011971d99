from __future__ import annotations

from django.db import models


class Customer(models.Model):
    company: models.TextField[str, str] = models.TextField()


class Stock(models.Model):
    item: models.TextField[str, str] = models.TextField(primary_key=True)
    quantity: models.IntegerField[int, int] = models.IntegerField()
    cents: models.IntegerField[int, int] = models.IntegerField()


class Order(models.Model):
    customer: models.ForeignKey[Customer, Customer] = models.ForeignKey(Customer, models.PROTECT)
    cents: models.IntegerField[int, int] = models.IntegerField()


class Line(models.Model):
    order: models.ForeignKey[Order, Order] = models.ForeignKey(Order, models.CASCADE)
    stock: models.ForeignKey[Stock, Stock] = models.ForeignKey(Stock, models.PROTECT)
    quantity: models.IntegerField[int, int] = models.IntegerField()
