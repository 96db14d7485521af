"""The outbox, the inbox and replicas on SQLAlchemy."""
