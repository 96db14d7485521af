"""The database backend of a process that has a `database_url`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eventstore._config.settings import Settings
from eventstore._outbox.backend import Backend, Scope, Table, Transaction
from eventstore._outbox.inbox import Pruning
from eventstore.contrib.sqlalchemy._ambient import ambient_transaction
from eventstore.contrib.sqlalchemy._consistency import Consistency
from eventstore.contrib.sqlalchemy._contained import Contained
from eventstore.contrib.sqlalchemy._engines import Engines
from eventstore.contrib.sqlalchemy._inbox import InboxScope
from eventstore.contrib.sqlalchemy._inbox_lookup import keys_in_inbox
from eventstore.contrib.sqlalchemy._outbox_table import OutboxTable


class SqlAlchemyBackend(Backend):
    def __init__(self, settings: Settings) -> None:
        assert settings.database_url
        self.primary = Engines(settings.database_url, "database_url")
        self.replica = Engines(settings.replica_url, "replica_url") if settings.replica_url else None
        self._consistency = Consistency(self.primary, self.replica)
        self._pruning = Pruning(settings.keep_inbox_for_ms)

    def transaction(self, using: str | None) -> Transaction | None:
        return super().transaction(using) or ambient_transaction(self.primary.url)

    def scope(self, worker: Any) -> Scope | None:
        if worker.retired:
            return None
        if not worker.inbox:
            return Contained(self._consistency.scope(worker))
        # Made now, so that a missing driver is an error at start-up.
        self.primary.asynchronous() if worker._is_async() else self.primary.sync()
        return Contained(InboxScope(self.primary, self._pruning))

    def keys_in_inbox(self, keys: Sequence[str]) -> set[str]:
        return keys_in_inbox(self.primary, keys)

    def write_position(self) -> str | None:
        return self._consistency.write_position()

    def tables(self) -> Sequence[Table]:
        return [OutboxTable(self.primary)]

    def create_tables(self) -> None:
        OutboxTable(self.primary).create()
