"""`context`: whom the current request works for, and in which transaction."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from eventstore._sql.backend import transaction_of
from eventstore._sql.surrounding import publishing_in
from eventstore._support.lineage import current_lineage, identifier, is_anonymous
from eventstore._support.names import describe
from eventstore.errors import InvalidArguments


@dataclass(frozen=True)
class Context:
    """Whom the current work is for, and what led to it."""

    user_id: str | None
    organization_id: str | None
    correlation_id: str | None
    causation_id: str | None


def current_context() -> Context:
    """What `context` has set, or in a handler, what its event or job brought along."""
    lineage = current_lineage.get() or {}
    return Context(*map(lineage.get, ("authid", "organizationid", "correlationid", "causationid")))


class _Scope:
    """Not a decorator, which around an async function would end before the function began."""

    def __init__(self, changes: dict[str, str | None], session: object) -> None:
        self._changes = changes
        self._session = session
        self._exits: list[ExitStack] = []

    def __enter__(self) -> Context:
        stack = ExitStack()
        if self._session is not None:
            transaction = transaction_of(self._session, for_a_block=True)
            stack.enter_context(publishing_in(lambda: transaction))
        outer = current_lineage.get()
        merged = {**(outer or {}), **self._changes}
        current_lineage.set({name: value for name, value in merged.items() if value is not None})
        stack.callback(current_lineage.set, outer)
        self._exits.append(stack)
        return current_context()

    def __exit__(self, *error: object) -> None:
        self._exits.pop().close()


def context(
    *,
    organization: object = None,
    current_user: object = None,
    correlation_id: object = None,
    session: object = None,
) -> AbstractContextManager[Context, None]:
    """Events and jobs made inside carry these, as do their effects. What is left out is inherited.

    They are published in the transaction of `session`, a SQLAlchemy session or connection.
    """
    changes: dict[str, str | None] = {}
    if is_anonymous(current_user):
        changes, current_user = {"authid": None, "authtype": None}, None
    for argument, attribute, value in (
        ("organization", "organizationid", organization),
        ("current_user", "authid", current_user),
        ("correlation_id", "correlationid", correlation_id),
    ):
        if value is not None:
            changes[attribute] = _id(argument, value)
    if current_user is not None:
        changes["authtype"] = "app_user"
    return _Scope(changes, session)


def _id(argument: str, value: object) -> str:
    found = identifier(value)
    if found is None or not found.isprintable():
        raise InvalidArguments(
            f"context: {argument} must be an id (printable text, an integer or a UUID) or a saved object "
            f"with an .id, got {describe(value)}"
        )
    return found
