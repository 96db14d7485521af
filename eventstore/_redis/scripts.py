"""The Lua scripts, each joined to the shared code that heads it."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).with_name("lua")
_SHARED = ("shared/keys", "shared/log", "shared/jobs", "shared/limiters", "shared/exits")
_ALSO = {
    "enqueue": ("shared/duplicates",),
    "fetch": ("shared/admission",),
    "hand_back": ("shared/admission",),
    "backlog_page": ("shared/states", "shared/census"),
    "status": ("shared/states",),
    **dict.fromkeys(
        ("maintenance_scan", "maintenance_sweep", "move_read", "move_write", "move_done"),
        ("shared/states", "shared/census", "shared/maintenance"),
    ),
}


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def script(name: str) -> Script:
    parts = (name,) if name == "enqueue_ready" else (*_SHARED, *_ALSO.get(name, ()), name)
    source = b"\n".join((_FOLDER / f"{part}.lua").read_bytes() for part in parts)
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())
