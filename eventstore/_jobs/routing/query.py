"""GitLab's worker queries: `*`, or terms joined by `&` (which binds tighter) and `|`."""

import re
from collections.abc import Callable, Iterable

from eventstore._jobs.routing.names import QUEUE_BY_URGENCY, generated_queue
from eventstore._jobs.worker import BaseWorker
from eventstore._support.names import did_you_mean
from eventstore.errors import ConfigurationError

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


def parse_query(text: str) -> Query:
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
