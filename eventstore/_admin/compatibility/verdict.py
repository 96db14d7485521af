"""Judges a deploy from the last release's manifest and this one's."""

from collections.abc import Collection, Iterator

import msgspec

from eventstore._admin.compatibility.event_changes import event_findings
from eventstore._admin.compatibility.findings import Finding, finding
from eventstore._admin.compatibility.manifest import Manifest
from eventstore._admin.compatibility.worker_changes import worker_findings


def compare(old: Manifest, new: Manifest, accept: Collection[str] = ()) -> list[Finding]:
    """Failures come first."""
    sources = (event_findings, worker_findings, _storage_findings)
    by_id = {each.id: each for source in sources for each in source(old, new)}
    found = [msgspec.structs.replace(each, accepted=each.id in accept) for each in by_id.values()]
    return sorted(found, key=lambda each: (each.severity, each.subject, each.path or "", each.id))


def blocks(finding: Finding, *, strict: bool) -> bool:
    return not finding.accepted and (strict or finding.severity == "failure")


def _storage_findings(old: Manifest, new: Manifest) -> Iterator[Finding]:
    if old.namespace and new.namespace and old.namespace != new.namespace:
        message = f"It was {old.namespace} and is now {new.namespace}, so no worker would see the old jobs."
        names = [old.namespace, new.namespace]
        yield finding("namespace-changed", "namespace", message, exactly=names, old=old.namespace)
    if new.shards is not None:
        for shard in {each.shard for each in old.workers.values() if not each.retired} - {*new.shards}:
            message = "The old code queues jobs on this shard, which no worker or chore could now reach."
            yield finding("shard-removed", shard, message)
