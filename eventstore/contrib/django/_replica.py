"""`data_consistency`: chooses the database that a job reads from, and routes its queries there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections
from django.db.models import Model
from django.db.utils import ConnectionRouter

from eventstore._execution.chain import AsyncProceed, Call, Proceed
from eventstore._sql import consistency
from eventstore._sql.database import value_of
from eventstore.contrib.django._connections import is_on_a_loop, job_connections
from eventstore.contrib.django._database import DjangoDatabase
from eventstore.contrib.django._followed import is_open
from eventstore.contrib.django._setting import Aliases


@dataclass
class _Choice:
    alias: str


_choice: ContextVar[_Choice | None] = ContextVar("eventstore_reads", default=None)


@contextmanager
def reading_from(alias: str) -> Iterator[_Choice]:
    token = _choice.set(choice := _Choice(alias))
    try:
        yield choice
    finally:
        _choice.reset(token)


class ReplicaRouter:
    """Speaks only inside a job, and only about what the project's routers send to one of the two."""

    def __init__(self, aliases: Aliases, others: Sequence[Any]) -> None:
        self._aliases = aliases
        self._others = ConnectionRouter(list(others))

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        choice, primary = _choice.get(), self._aliases.primary
        if choice is None or self._others.db_for_read(model, **hints) not in self._aliases:
            return None
        return primary if is_open(connections[primary]) else choice.alias

    def db_for_write(self, model: type[Model], **hints: Any) -> str | None:
        choice = _choice.get()
        if choice is None or self._others.db_for_write(model, **hints) not in self._aliases:
            return None
        choice.alias = self._aliases.primary  # From now on, so that the job sees what it wrote.
        return choice.alias

    def allow_relation(self, first: Model, second: Model, **hints: Any) -> bool | None:
        return True if _choice.get() and {first._state.db, second._state.db} == set(self._aliases) else None


class ReplicaStep:
    """For every worker without an inbox."""

    def __init__(self, primary: DjangoDatabase, replica: DjangoDatabase) -> None:
        self._primary, self._replica = primary.alias, replica.alias
        self._ask_the_replica = partial(value_of, replica.execute)
        self._choice = consistency.ReplicaChoice(primary.dialect, partial(_ask_and_close, primary))

    def run(self, proceed: Proceed, call: Call) -> None:
        with self._reading(call, self._choose(call) if _may_use_replica(call) else self._primary):
            proceed(call)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        alias = await sync_to_async(self._choose)(call) if _may_use_replica(call) else self._primary
        with self._reading(call, alias):
            await proceed(call)

    def write_position(self) -> str | None:
        return None if is_on_a_loop() else self._choice.write_position()

    @contextmanager
    def _reading(self, call: Call, alias: str) -> Iterator[None]:
        with reading_from(alias) as choice:
            try:
                yield
            finally:
                if choice.alias == self._primary:
                    consistency.stay_on_the_primary(call)

    def _choose(self, call: Call) -> str:
        position = self._choice.position_for(call)
        may_read = position and self._choice.may_read(call, position, self._ask_the_replica)
        return self._replica if may_read else self._primary


def _may_use_replica(call: Call) -> bool:
    # No other connection sees a caller's transaction.
    return call.spec.cls.data_consistency != "always" and job_connections().are_its_own


def _ask_and_close(database: DjangoDatabase, query: str) -> object:
    # Nothing else tends the threads that send for `apublish`.
    with connections[database.alias].temporary_connection():
        return value_of(database.execute, query)
