"""Logs, counts and spans of the jobs that run here."""

TRACE_FIELDS = ("traceparent", "tracestate")
