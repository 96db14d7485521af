"""Runs a handler in one transaction with the record of its event, unless that record exists."""

import asyncio
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from asgiref.sync import async_to_sync, sync_to_async
from django.db import Error, connections, transaction

from eventstore._app.app import jobs_run_inline
from eventstore._execution.chain import AsyncProceed, Call, Proceed
from eventstore._sql.backend import MissingTable
from eventstore._sql.inbox import PRUNE_AT_ONCE, Pruning, is_new
from eventstore._sql.rows import now_ms
from eventstore.contrib.django import _errors
from eventstore.contrib.django._connections import committing, fresh_connections
from eventstore.contrib.django._replica import reading_from
from eventstore.contrib.django.models import InboxRecord

logger = logging.getLogger("eventstore.job")

# The ORM can ignore a conflict, but does not tell whether there was one.
_RECORD = (
    'INSERT INTO eventstore_inbox ("key", worker, handled_ms) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING'
)
_ASYNC_TRANSACTIONS = 8
_PSYCOPG_IN_ERROR = 3


class InboxScope:
    def __init__(self, alias: str, pruning: Pruning) -> None:
        self._alias = alias
        self._pruning = pruning

    def run(self, proceed: Proceed, call: Call) -> None:
        with committing(self._alias):
            self._prune()
            with reading_from(self._alias), transaction.atomic(self._alias):
                if self._record(call):
                    proceed(call)
                    self._require_intact(call)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        """A transaction belongs to a thread. One holds it, and runs the queries that the handler awaits."""
        is_over = False

        async def handle() -> None:
            if is_over:  # Cancelled while the thread waited for a lock. Nothing would stop the handler now.
                raise asyncio.CancelledError
            await proceed(call)

        def hold_transaction() -> None:
            with fresh_connections():
                self.run(lambda _: async_to_sync(handle)(), call)

        # Under the test helpers, the thread is the test's own.
        holders = None if jobs_run_inline() else _holders(os.getpid())
        try:
            await sync_to_async(hold_transaction, thread_sensitive=holders is None, executor=holders)()
        finally:
            is_over = True

    def _record(self, call: Call) -> bool:
        def insert(keys: list[str]) -> int:
            with connections[self._alias].cursor() as cursor:
                cursor.executemany(_RECORD, [(key, call.spec.name, now_ms()) for key in keys])
                return int(cursor.rowcount)

        try:
            return is_new(call, insert)
        except Error as error:
            if _errors.lacks_table(error):
                raise MissingTable(_errors.how_to_create("eventstore_inbox", self._alias)) from None
            raise

    def _require_intact(self, call: Call) -> None:
        """Django would roll back without a word, and the job would count as done."""
        connection = connections[self._alias]
        status = getattr(getattr(connection.connection, "info", None), "transaction_status", None)
        if connection.needs_rollback or status == _PSYCOPG_IN_ERROR:
            raise transaction.TransactionManagementError(
                f"{call.spec.cls.__name__} returned, but its transaction cannot commit, so nothing is kept. "
                "To catch a database error, put the statement in an atomic() block of its own."
            )

    def _prune(self) -> None:
        # Not in a test, whose count of queries would then depend on the clock.
        if self._pruning.is_due() and not jobs_run_inline():
            try:
                self._pruning.run(self._delete_before)
            except Error as error:
                logger.warning("Old inbox records could not be deleted. %s", _errors.summary(error))

    def _delete_before(self, handled_ms: int) -> int:
        records = InboxRecord.objects.using(self._alias)
        old = records.filter(handled_ms__lt=handled_ms).select_for_update(skip_locked=True)
        with transaction.atomic(self._alias):
            return records.filter(key__in=old.values("key")[:PRUNE_AT_ONCE])._raw_delete(self._alias)


@cache
def _holders(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_ASYNC_TRANSACTIONS, thread_name_prefix="eventstore-inbox")
