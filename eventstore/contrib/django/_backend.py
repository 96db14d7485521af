"""The database backend of a Django project."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections, router

from eventstore._config.settings import Settings
from eventstore._execution.chain import Step
from eventstore._jobs.spec import WorkerSpec
from eventstore._sql.backend import Backend
from eventstore._sql.database import Writing
from eventstore._sql.inbox import Inbox
from eventstore._sql.outbox import Outbox
from eventstore._sql.surrounding import Transaction
from eventstore.contrib.django._database import DjangoDatabase
from eventstore.contrib.django._followed import follow_connections, inherited, is_only_the_tests, is_open
from eventstore.contrib.django._inbox import InboxStep
from eventstore.contrib.django._replica import ReplicaStep
from eventstore.contrib.django._setting import Aliases, require_alias
from eventstore.contrib.django._transaction import OpenTransaction
from eventstore.contrib.django._writing import writing
from eventstore.contrib.django.models import OutboxRow
from eventstore.errors import ConfigurationError

_NO_ENGINE = "django.db.backends.dummy"


class DjangoBackend(Backend):
    def __init__(self, aliases: Aliases, settings: Settings) -> None:
        self._aliases = aliases
        self.primary = self._primary = DjangoDatabase(aliases.primary)
        if connections.settings[aliases.primary]["ENGINE"] != _NO_ENGINE:
            self._primary.require_support(
                'Add one to DATABASES, and give its alias as EVENTSTORE["database"].'
            )
        self.inbox = Inbox(self.primary, settings.keep_inbox_for_ms)
        self._inbox_step = InboxStep(self.primary, self.inbox)
        self._reads = ReplicaStep(self.primary, DjangoDatabase(aliases.replica)) if aliases.replica else None
        follow_connections()

    def transaction(self, using: str | None) -> Transaction | None:
        if using is not None:
            require_alias(using, "using=")
        own = [each for each in connections.all(initialized_only=True) if is_open(each)]
        elsewhere = {} if any(using in (None, each.alias) for each in own) else inherited()
        opened = {each.alias: each for each in elsewhere or own}
        alias = self._choose(opened) if using is None else using
        if alias not in opened:
            return None
        if not self._may_have_outbox(alias):
            raise ConfigurationError(
                f'The transaction is on the database "{alias}", which can have no outbox: it is a replica, '
                'or a router\'s allow_migrate refuses the app "eventstore" there. Allow it and run '
                f"`manage.py migrate --database {alias}`, or pass using= with another database."
            )
        if alias != self._aliases.primary:
            DjangoDatabase(alias).require_support("Publish in transaction.on_commit, or pass outbox=False.")
        return OpenTransaction(opened[alias], elsewhere.get(opened[alias]), self._aliases.primary)

    async def atransaction(self, using: str | None) -> Transaction | None:
        # A coroutine's transaction is that of the thread which runs its queries.
        return await sync_to_async(self.transaction)(using)

    def steps(self, spec: WorkerSpec) -> list[Step]:
        step = self._inbox_step if spec.cls.inbox else self._reads
        return [step] if step and not spec.cls.retired else []

    @contextmanager
    def writing(self, most_idle: float) -> Iterator[Writing]:
        primary = self._primary
        with primary.lifting_limits(), writing(primary, most_idle) as opened, primary.kept_whole():
            yield opened

    def write_position(self) -> str | None:
        return self._reads.write_position() if self._reads else None

    def tables(self) -> Sequence[Outbox]:
        return [
            Outbox(DjangoDatabase(alias, is_optional=alias != self._aliases.primary))
            for alias in connections
            if self._may_have_outbox(alias) and DjangoDatabase(alias).is_supported
        ]

    def _choose(self, opened: dict[str, Any]) -> str:
        candidates = [
            alias
            for alias, connection in opened.items()
            if alias != self._aliases.replica and not is_only_the_tests(connection)
        ]
        if not candidates or self._aliases.primary in candidates:
            return self._aliases.primary
        if len(candidates) > 1:
            raise ConfigurationError(
                f"Transactions are open on the databases {' and '.join(candidates)}. "
                "Pass using= to say which one this commits with."
            )
        return candidates[0]

    def _may_have_outbox(self, alias: str) -> bool:
        database = connections.settings[alias]
        return (
            alias != self._aliases.replica
            and not database["TEST"]["MIRROR"]
            and database["ENGINE"] != _NO_ENGINE
            and router.allow_migrate_model(alias, OutboxRow)
        )
