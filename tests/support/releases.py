"""The first release, commit 44d9efc. A process of either release may import this."""

import subprocess
from pathlib import Path

import eventstore

IS_FIRST = not hasattr(eventstore, "Batch")

if IS_FIRST:
    from eventstore._storage.lease import Lease
else:
    from eventstore._redis.lease import Lease  # noqa: F401


def header_of(job):
    return job._ticket if IS_FIRST else job._header


def unpack_first(folder):
    """Returns False if this checkout does not have it."""
    command = ["git", "archive", "44d9efc", "eventstore"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if not archive.returncode:
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=folder, check=True)
    return not archive.returncode
