"""Steps that take effect exactly once, on Django. It needs the extra `django`, and a place in `INSTALLED_APPS`."""

from saga_result.django._database import Database

__all__ = ["Database"]
