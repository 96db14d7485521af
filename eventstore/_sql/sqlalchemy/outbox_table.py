"""The outbox as the relay sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, func, inspect, literal_column, select
from sqlalchemy.exc import SQLAlchemyError

from eventstore._jobs.plans import STEM_LENGTH
from eventstore._sql.backend import Backlog, DatabaseTrouble, MissingTable
from eventstore._sql.rows import Row
from eventstore._sql.sqlalchemy import errors as _errors
from eventstore._sql.sqlalchemy.engines import Engines
from eventstore._sql.sqlalchemy.tables import metadata, outbox

_WAITING = outbox.c.error.is_(None)
# No parameter, since PostgreSQL groups by it.
_MARK = func.substr(outbox.c.transaction_id, literal_column(str(STEM_LENGTH + 1)))


class _Claim:
    def __init__(self, connection: Connection, ids: Sequence[str]) -> None:
        self._connection = connection
        query = select(*(outbox.c[name] for name in Row._fields)).where(outbox.c.id.in_(ids), _WAITING)
        found = connection.execute(query.order_by(outbox.c.id).with_for_update(skip_locked=True))
        self.rows: Sequence[Row] = [Row(*row) for row in found.all()]

    def delete(self, ids: Sequence[str]) -> None:
        self._connection.execute(outbox.delete().where(outbox.c.id.in_(ids)))

    def set_aside(self, id: str, error: str) -> None:
        self._connection.execute(outbox.update().where(outbox.c.id == id).values(error=error))


class OutboxTable:
    def __init__(self, engines: Engines) -> None:
        url = engines.url
        self.label = engines.label
        self.address = repr((url.host, url.port, url.database, url.query.get("host"), url.query.get("port")))
        self._engines = engines
        self._exists = False

    def create(self) -> None:
        with self._transaction() as connection:
            metadata.create_all(connection)

    def last_id(self) -> str | None:
        with self._transaction() as connection:
            # Asked first, since a query that fails would fill the server's log.
            self._exists = self._exists or inspect(connection).has_table(outbox.name)
            if not self._exists:
                raise MissingTable(_errors.how_to_create(outbox))
            last: str | None = connection.scalar(select(func.max(outbox.c.id)))
            return last

    def peek(self, mark: str, after: str, limit: int) -> Sequence[tuple[str, str, int]]:
        query = select(outbox.c.id, outbox.c.transaction_id, outbox.c.size)
        query = (
            query.where(outbox.c.id > after, _WAITING, _MARK.in_([mark, ""]))
            .order_by(outbox.c.id)
            .limit(limit)
        )
        with self._transaction() as connection:
            return [(id, transaction, size) for id, transaction, size in connection.execute(query).all()]

    @contextmanager
    def claim(self, ids: Sequence[str], *, has_receipts: bool) -> Iterator[_Claim]:
        with self._transaction() as connection:
            if not has_receipts and self._engines.dialect == "sqlite":
                connection.execute(outbox.update().where(outbox.c.id.in_(ids), _WAITING).values(error=None))
            yield _Claim(connection, ids)

    def backlog(self) -> Sequence[Backlog]:
        oldest = func.min(outbox.c.created_ms).filter(_WAITING)
        query = select(_MARK, func.count().filter(_WAITING), oldest, func.count(outbox.c.error))
        with self._transaction() as connection:
            return [Backlog(*row) for row in connection.execute(query.group_by(_MARK).order_by(_MARK))]

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self._engines.sync().begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            if _errors.lacks_table(error):
                self._exists = False
                raise MissingTable(_errors.how_to_create(outbox)) from None
            raise DatabaseTrouble(f"{self.label} failed. {_errors.summary(error)}") from None
