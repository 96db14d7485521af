"""Judges a deploy from the last release's manifest and this one's."""

from collections.abc import Collection, Iterator

import msgspec

from eventstore._admin.compatibility.description import describe_application
from eventstore._admin.compatibility.event_changes import event_findings
from eventstore._admin.compatibility.findings import Finding, finding
from eventstore._admin.compatibility.manifest import Manifest
from eventstore._admin.compatibility.stored_jobs import BacklogReport, examine
from eventstore._admin.compatibility.worker_changes import worker_findings
from eventstore._app.app import App


class Verdict(msgspec.Struct):
    passed: bool
    findings: list[Finding]
    unmatched_accepts: list[str]
    backlog: BacklogReport | None


def judge(app: App, old: Manifest | None, accept: Collection[str], *, strict: bool, backlog: bool) -> Verdict:
    found = compare(old, describe_application(app), accept) if old else []
    stored = examine(app) if backlog else None
    blocked = any(not each.accepted and (strict or each.severity == "failure") for each in found)
    unmatched = sorted({*accept} - {each.id for each in found})
    return Verdict(not blocked and not (stored and stored.unreadable), found, unmatched, stored)


def compare(old: Manifest, new: Manifest, accept: Collection[str] = ()) -> list[Finding]:
    """Failures come first."""
    sources = (event_findings, worker_findings, _storage_findings)
    by_id = {each.id: each for source in sources for each in source(old, new)}
    found = [msgspec.structs.replace(each, accepted=each.id in accept) for each in by_id.values()]
    return sorted(found, key=lambda each: (each.severity, each.subject, each.path or "", each.id))


def _storage_findings(old: Manifest, new: Manifest) -> Iterator[Finding]:
    if old.namespace and new.namespace and old.namespace != new.namespace:
        message = f"It was {old.namespace} and is now {new.namespace}, so no worker would see the old jobs."
        names = [old.namespace, new.namespace]
        yield finding("namespace-changed", "namespace", message, exactly=names, old=old.namespace)
    if new.shards is not None:
        for shard in {each.shard for each in old.workers.values() if not each.retired} - {*new.shards}:
            message = "The old code queues jobs on this shard, which no worker or chore could now reach."
            yield finding("shard-removed", shard, message)
