"""A PostgreSQL database for one measurement."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy


@contextmanager
def scratch_database(url: str) -> Iterator[str]:
    """A new database on the PostgreSQL server of `url`, which is dropped afterwards."""
    server, name = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg"), f"saga_scratch_{uuid.uuid4().hex}"
    admin = sqlalchemy.create_engine(
        server.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield server.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
