"""Runs a handler in one transaction with the record of its event, unless that record exists."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from sqlalchemy import Connection, event, exc, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
from sqlalchemy.orm import Session

from eventstore._execution.chain import AsyncProceed, Call, Proceed, SnoozeRequest
from eventstore._sql.backend import MissingTable
from eventstore._sql.inbox import PRUNE_AT_ONCE, Pruning, is_new
from eventstore._sql.rows import now_ms
from eventstore._sql.sqlalchemy import errors as _errors
from eventstore._sql.sqlalchemy.engines import Engines
from eventstore._sql.sqlalchemy.tables import inbox
from eventstore._sql.sqlalchemy.transaction import transaction_of
from eventstore._sql.surrounding import publishing_in

logger = logging.getLogger("eventstore.job")

# The session's commit and rollback reach only a savepoint, so neither parts its writes from the record.
_SESSION: dict[str, Any] = {"join_transaction_mode": "create_savepoint", "expire_on_commit": False}


class InboxScope:
    def __init__(self, engines: Engines, pruning: Pruning) -> None:
        self._engines = engines
        self._pruning = pruning
        insert = postgresql.insert(inbox) if engines.dialect == "postgresql" else sqlite.insert(inbox)
        self._insert = insert.on_conflict_do_nothing().execution_options(preserve_rowcount=True)

    def run(self, proceed: Proceed, call: Call) -> None:
        with _waiting_for_a_connection():
            connection = self._engines.sync().connect()
        with connection:
            self._prune(connection)
            with connection.begin():
                if self._record(connection, call):
                    with _refusing_commits(connection), Session(connection, **_SESSION) as session:
                        call.worker.session = session
                        with _publishing_in(connection, session):
                            proceed(call)
                            session.commit()

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        with _waiting_for_a_connection():
            connection = await self._engines.asynchronous().connect()
        try:
            await connection.run_sync(self._prune)
            async with connection.begin():
                if await connection.run_sync(self._record, call):
                    with _refusing_commits(connection.sync_connection):
                        async with AsyncSession(connection, **_SESSION) as session:
                            call.worker.session = session
                            with _publishing_in(connection, session):
                                await proceed(call)
                                await session.commit()
        finally:
            await connection.close()

    def _record(self, connection: Connection, call: Call) -> bool:
        record = {"worker": call.spec.name, "handled_ms": now_ms()}

        def insert(keys: list[str]) -> int:
            return sum(connection.execute(self._insert, {"key": key, **record}).rowcount for key in keys)

        try:
            return is_new(call, insert)
        except exc.DBAPIError as error:
            if _errors.lacks_table(error):
                raise MissingTable(_errors.how_to_create(inbox)) from None
            raise

    def _prune(self, connection: Connection) -> None:
        if self._pruning.is_due():
            try:
                self._pruning.run(partial(_delete_before, connection))
            except exc.DBAPIError as error:
                logger.warning("Old inbox records could not be deleted. %s", _errors.summary(error))


def _publishing_in(
    connection: Connection | AsyncConnection, session: Session | AsyncSession
) -> AbstractContextManager[None]:
    """A publish does not begin the session's savepoint, which is the handler's to begin or to roll back."""
    outer, inner = (transaction_of(each, for_a_block=True) for each in (connection, session))
    return publishing_in(lambda: inner if session.in_transaction() and session.is_active else outer)


def _delete_before(connection: Connection, handled_ms: int) -> int:
    old = select(inbox.c.key).where(inbox.c.handled_ms < handled_ms).limit(PRUNE_AT_ONCE)
    delete = inbox.delete().where(inbox.c.key.in_(old.with_for_update(skip_locked=True)))
    with connection.begin():
        return connection.execute(delete).rowcount


@contextmanager
def _waiting_for_a_connection() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise SnoozeRequest(1_000) from None


@contextmanager
def _refusing_commits(connection: Connection | None) -> Iterator[None]:
    """The record would commit with half of the work, and a retry would then skip the rest."""
    event.listen(connection, "commit", _refuse_commit)
    try:
        yield
    finally:
        event.remove(connection, "commit", _refuse_commit)


def _refuse_commit(connection: Connection) -> None:
    connection.connection.rollback()  # SQLAlchemy assumes that a failed commit has ended the transaction.
    raise exc.InvalidRequestError(
        "An inbox handler cannot commit its connection, which commits when the handler returns. "
        "Remove the call, or use self.session.commit()."
    )
