"""`dictConfig` and `fileConfig` disable every logger that exists and that they do not name. Not ours."""

import logging

_AREAS = ("dashboard", "database", "http", "job", "metrics", "outbox", "publish", "worker")


def keep_loggers_enabled(*packages: str) -> None:
    """For good, since an application may configure logging at any time. A level still quiets them."""
    known = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] in packages]
    for name in (*known, *(f"eventstore.{area}" for area in _AREAS)):
        logger = logging.getLogger(name)
        if not isinstance(logger, _AlwaysEnabled):
            logger.disabled = False
            logger.__class__ = type(type(logger).__name__, (_AlwaysEnabled, type(logger)), {})


class _AlwaysEnabled(logging.Logger):
    def __setattr__(self, name: str, value: object) -> None:
        if name != "disabled":
            super().__setattr__(name, value)
