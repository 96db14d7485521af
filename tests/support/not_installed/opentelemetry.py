"""Hides the real one from a project that does not trace.

redis-py imports the whole SDK wherever it is installed, which is a fifth of the cost of starting a process.
"""

raise ModuleNotFoundError("No module named 'opentelemetry'", name="opentelemetry")
