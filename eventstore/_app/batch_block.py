"""A batch's `with` block: the jobs that it has gathered, which are sent together when it ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import msgspec

from eventstore._app.app import current_app
from eventstore._jobs.engine import BATCHES, Watch, require_feature
from eventstore._jobs.plans import Entry, Plan, new_id_stem, planned
from eventstore._redis.as_one import shard_of
from eventstore._redis.batches import promise_block, read_batches
from eventstore._sql.destination import Destination, atransaction_for, transaction_for
from eventstore._sql.surrounding import Transaction
from eventstore.errors import ConfigurationError

_current: ContextVar[Block | None] = ContextVar("eventstore_batch", default=None)


def open_block() -> Block | None:
    block = _current.get()
    return block if block and block.is_open else None  # A task that was started inside has a copy.


class _Call(NamedTuple):
    entries: Sequence[Entry]
    transaction: Transaction | None  # That was open around it.
    fate: Watch


class Block:
    def __init__(
        self, batch: str, callbacks: Mapping[str, Entry], to: Destination, author: str | None = None
    ) -> None:
        """`author` is the job that adds to its own batch."""
        require_feature(current_app().engine(), BATCHES)
        if open_block():
            raise ConfigurationError(
                "A Batch block is inside another, whose callbacks would not wait for its jobs. "
                "Queue those in the outer block, or end that first."
            )
        self._batch, self._to, self._author = batch, to, author
        self._id = f"{author}.{new_id_stem()}" if author else batch  # As shared/batches.lua reads it.
        self._callbacks = planned([self._marked(entry, on) for on, entry in callbacks.items()]).entries
        self._calls: list[_Call] = []
        self.is_open = False

    def open(self) -> None:
        self.is_open = True
        _current.set(self)

    def close(self) -> None:
        self.is_open = False
        _current.set(None)

    def add(self, plan: Plan, to: Destination) -> None:
        self._gather(plan, transaction_for(current_app().backend, self._choose(to)))

    async def aadd(self, plan: Plan, to: Destination) -> None:
        if transaction := await atransaction_for(current_app().backend, self._choose(to)):
            await transaction.offload(lambda: self._gather(plan, transaction))
        else:
            self._gather(plan, None)

    def send(self) -> None:
        app = current_app()
        if plan := self._plan():
            joined = [call for call in self._calls if call.transaction]
            transaction = _still_open(joined) if joined else transaction_for(app.backend, self._to)
            self._announce(plan, transaction)
            app.send_in(transaction, plan)

    async def asend(self) -> None:
        app = current_app()
        if plan := self._plan():
            joined = [call for call in self._calls if call.transaction]
            transaction = _still_open(joined) if joined else await atransaction_for(app.backend, self._to)
            await app.engine().offload(lambda: self._announce(plan, transaction))
            await app.asend_in(transaction, plan)

    def _gather(self, plan: Plan, transaction: Transaction | None) -> None:
        # The transaction may end, either way, before the block does.
        fate: Watch = transaction.watch() if transaction else lambda: "committed"
        self._calls.append(_Call([self._marked(entry) for entry in plan.entries], transaction, fate))

    def _choose(self, to: Destination) -> Destination:
        if not to.outbox and to != self._to:
            raise ConfigurationError(
                "A batch's jobs are queued together, so give outbox=False to Batch(...), and not to a job "
                "inside its block."
            )
        return self._to if to == Destination() else to

    def _marked(self, entry: Entry, callback_on: str | None = None) -> Entry:
        for job in entry.jobs:
            # The batch must see its own work done, so no other job may stand for one of its jobs.
            job.header = msgspec.structs.replace(
                job.header,
                batch=self._batch,
                block=self._id,
                callback_on=callback_on,
                deduplication_key=None,
                locks_until_executed=False,
                debounce_ms=0,
            )
        return entry

    def _plan(self) -> Plan | None:
        """None if all that the block did has been rolled back."""
        kept = [call for call in self._calls if call.fate() != "rolled back"]
        if not any(call.entries for call in kept) and len(kept) < len(self._calls):
            return None
        plan = Plan([*self._callbacks, *(entry for call in kept for entry in call.entries)])
        if jobs := plan.jobs:
            jobs[-1].header = msgspec.structs.replace(jobs[-1].header, ends_block=True)
        return plan

    def _announce(self, plan: Plan, transaction: Transaction | None) -> None:
        """Tells Redis what the plan's jobs will not."""
        app = current_app()
        if not plan.entries and not self._author:
            for server in list(app.servers_if_any().values())[:1]:
                server.run("batch_empty", self._batch)
        elif plan.entries and (shard := self._shard(plan)) and self._author and transaction:
            # The author may end before the outbox has passed its row on, and the batch must not end with it.
            app.engine().before_leaving(
                lambda _: promise_block(app.connections[shard], self._batch, self._id), plan
            )

    def _shard(self, plan: Plan) -> str:
        """One script counts a job's end and starts a callback, so a batch lives on one server."""
        app = current_app()
        workers = {app.router.shard_of(job.header): job.header.worker for job in plan.jobs}
        homes = []
        if self._author and len(app.engine().shards) > 1:
            at_home = {name: each for name, each in app.connections.items() if not each.partition}
            homes = [name for name, each in at_home.items() if read_batches(each, [self._batch])]
            workers = {shard_of(name): "the batch" for name in homes} | workers
        if len(workers) > 1:
            places = " and ".join(f'{worker} is on "{shard}"' for shard, worker in workers.items())
            raise ConfigurationError(
                f"A batch's jobs and callbacks must be on one shard, but {places}. Route them alike."
            )
        return homes[0] if homes else next(iter(workers))


def _still_open(calls: Sequence[_Call]) -> Transaction | None:
    """With none, the jobs go at once. Asking the session again would begin one that nobody commits."""
    return next((call.transaction for call in reversed(calls) if call.fate() == "open"), None)
