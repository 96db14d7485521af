"""A job that died because its condition or a key raised, and was retried: they are asked again."""

from eventstore._broker.delivery import Delivery, Unreadable
from eventstore._broker.unpacking import hold
from eventstore._current import BoundStore
from eventstore._dispatch.fan_out import condition_failed, verdict_on
from eventstore._dispatch.registry import Subscription
from eventstore._storage.records import Part
from eventstore._worker.job import Job
from eventstore._worker.subscriber import Subscriber


class Rejudging:
    """Runs in place of the handler. A job that is accepted is queued as its publish would have done."""

    def __init__(
        self,
        store: BoundStore,
        worker: type[Subscriber],
        subscriptions: list[Subscription],
        delivery: Delivery,
    ) -> None:
        self._store = store
        self._worker = worker
        self._subscriptions = subscriptions
        self._delivery = delivery

    def run(self) -> None:
        self._delivery.outcome = [self._outcome()]

    async def arun(self) -> None:
        self.run()

    def _outcome(self) -> Part:
        delivery, ticket = self._delivery, self._store._ticket_for(self._worker)
        try:
            (event,), _ = self._worker._read(delivery, 0)
        except Unreadable as error:
            return hold(ticket.worker, delivery.id, str(error))
        # A worker that has been unsubscribed since still gets the jobs that it had.
        unconditional = Subscription(self._worker, type(event), None, 0, 1, "")
        matching = (each for each in self._subscriptions if each.event_class.type == event.type)
        subscription = next(matching, unconditional)
        try:
            keyed = verdict_on(subscription, ticket, event)
        except Exception as error:
            job = Job(delivery.id, delivery.ticket, (event,), {})
            return Part("dead", failure=condition_failed(self._store, job, error))
        return Part("retry", subscription.delay_ms, keyed=keyed) if keyed else Part("skipped")
