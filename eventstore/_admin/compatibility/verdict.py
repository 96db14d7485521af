"""Judges a deploy from the last release's manifest and this one's."""

from collections.abc import Collection

import msgspec

from eventstore._admin.compatibility.event_changes import event_findings
from eventstore._admin.compatibility.findings import Finding
from eventstore._admin.compatibility.manifest import Manifest
from eventstore._admin.compatibility.storage_changes import storage_findings
from eventstore._admin.compatibility.worker_changes import worker_findings


def compare(old: Manifest, new: Manifest, accept: Collection[str] = ()) -> list[Finding]:
    """Failures come first."""
    sources = (event_findings, worker_findings, storage_findings)
    by_id = {each.id: each for source in sources for each in source(old, new)}
    found = [msgspec.structs.replace(each, accepted=each.id in accept) for each in by_id.values()]
    return sorted(found, key=lambda each: (each.severity, each.subject, each.path or "", each.id))


def blocks(finding: Finding, *, strict: bool) -> bool:
    return not finding.accepted and (strict or finding.severity == "failure")
