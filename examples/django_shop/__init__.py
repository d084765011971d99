"""A Django checkout whose saga encloses `atomic`, so that a failed COMMIT undoes the charge. Start at `views`.

uvicorn --app-dir examples payment_service:app --port 8001
export PYTHONPATH=examples DJANGO_SETTINGS_MODULE=django_shop.settings
django-admin migrate --run-syncdb && django-admin loaddata demo && django-admin runserver
curl localhost:8000/checkout -d 'customer=1&item=kettle&quantity=2&card=good'

It needs httpx and the extra `django`. Try the cards "declined" and "flaky", and a customer who does not exist.
"""
