"""The key table, as SQLAlchemy describes it."""

from sqlalchemy import BigInteger, Column, Index, MetaData, SmallInteger, String, Table, Text

from saga_result._database import table


def key_table(metadata: MetaData) -> Table:
    """Add the key table to your `metadata`, so that `create_all` or Alembic makes it with your own tables.

    Args:
        metadata: That of your own tables, such as `Base.metadata`.

    Returns:
        The table. A second call gives the same one.

    Raises:
        ValueError: `metadata` has a `schema`. Steps look for the table on the search path.

    Examples:
        >>> key_table(MetaData()).name
        'saga_result_keys'
    """
    if metadata.schema is not None:
        raise ValueError(
            f"steps look for {table.NAME} on the search path, and this MetaData would put it in {metadata.schema!r}: "
            "give it a MetaData() of its own"
        )
    if table.NAME in metadata.tables:
        return metadata.tables[table.NAME]
    return Table(
        table.NAME,
        metadata,
        Column("step_key", String(table.LONGEST_KEY), primary_key=True),
        Column("version", SmallInteger, nullable=False),
        Column("step", Text, nullable=False),
        Column("state", String(16), nullable=False),
        Column("answer", Text, nullable=False),
        Column("created_ms", BigInteger, nullable=False),
        Index(table.INDEX, "created_ms"),
    )
