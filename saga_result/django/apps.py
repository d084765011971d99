"""The app that owns the key table."""

from django.apps import AppConfig


class SagaResultConfig(AppConfig):
    name = "saga_result.django"
    label = "saga_result"
    verbose_name = "Saga steps"
