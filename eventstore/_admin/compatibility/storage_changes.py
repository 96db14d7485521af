"""What changed in where the jobs are kept, between two releases."""

from collections.abc import Iterator

from eventstore._admin.compatibility.findings import Finding, finding
from eventstore._admin.compatibility.manifest import Manifest


def storage_findings(old: Manifest, new: Manifest) -> Iterator[Finding]:
    if old.namespace and new.namespace and old.namespace != new.namespace:
        message = f"It was {old.namespace} and is now {new.namespace}, so no worker would see the old jobs."
        names = [old.namespace, new.namespace]
        yield finding("namespace-changed", "namespace", message, exactly=names, old=old.namespace)
    if new.shards is not None:
        for shard in {each.shard for each in old.workers.values() if not each.retired} - {*new.shards}:
            message = "The old code queues jobs on this shard, which no worker or chore could now reach."
            yield finding("shard-removed", shard, message)
