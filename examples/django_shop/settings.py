"""Enough settings for a demonstration on one machine. There is no login, and no CSRF check."""

import os
import secrets

SECRET_KEY = secrets.token_hex()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "django_shop.views"
INSTALLED_APPS = ["saga_result.django", "django_shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ.get("SHOP_DB", "django_shop.db")}}
PAYMENTS_URL = os.environ.get("PAYMENTS_URL", "http://127.0.0.1:8001")
