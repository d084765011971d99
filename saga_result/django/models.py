"""The key table, as Django describes it. With a model, `flush` and a test case's clean-up empty it too."""

from django.db import models

from saga_result._database import table


class StepKey(models.Model):
    step_key: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=table.LONGEST_KEY)
    version: "models.SmallIntegerField[int, int]" = models.SmallIntegerField()
    step: "models.TextField[str, str]" = models.TextField()
    state: "models.CharField[str, str]" = models.CharField(max_length=16)
    answer: "models.TextField[str, str]" = models.TextField()
    created_ms: "models.BigIntegerField[int, int]" = models.BigIntegerField()

    class Meta:
        db_table = table.NAME
        default_permissions = ()
        indexes = (models.Index(fields=["created_ms"], name=table.INDEX),)
