"""`data_consistency` on SQLAlchemy: positions for publishers, and `self.session` for workers."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, exc
from sqlalchemy.ext.asyncio import AsyncSession

from eventstore._execution.chain import AsyncProceed, Call, Proceed, SnoozeRequest
from eventstore._sql import consistency
from eventstore._sql.sqlalchemy.engines import MAX_CONNECTIONS, Engines
from eventstore._sql.sqlalchemy.impatient import impatient_engine
from eventstore._sql.sqlalchemy.replica_session import ReplicaSession
from eventstore.errors import ConfigurationError

# Apart from the jobs' pool, since a handler that holds the last of those may publish.
_POSITION_CONNECTIONS = 2
_WAIT_FOR_A_CONNECTION_MS = 1_000

# The session neither commits nor closes the replica's connection, whose transaction may have failed.
_SESSION: dict[str, Any] = {"join_transaction_mode": "rollback_only", "expire_on_commit": False}


class Consistency:
    """Also the scope of each worker that declares `data_consistency`."""

    def __init__(self, primary: Engines, replica: Engines | None) -> None:
        if replica and {primary.dialect, replica.dialect} != {"postgresql"}:
            raise ConfigurationError("With replica_url, both it and database_url must name PostgreSQL.")
        self._primary = primary
        self._replica = replica
        self._primary_outage = consistency.Outage("primary")
        self._replica_outage = consistency.Outage("replica")

    def write_position(self) -> str | None:
        if self._replica is None or self._primary_outage.is_on():
            return None
        try:
            with impatient_engine(self._primary.sync().url, _POSITION_CONNECTIONS).connect() as connection:
                return consistency.write_position(_asking(connection))
        except Exception as error:
            self._primary_outage.note(error)
            return None

    def run(self, proceed: Proceed, call: Call) -> None:
        position = self._position_for(call)
        replica = self._connect(call, position, is_async=False)
        try:
            with ReplicaSession(self._primary.sync(), **_SESSION) as session:
                call.worker.session, session.replica = session, replica
                try:
                    with _waiting_for_the_primary(session):
                        proceed(call)
                        session.commit_or_raise()
                finally:
                    if session.replica is None:
                        consistency.stay_on_the_primary(call)
        finally:
            _close(replica)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        if consistency.needs_a_fresh_position(call):
            position = await asyncio.to_thread(self._position_for, call)
        else:
            position = self._position_for(call)
        session: Any = AsyncSession(
            self._primary.asynchronous(), sync_session_class=ReplicaSession, **_SESSION
        )
        replica = await session.run_sync(lambda _: self._connect(call, position, is_async=True))
        try:
            async with session:
                call.worker.session, session.sync_session.replica = session, replica
                with _waiting_for_the_primary(session.sync_session):
                    await proceed(call)
                    await session.run_sync(ReplicaSession.commit_or_raise)
        finally:
            if session.sync_session.replica is None:
                consistency.stay_on_the_primary(call)
            await session.run_sync(lambda _: _close(replica))

    def _position_for(self, call: Call) -> str | None:
        """What the replica must have replayed. None means the primary."""
        if call.spec.cls.data_consistency == "always" or self._replica_outage.is_on():
            return None
        if consistency.needs_a_fresh_position(call):
            return self.write_position()
        position: str | None = call.header.write_position
        return position

    def _connect(self, call: Call, position: str | None, *, is_async: bool) -> Connection | None:
        """To the replica, if it has reached the position. Raises `SnoozeRequest`."""
        if position is None or self._replica is None:
            return None
        url = (self._replica.asynchronous() if is_async else self._replica.sync()).url
        connection, has_caught_up = None, False
        try:
            connection = impatient_engine(url, MAX_CONNECTIONS, is_async=is_async).connect()
            has_caught_up = consistency.has_replayed(_asking(connection), position)
            # Under REPEATABLE READ, the snapshot is older than that answer.
            connection.rollback()
            connection.begin()
        except exc.TimeoutError:  # Of the pool. A busy replica is no reason to load the primary.
            raise SnoozeRequest(_WAIT_FOR_A_CONNECTION_MS) from None
        except Exception as error:
            has_caught_up = False
            self._replica_outage.note(error)
            return None
        finally:
            if not has_caught_up:
                _close(connection)
        if has_caught_up:
            return connection
        consistency.wait_once(call)
        return None


@contextmanager
def _waiting_for_the_primary(session: ReplicaSession) -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        if session.is_connecting:  # Otherwise the pool is one of the application's own.
            raise SnoozeRequest(_WAIT_FOR_A_CONNECTION_MS) from None
        raise


def _asking(connection: Connection) -> consistency.Ask:
    return lambda sql: connection.exec_driver_sql(sql).scalar()


def _close(replica: Connection | None) -> None:
    if replica is not None:
        with suppress(exc.DBAPIError):  # It held only reads, so losing it now fails no job.
            replica.close()
