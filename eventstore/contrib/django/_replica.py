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

from eventstore._app.app import jobs_run_inline
from eventstore._execution.chain import AsyncProceed, Call, Proceed
from eventstore._sql import consistency
from eventstore.contrib.django._connections import is_on_a_loop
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


class Reads:
    """The scope of every worker without an inbox."""

    def __init__(self, primary: str, replica: str) -> None:
        self._primary, self._replica = primary, replica
        self._primary_outage = consistency.Outage("primary")
        self._replica_outage = consistency.Outage("replica")

    def run(self, proceed: Proceed, call: Call) -> None:
        with self._reading(call, self._choose(call) if _may_use_replica(call) else self._primary):
            proceed(call)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        alias = await sync_to_async(self._choose)(call) if _may_use_replica(call) else self._primary
        with self._reading(call, alias):
            await proceed(call)

    def write_position(self) -> str | None:
        connection = connections[self._primary]
        if connection.vendor != "postgresql" or self._primary_outage.is_on() or is_on_a_loop():
            return None
        try:
            # It closes what it opens, since nothing else tends the threads that send for `apublish`.
            with connection.temporary_connection():
                return consistency.write_position(partial(_ask, self._primary))
        except Exception as error:
            self._primary_outage.note(error)
            return None

    @contextmanager
    def _reading(self, call: Call, alias: str) -> Iterator[None]:
        with reading_from(alias) as choice:
            try:
                yield
            finally:
                if choice.alias == self._primary:
                    consistency.stay_on_the_primary(call)

    def _choose(self, call: Call) -> str:
        if self._replica_outage.is_on():
            return self._primary
        fresh = consistency.needs_a_fresh_position(call)
        if not (position := self.write_position() if fresh else call.header.write_position):
            return self._primary
        try:
            if consistency.has_replayed(partial(_ask, self._replica), position):
                return self._replica
        except Exception as error:
            self._replica_outage.note(error)
            return self._primary
        consistency.wait_once(call)
        return self._primary


def _may_use_replica(call: Call) -> bool:
    # No other connection sees a test's transaction.
    return call.spec.cls.data_consistency != "always" and not jobs_run_inline()


def _ask(alias: str, query: str) -> Any:
    with connections[alias].cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]
