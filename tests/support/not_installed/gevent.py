"""Hides the real one from a project that does not use it. Dramatiq imports it wherever it is installed."""

raise ModuleNotFoundError("No module named 'gevent'", name="gevent")
