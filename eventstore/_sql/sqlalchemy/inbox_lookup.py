"""Reads the inbox from outside a handler."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from eventstore._sql.backend import DatabaseTrouble, MissingTable
from eventstore._sql.sqlalchemy import errors as _errors
from eventstore._sql.sqlalchemy.engines import Engines
from eventstore._sql.sqlalchemy.tables import inbox


def keys_in_inbox(engines: Engines, keys: Sequence[str]) -> set[str]:
    try:
        with engines.sync().connect() as connection:
            return set(connection.scalars(select(inbox.c.key).where(inbox.c.key.in_(keys))))
    except SQLAlchemyError as error:
        if _errors.lacks_table(error):
            raise MissingTable(_errors.how_to_create(inbox)) from None
        raise DatabaseTrouble(f"{engines.label} failed. {_errors.summary(error)}") from None
