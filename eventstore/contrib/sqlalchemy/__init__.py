"""The outbox and the inbox on SQLAlchemy. `metadata` holds their tables, for `create_all` or Alembic."""

from eventstore._sql.sqlalchemy.tables import metadata

__all__ = ["metadata"]
