"""The outbox as the relay sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from django.core.management import call_command
from django.db import Error, connections, transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.db.models.functions import Substr

from eventstore._jobs.plans import STEM_LENGTH
from eventstore._sql.backend import Backlog, DatabaseTrouble, MissingTable
from eventstore._sql.rows import Row
from eventstore.contrib.django import _errors
from eventstore.contrib.django._connections import committing
from eventstore.contrib.django.models import OutboxRow

_WAITING = Q(error=None)
_MARK = Substr("transaction_id", STEM_LENGTH + 1)


def read_rows(query: QuerySet[OutboxRow]) -> list[Row]:
    rows = map(Row._make, query.values_list(*Row._fields))
    # psycopg2 gives a memoryview.
    return [
        row._replace(payload=bytes(row.payload)) if isinstance(row.payload, memoryview) else row
        for row in rows
    ]


class _Claim:
    def __init__(self, table: QuerySet[OutboxRow], ids: Sequence[str]) -> None:
        self._table = table
        claimed = table.filter(_WAITING, id__in=ids).order_by("id").select_for_update(skip_locked=True)
        self.rows: Sequence[Row] = read_rows(claimed)

    def delete(self, ids: Sequence[str]) -> None:
        # Not delete(), which loads every row as soon as a project listens for all models' signals.
        self._table.filter(id__in=ids)._raw_delete(self._table.db)

    def set_aside(self, id: str, error: str) -> None:
        self._table.filter(id=id).update(error=error)


class OutboxTable:
    """An `optional` one counts as empty where it was never migrated, or is only a replica's copy."""

    def __init__(self, alias: str, *, optional: bool) -> None:
        self.label = f'The database "{alias}"'
        self.address = repr([connections.settings[alias][key] for key in ("HOST", "PORT", "NAME")])
        self._exists = False
        self._alias = alias
        self._optional = optional

    def create(self) -> None:
        with self._table():
            call_command("migrate", "eventstore", database=self._alias, verbosity=0)

    def last_id(self) -> str | None:
        with self._table() as table:
            last: str | None = None if self._is_absent() else table.aggregate(last=Max("id"))["last"]
            return last

    def peek(self, mark: str, after: str, limit: int) -> Sequence[tuple[str, str, int]]:
        with self._table() as table:
            waiting = (
                table.annotate(mark=_MARK).filter(_WAITING, id__gt=after, mark__in=[mark, ""]).order_by("id")
            )
            return list(waiting.values_list("id", "transaction_id", "size")[:limit])

    @contextmanager
    def claim(self, ids: Sequence[str], *, has_receipts: bool) -> Iterator[_Claim]:
        locks_rows = connections[self._alias].features.has_select_for_update
        locks = locks_rows or not has_receipts
        with self._table() as table, transaction.atomic(self._alias) if locks else nullcontext():
            if locks and not locks_rows:
                table.filter(_WAITING, id__in=ids).update(error=None)
            yield _Claim(table, ids)

    def backlog(self) -> Sequence[Backlog]:
        with self._table(commits=False) as table:  # It may be asked in the application's own transaction.
            if self._is_absent():
                return []
            totals = table.values(mark=_MARK).annotate(
                rows=Count("id", filter=_WAITING),
                oldest_ms=Min("created_ms", filter=_WAITING),
                set_aside=Count("error"),
            )
            return [Backlog(**each) for each in totals.order_by("mark")]

    def _is_absent(self) -> bool:
        """Asked first, since a query that fails would fill the server's log."""
        if self._exists and not self._optional:
            return False
        connection, name = connections[self._alias], OutboxRow._meta.db_table
        with connection.cursor() as cursor:
            if connection.vendor != "postgresql":
                self._exists = name in connection.introspection.table_names(cursor)
            else:
                query = "SELECT NOT (%s AND pg_is_in_recovery()) AND to_regclass(%s) IS NOT NULL"
                cursor.execute(query, [self._optional, name])
                self._exists = bool(cursor.fetchone()[0])
        if not (self._exists or self._optional):
            raise MissingTable(_errors.how_to_create(name, self._alias))
        return not self._exists

    @contextmanager
    def _table(self, *, commits: bool = True) -> Iterator[QuerySet[OutboxRow]]:
        try:
            with committing(self._alias) if commits else nullcontext():
                yield OutboxRow.objects.using(self._alias)
        except Error as error:
            if _errors.lacks_table(error):
                self._exists = False
                raise MissingTable(_errors.how_to_create("eventstore_outbox", self._alias)) from None
            with suppress(Error):
                connections[self._alias].close()  # Django never reconnects by itself.
            raise DatabaseTrouble(f"{self.label} failed. {_errors.summary(error)}") from None
