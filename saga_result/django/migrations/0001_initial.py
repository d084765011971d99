"""Format 1 of the key table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="StepKey",
            fields=[
                ("step_key", models.CharField(max_length=160, primary_key=True, serialize=False)),
                ("version", models.SmallIntegerField()),
                ("step", models.TextField()),
                ("state", models.CharField(max_length=16)),
                ("answer", models.TextField()),
                ("created_ms", models.BigIntegerField()),
            ],
            options={
                "db_table": "saga_result_keys",
                "default_permissions": (),
                "indexes": [models.Index(fields=["created_ms"], name="saga_result_keys_created")],
            },
        ),
    )
