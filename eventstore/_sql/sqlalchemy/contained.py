"""The scope of every worker: a transaction that its handler leaves open captures nothing afterwards."""

from eventstore._execution.chain import AsyncProceed, Call, Proceed
from eventstore._sql.sqlalchemy.activity import uses


class Contained:
    """`retries_exhausted` and `on_error` run in the context of a handler that never got to its commit."""

    def run(self, proceed: Proceed, call: Call) -> None:
        earlier = uses.get()
        try:
            proceed(call)
        finally:
            uses.set(earlier)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        earlier = uses.get()
        try:
            await proceed(call)
        finally:
            uses.set(earlier)
