"""How a database library plugs in.

An integration subclasses `Backend` and calls `register` before `configure`. A process that registers none
and has a `database_url` gets SQLAlchemy's. `session=` always means SQLAlchemy, whatever the backend.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, Protocol

from eventstore._config.settings import Settings
from eventstore._execution.chain import AsyncProceed, Call, Proceed, Step
from eventstore._jobs.spec import WorkerSpec
from eventstore._sql.client import Client
from eventstore._sql.rows import Row
from eventstore.errors import ConfigurationError, EventStoreError, PublishError


class DatabaseTrouble(EventStoreError):
    """A call failed and may work later. The text holds no password and no payload value."""


class MissingTable(ConfigurationError):
    """The text names the command that creates the table."""


class NoTableToPublishTo(PublishError, MissingTable):
    """Both a failure to publish and a gap in the set-up."""


class Transaction(Protocol):
    """The caller's open transaction."""

    def write(self, payloads: Sequence[bytes], client: Client) -> None:
        """Inserts `outgoing.rows(payloads)`, and has `outgoing.send(rows)` called once they have committed.

        `outgoing` is one `Outgoing(client)` for the whole outermost transaction. Raises `PublishError`.
        """

    def watch(self) -> Callable[[], bool]:
        """Called instead of `write` under the test helpers, and touches no table.

        The result says whether a row written now would since have been rolled back.
        """

    async def offload(self, call: Callable[[], None]) -> None:
        """For the async forms: runs `call`, which uses `write` or `watch`, where those may block."""


class Claim(Protocol):
    rows: Sequence[Row]  # In any order. A payload is `bytes`, not a memoryview.

    def delete(self, ids: Sequence[str]) -> None: ...

    def set_aside(self, id: str, error: str) -> None: ...


class Backlog(NamedTuple):
    mark: str  # What follows the first `STEM_LENGTH` characters of their transaction_id.
    rows: int  # Those whose error is null.
    oldest_ms: int | None  # Their least created_ms.
    set_aside: int


class Table(Protocol):
    """One database's outbox, for the relay. Every method raises `DatabaseTrouble` or `MissingTable`."""

    @property
    def label(self) -> str:
        """Names the database, without a password."""

    @property
    def address(self) -> str:
        """Tells it from a database of the same name elsewhere. It is never shown."""

    def last_id(self) -> str | None:
        """The greatest id."""

    def peek(self, mark: str, after: str, limit: int) -> Sequence[tuple[str, str, int]]:
        """(id, transaction_id, size) WHERE id > after AND error IS NULL ORDER BY id. It locks nothing.

        Only rows that have this mark or none.
        """

    def claim(self, ids: Sequence[str], *, has_receipts: bool) -> AbstractContextManager[Claim]:
        """A transaction, with those of the rows whose error is null, FOR UPDATE SKIP LOCKED.

        Without row locks (SQLite), just read them and take no lock until the delete: receipts keep relays
        from sending a row twice. Where there are none, take the write lock first.
        """

    def backlog(self) -> Sequence[Backlog]:
        """One for each mark."""


class Backend:
    """The defaults are those of a process with no database. `configure` must open no connection."""

    def transaction(self, using: str | None) -> Transaction | None:
        """Asked at each publish for which nothing names a session. None sends straight to Redis."""
        if using is not None:
            raise ConfigurationError(
                "using= names a Django database, but eventstore.contrib.django is not in INSTALLED_APPS. "
                "With SQLAlchemy, pass session=."
            )
        return None

    async def atransaction(self, using: str | None) -> Transaction | None:
        return self.transaction(using)

    def steps(self, spec: WorkerSpec) -> list[Step]:
        """What surrounds each call of the handler, within its time limit. It may set `worker.session`."""
        worker = spec.cls
        if worker.inbox and not worker.retired:
            raise ConfigurationError(
                f"{worker.__name__} sets inbox = True, but there is no database. {NAME_A_DATABASE}"
            )
        if worker.data_consistency != "always" and not worker.retired:
            raise ConfigurationError(
                f"{worker.__name__} sets data_consistency, but there is no database. {NAME_A_DATABASE}"
            )
        return [_NoSessionStep()] if sets_data_consistency(worker) else []

    def keys_in_inbox(self, keys: Sequence[str]) -> set[str]:
        """Those whose records have committed. Raises `DatabaseTrouble` or `MissingTable`."""
        return set()

    def write_position(self) -> str | None:
        """The primary's, for `Header.write_position`. It may block, and must not raise: None is unknown.

        Asked once for each send that has a job whose `data_consistency` is not "always". For an outbox row
        that is after its commit, in the publisher or the relay.
        """
        return None

    def tables(self) -> Sequence[Table]:
        return ()

    def create_tables(self) -> None:
        """For `eventstore relay --create-tables`."""
        raise ConfigurationError(f"There is no database to create tables in. {NAME_A_DATABASE}")


class _NoSessionStep:
    """For a worker that spells out the default `data_consistency`, and so may expect a session."""

    def run(self, proceed: Proceed, call: Call) -> None:
        with self._explaining(call):
            proceed(call)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        with self._explaining(call):
            await proceed(call)

    @contextmanager
    def _explaining(self, call: Call) -> Iterator[None]:
        try:
            yield
        except AttributeError as error:
            if error.name == "session" and isinstance(error.obj, call.spec.cls):
                raise ConfigurationError(
                    f"{call.spec.cls.__name__} uses self.session, but there is no database. "
                    "Pass database_url= to EventStore.configure."
                ) from error
            raise


NAME_A_DATABASE = (
    "Pass database_url= to EventStore.configure, or add eventstore.contrib.django to INSTALLED_APPS."
)

registered: Callable[[Settings], Backend] | None = None


def sets_data_consistency(worker: type) -> bool:
    # The base class has the default.
    return sum("data_consistency" in vars(cls) for cls in worker.__mro__) > 1


def register(make_backend: Callable[[Settings], Backend]) -> None:
    global registered
    registered = make_backend


def backend_for(settings: Settings) -> Backend:
    if registered:
        return registered(settings)
    if settings.database_url:
        backend: Backend = _sqlalchemy("backend").SqlAlchemyBackend(settings)
        return backend
    return Backend()


def transaction_of(session: object, *, for_a_block: bool = False) -> Transaction:
    """That of a block may be used by other threads and tasks, and without `await`."""
    transaction: Transaction = _sqlalchemy("transaction").transaction_of(session, for_a_block=for_a_block)
    return transaction


def _sqlalchemy(module: str) -> ModuleType:
    """Imported only when used, since it is slow to load."""
    return import_module(f"eventstore._sql.sqlalchemy.{module}")
