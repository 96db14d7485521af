"""Which queue, on which Redis, a worker's jobs go to."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, cast

from eventstore._config.settings import DEFAULT_SHARD
from eventstore._jobs.records import Header
from eventstore._jobs.worker import BaseWorker
from eventstore._support.names import did_you_mean
from eventstore.errors import ConfigurationError

QUEUE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*")
QUEUE_BY_URGENCY = {"high": "urgent", "low": "default", "throttled": "throttled"}

RoutingRule = tuple[str, str | None] | tuple[str, str | None, str | None]
Query = Callable[[type[BaseWorker]], bool]

# A term holds when any of a worker's values is among the term's.
_VALUES_OF: dict[str, Callable[[type[BaseWorker]], Iterable[str | None]]] = {
    "feature_category": lambda worker: [worker.feature_category],
    "urgency": lambda worker: [worker.urgency],
    "resource_boundary": lambda worker: [worker.resource_boundary or "unknown"],
    "has_external_dependencies": lambda worker: [str(worker.has_external_dependencies).lower()],
    "tags": lambda worker: worker.tags,
    "worker_name": lambda worker: [worker.worker_name, worker.__name__],
    "name": lambda worker: [generated_queue(worker), generated_queue(worker).rpartition(":")[2]],
    "queue_namespace": lambda worker: [worker.queue_namespace],
}
_CHOICES = {
    "urgency": tuple(QUEUE_BY_URGENCY),
    "resource_boundary": ("cpu", "memory", "unknown"),
    "has_external_dependencies": ("true", "false"),
}
_TERM = re.compile(r"\s*(\w+)\s*(!?=)([^=!*]*)")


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


def own_queue(worker: type[BaseWorker]) -> str | None:
    """The queue that a class names for itself, or None."""
    value = inspect.getattr_static(worker, "queue")
    return None if hasattr(value, "__get__") else cast("str | None", value)


def generated_queue(worker: type[BaseWorker]) -> str:
    """SomeTaskWorker gives "some_task", or in a namespace, "cronjob:some_task"."""
    name = worker.__name__.removesuffix("Worker") or worker.__name__
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return f"{worker.queue_namespace}:{snake}" if worker.queue_namespace else snake


def _parse_rule(index: int, rule: object, shards: Collection[str]) -> _Rule:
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
    return _Rule(_parse_query(rule[0]), queue, shard)


def _parse_query(text: str) -> Query:
    """GitLab's worker queries: `*`, or terms joined by `&` (which binds tighter) and `|`."""
    if text.strip() == "*":
        return lambda worker: True
    alternatives = [[_parse_term(text, term) for term in part.split("&")] for part in text.split("|")]
    return lambda worker: any(all(term(worker) for term in terms) for terms in alternatives)


def _parse_term(query: str, term: str) -> Query:
    def wrong(problem: str) -> ConfigurationError:
        return ConfigurationError(f'The routing query "{query}" {problem}')

    match = _TERM.fullmatch(term)
    values = {value.strip() for value in match[3].split(",")} if match else set()
    if not match or not all(re.fullmatch(r"\S+", value) for value in values):
        raise wrong(f'has the term "{term}". Write attribute=a,b or attribute!=a,b, or "*" alone.')
    attribute, negated = match[1], match[2] == "!="
    if attribute not in _VALUES_OF:
        raise wrong(
            f'names "{attribute}".{did_you_mean(attribute, _VALUES_OF)} Choose from {", ".join(_VALUES_OF)}.'
        )
    if (choices := _CHOICES.get(attribute)) and (unknown := sorted(values.difference(choices))):
        suggestion = did_you_mean(unknown[0], choices)
        raise wrong(f'has {attribute} "{unknown[0]}".{suggestion} Choose from {", ".join(choices)}.')
    return lambda worker: values.isdisjoint(_VALUES_OF[attribute](worker)) == negated
