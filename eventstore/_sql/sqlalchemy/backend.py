"""The database backend of a process that has a `database_url`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, Engine, event

from eventstore._config.settings import Settings
from eventstore._execution.chain import Step
from eventstore._jobs.spec import WorkerSpec
from eventstore._sql.backend import Backend, sets_data_consistency
from eventstore._sql.database import Writing, expect_no_end
from eventstore._sql.inbox import Inbox
from eventstore._sql.sqlalchemy.ambient import ContainmentStep, ambient_transaction
from eventstore._sql.sqlalchemy.engines import Engines, dialect_of, is_same_database
from eventstore._sql.sqlalchemy.inbox import InboxStep
from eventstore._sql.sqlalchemy.job_session import SessionStep
from eventstore._sql.sqlalchemy.writing import writing
from eventstore._sql.surrounding import Transaction


class SqlAlchemyBackend(Backend):
    primary: Engines
    inbox: Inbox

    def __init__(self, settings: Settings) -> None:
        assert settings.database_url
        self.primary = Engines(settings.database_url, "database_url")
        self.replica = Engines(settings.replica_url, "replica_url") if settings.replica_url else None
        self.inbox = Inbox(self.primary, settings.keep_inbox_for_ms)
        self._session_step = SessionStep(self.primary, self.replica)
        _databases.add(self.primary.url)

    def transaction(self, using: str | None) -> Transaction | None:
        return super().transaction(using) or ambient_transaction(self.primary.url)

    def steps(self, spec: WorkerSpec) -> list[Step]:
        if spec.cls.retired or not (spec.cls.inbox or sets_data_consistency(spec.cls)):
            return [ContainmentStep()]  # Its jobs pay for no session.
        # Made now, so that a missing driver is an error at start-up.
        self.primary.asynchronous() if spec.is_async else self.primary.sync()
        return [
            ContainmentStep(),
            InboxStep(self.primary, self.inbox) if spec.cls.inbox else self._session_step,
        ]

    def containment(self) -> list[Step]:
        return [ContainmentStep()]

    @contextmanager
    def writing(self, most_idle: float) -> Iterator[Writing]:
        with writing(self.primary, most_idle) as opened:
            require_intact = expect_no_end(opened.execute, self.primary.dialect)
            yield opened
            require_intact()

    def write_position(self) -> str | None:
        return self._session_step.choice.write_position() if self.replica else None


_databases: set[URL] = set()


@event.listens_for(Engine, "savepoint")
def _keep_inside_the_transaction(connection: Connection, name: object) -> None:
    must_begin = dialect_of(connection).must_begin_before_a_savepoint(connection.connection.driver_connection)
    if must_begin and any(is_same_database(url, connection.engine.url) for url in _databases):
        # Once it has read, it could not wait for the write lock.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
