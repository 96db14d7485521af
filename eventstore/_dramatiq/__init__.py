"""Everything that meets Dramatiq. Other packages take its types from here."""

from dramatiq import Actor, Broker, Middleware

__all__ = ["Actor", "Broker", "Middleware"]
