"""A session that reads from a replica until it first needs the primary."""

from typing import Any

from sqlalchemy import Connection, Engine, Result, event
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.orm import ORMExecuteState, Session

from eventstore._sql.sqlalchemy import status as _status


class ReplicaSession(Session):
    """Bound to the primary. Once it has used that, `replica` is None, so it reads its own writes."""

    replica: Connection | None = None
    is_connecting = False  # To the primary.
    _primary: Connection | None = None

    def get_bind(self, mapper: Any = None, *, clause: Any = None, **options: Any) -> Engine | Connection:
        # A flush and `connection()` give no clause.
        may_be_a_read = clause is not None and not clause.is_dml and not self.in_nested_transaction()
        if self.replica is not None and may_be_a_read:
            return self.replica
        self.replica = None
        self.is_connecting = self._primary is None or self._primary.closed
        return super().get_bind(mapper, clause=clause, **options)

    def commit_or_raise(self) -> None:
        """PostgreSQL would roll back without a word, and the job would count as done."""
        if self._primary is not None and not self._primary.closed and _status.has_failed(self._primary):
            raise InvalidRequestError(
                "The handler returned, but its transaction cannot commit, so nothing of it is kept. "
                "To catch a database error, put the statement in `with self.session.begin_nested():`."
            )
        self.commit()


@event.listens_for(ReplicaSession, "after_begin")
def _note_the_primary(session: ReplicaSession, transaction: object, connection: Connection) -> None:
    if session.is_connecting and connection.engine is session.bind:
        session._primary, session.is_connecting = connection, False


@event.listens_for(ReplicaSession, "do_orm_execute")
def _fall_back_to_the_primary(state: ORMExecuteState) -> Result[Any] | None:
    """The replica knows best what is a write, be it raw SQL, a row lock or a function with effects.

    This also covers a replica that goes down, or that cancels a query to keep up with its primary.
    """
    session = state.session
    assert isinstance(session, ReplicaSession)
    if session.replica is None:
        return None
    try:
        return state.invoke_statement()
    except DBAPIError:
        if session.replica is None:  # The error is the primary's.
            raise
    session.replica = None
    return state.invoke_statement()
