"""The outbox, the inbox and replicas.

What differs between database libraries is behind `backend.py` and `database.py`, and what differs between
kinds of database is in `dialects.py`. Only the folder `sqlalchemy` loads that library.
"""
