"""A database's errors as text. SQLAlchemy's own would quote the parameters, which hold payloads."""

from sqlalchemy import Table
from sqlalchemy.exc import DBAPIError

_UNDEFINED_TABLE = "42P01"
_IN_FAILED_TRANSACTION = "25P02"


def summary(error: Exception) -> str:
    cause = error.orig if isinstance(error, DBAPIError) else error
    return f"{type(cause).__name__}: {str(cause).partition(chr(10))[0].rstrip('.')}."


def lacks_table(error: Exception) -> bool:
    return _sqlstate(error) == _UNDEFINED_TABLE or "no such table" in summary(error)


def found_transaction_failed(error: Exception) -> bool:
    return _sqlstate(error) == _IN_FAILED_TRANSACTION


def how_to_create(table: Table) -> str:
    return (
        f"The table {table.name} does not exist. Run `eventstore relay --create-tables`, or create it from "
        "eventstore.contrib.sqlalchemy.metadata, with metadata.create_all(engine) or an Alembic migration."
    )


def _sqlstate(error: Exception) -> object:
    cause = getattr(error, "orig", None)
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
