"""`require_organization`: no work without a tenant."""

from typing import Any

from eventstore._events.cloud_event import CloudEvent
from eventstore._jobs.worker import BaseWorker
from eventstore._support.lineage import current_lineage
from eventstore.errors import ConfigurationError, MissingOrganization


def check_event(event: CloudEvent[Any]) -> None:
    if event.organization_id is None:
        raise MissingOrganization(
            f"{type(event).__name__} has no organization, and require_organization is on. Pass "
            "organization= to the event, or publish it inside eventstore.context(organization=...)."
        )


def check_job(worker: type[BaseWorker]) -> None:
    if not worker.cross_organization and "organizationid" not in (current_lineage.get() or ()):
        raise MissingOrganization(
            f"The job for {worker.__name__} has no organization, and require_organization is on. "
            "Queue it inside eventstore.context(organization=...)."
        )


def check_cron_worker(worker: type[BaseWorker]) -> None:
    if worker.cron and not worker.cross_organization:
        raise ConfigurationError(
            f"{worker.__name__} runs by cron, so it has no organization, and require_organization is on. "
            "Make it idempotent and set cross_organization = True."
        )
