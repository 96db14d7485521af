"""The outbox, for any database library. `backend.py` says how an integration plugs in."""
