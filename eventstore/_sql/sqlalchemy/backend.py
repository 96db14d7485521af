"""The database backend of a process that has a `database_url`."""

from __future__ import annotations

from collections.abc import Sequence

from eventstore._config.settings import Settings
from eventstore._execution.chain import Step
from eventstore._jobs.spec import WorkerSpec
from eventstore._sql.backend import Backend, Table, Transaction, sets_data_consistency
from eventstore._sql.inbox import Pruning
from eventstore._sql.sqlalchemy.ambient import ambient_transaction
from eventstore._sql.sqlalchemy.consistency import Consistency
from eventstore._sql.sqlalchemy.contained import ContainmentStep
from eventstore._sql.sqlalchemy.engines import Engines
from eventstore._sql.sqlalchemy.inbox import InboxScope
from eventstore._sql.sqlalchemy.inbox_lookup import keys_in_inbox
from eventstore._sql.sqlalchemy.outbox_table import OutboxTable


class SqlAlchemyBackend(Backend):
    def __init__(self, settings: Settings) -> None:
        assert settings.database_url
        self.primary = Engines(settings.database_url, "database_url")
        self.replica = Engines(settings.replica_url, "replica_url") if settings.replica_url else None
        self._consistency = Consistency(self.primary, self.replica)
        self._pruning = Pruning(settings.keep_inbox_for_ms)

    def transaction(self, using: str | None) -> Transaction | None:
        return super().transaction(using) or ambient_transaction(self.primary.url)

    def steps(self, spec: WorkerSpec) -> list[Step]:
        if spec.cls.retired or not (spec.cls.inbox or sets_data_consistency(spec.cls)):
            return [ContainmentStep()]  # Its jobs pay for no session.
        # Made now, so that a missing driver is an error at start-up.
        self.primary.asynchronous() if spec.is_async else self.primary.sync()
        return [
            ContainmentStep(),
            InboxScope(self.primary, self._pruning) if spec.cls.inbox else self._consistency,
        ]

    def keys_in_inbox(self, keys: Sequence[str]) -> set[str]:
        return keys_in_inbox(self.primary, keys)

    def write_position(self) -> str | None:
        return self._consistency.write_position()

    def tables(self) -> Sequence[Table]:
        return [OutboxTable(self.primary)]

    def create_tables(self) -> None:
        OutboxTable(self.primary).create()
