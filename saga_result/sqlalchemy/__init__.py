"""Steps that take effect exactly once, on SQLAlchemy 2. It needs the extra `sqlalchemy`."""

from saga_result.sqlalchemy._database import Database
from saga_result.sqlalchemy._schema import key_table

__all__ = ["Database", "key_table"]
