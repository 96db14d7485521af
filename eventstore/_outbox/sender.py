"""Where planned jobs go: to the broker, into the caller's transaction, or to a test's helpers."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from eventstore import _current
from eventstore._event.cloud_event import CloudEvent
from eventstore._outbox.backend import Backend, Transaction, transaction_of
from eventstore._outbox.courier import Courier, off_the_loop
from eventstore._outbox.rows import pack
from eventstore._outbox.surrounding import TooLateToJoin, named_transaction
from eventstore._storage.ids import assign_ids
from eventstore._storage.records import NewJob, real
from eventstore.errors import ConfigurationError

_Events = Sequence[CloudEvent[Any]]


class Sender:
    def __init__(self, courier: Courier, backend: Backend) -> None:
        self._courier = courier
        self._backend = backend

    def send(
        self,
        jobs: list[NewJob],
        events: _Events = (),
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        transaction = _named(session, using, outbox)
        if transaction is None and outbox:
            transaction = self._backend.transaction(using)
        assign_ids(jobs)
        if transaction:
            with suppress(TooLateToJoin):
                return self._write(transaction, jobs, events)
        if harness := _current.harness:
            harness.accept(real(jobs), events)
        elif jobs:
            self._courier.send(jobs)
        return None

    async def asend(
        self,
        jobs: list[NewJob],
        events: _Events = (),
        session: object = None,
        using: str | None = None,
        outbox: bool = True,
    ) -> None:
        transaction = _named(session, using, outbox)
        if transaction is None and outbox:
            transaction = await self._backend.atransaction(using)
        assign_ids(jobs)
        if transaction:
            with suppress(TooLateToJoin):
                return await transaction.offload(partial(self._write, transaction, jobs, events))
        if harness := _current.harness:
            harness.accept(real(jobs), events)
        elif jobs:
            await off_the_loop(partial(self._courier.send, jobs, time.monotonic()))
        return None

    def _write(self, transaction: Transaction, jobs: list[NewJob], events: _Events) -> None:
        if harness := _current.harness:
            harness.accept(real(jobs), events, transaction.watch())
        elif jobs:
            transaction.write(pack(jobs, group=len(events) > 1), self._courier)


def _named(session: object, using: str | None, outbox: bool) -> Transaction | None:
    """By the call or by a block around it. Otherwise the backend looks for one."""
    if outbox is not True:
        if outbox is not False:
            raise ConfigurationError("outbox must be True or False.")
        if session is not None or using is not None:
            raise ConfigurationError(
                "outbox=False sends at once, and session= or using= names a transaction to wait for. "
                "Remove one of them."
            )
        return None
    if session is None:
        return named_transaction() if using is None else None
    if using is not None:
        raise ConfigurationError("Give session= (SQLAlchemy) or using= (Django), not both.")
    return transaction_of(session)
