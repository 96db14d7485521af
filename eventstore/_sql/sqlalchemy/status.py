"""What a PostgreSQL driver knows of its transaction, which SQLAlchemy may not."""

from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from eventstore._sql.sqlalchemy import errors as _errors

_IDLE, _IN_ERROR = 0, 3


def has_failed(connection: Connection) -> bool:
    """PostgreSQL answers the COMMIT of a failed transaction by rolling back, with no error."""
    if connection.dialect.name != "postgresql":
        return False
    if (status := _libpq_status(connection.connection.driver_connection)) is not None:
        return status == _IN_ERROR
    try:
        connection.exec_driver_sql("SELECT 1")
    except DBAPIError as error:
        if _errors.found_transaction_failed(error):
            return True
        raise
    return False


def is_idle(connection: Connection) -> bool:
    """Whether the driver is known to have no transaction open."""
    driver: Any = connection.connection.driver_connection
    if hasattr(driver, "is_in_transaction"):  # asyncpg
        return not driver.is_in_transaction()
    return _libpq_status(driver) == _IDLE


def _libpq_status(driver: object) -> int | None:
    return getattr(getattr(driver, "info", None), "transaction_status", None)
