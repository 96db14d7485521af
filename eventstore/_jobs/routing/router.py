"""The application's routing rules. Every job that is sent goes through them."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from eventstore._config.settings import DEFAULT_SHARD
from eventstore._jobs.records import Header
from eventstore._jobs.routing.names import QUEUE_BY_URGENCY, QUEUE_NAME, generated_queue, own_queue
from eventstore._jobs.routing.query import Query, parse_query
from eventstore._jobs.worker import BaseWorker
from eventstore._support.names import did_you_mean
from eventstore.errors import ConfigurationError

RoutingRule = tuple[str, str | None] | tuple[str, str | None, str | None]


class _Rule(NamedTuple):
    matches: Query
    queue: str | None
    shard: str


class Route(NamedTuple):
    queue: str
    shard: str


class Router:
    def __init__(self, rules: Sequence[RoutingRule] = (), shards: Collection[str] = ()) -> None:
        if not isinstance(rules, list | tuple):
            raise ConfigurationError(
                "routing_rules must be a list of (query, queue) or (query, queue, shard)."
            )
        self._rules = [_parse_rule(index, rule, {DEFAULT_SHARD, *shards}) for index, rule in enumerate(rules)]
        self._shard_by_worker: dict[str, str] = {}

    @property
    def queues(self) -> set[str]:
        """Those that are always served, so that a change of urgency or of a rule's query strands no job."""
        return {*QUEUE_BY_URGENCY.values(), *(rule.queue for rule in self._rules if rule.queue)}

    def route(self, worker: type[BaseWorker]) -> Route:
        if queue := own_queue(worker):
            return Route(queue, self._shard_of_queue(queue))
        for rule in self._rules:
            if rule.matches(worker):
                return Route(rule.queue or generated_queue(worker), rule.shard)
        queue = generated_queue(worker) if worker.queue_namespace else QUEUE_BY_URGENCY[worker.urgency]
        return Route(queue, DEFAULT_SHARD)

    def enrol(self, worker: type[BaseWorker]) -> Route:
        """Also remembers its shard."""
        route = self.route(worker)
        self._shard_by_worker |= dict.fromkeys((worker.worker_name, *worker.previous_names), route.shard)
        return route

    def shard_of(self, header: Header) -> str:
        return self._shard_by_worker.get(header.worker) or self._shard_of_queue(header.queue)

    def _shard_of_queue(self, queue: str) -> str:
        return next((rule.shard for rule in self._rules if rule.queue == queue), DEFAULT_SHARD)


def _parse_rule(index: int, rule: Any, shards: Collection[str]) -> _Rule:
    name = f"routing_rules[{index}]"
    if not isinstance(rule, list | tuple) or len(rule) not in (2, 3) or not isinstance(rule[0], str):
        raise ConfigurationError(f"{name} is {rule!r}. Give (query, queue) or (query, queue, shard).")
    queue, shard = rule[1], rule[2] if len(rule) == 3 and rule[2] is not None else DEFAULT_SHARD
    if queue is not None and not (isinstance(queue, str) and QUEUE_NAME.fullmatch(queue)):
        raise ConfigurationError(
            f'{name} has the queue {queue!r}. Give a name of letters, digits, "_", "-", "." and ":", or None.'
        )
    if not isinstance(shard, str) or shard not in shards:
        # A URL in this place may hold a password.
        shown = f'the shard "{shard}"' if isinstance(shard, str) and "/" not in shard else "a shard"
        raise ConfigurationError(
            f"{name} names {shown} that is not in shards={{name: url}}.{did_you_mean(shard, shards)}"
        )
    return _Rule(parse_query(rule[0]), queue, shard)
