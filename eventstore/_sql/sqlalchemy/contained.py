"""A transaction that a handler leaves open captures nothing afterwards."""

from eventstore._execution.chain import AsyncProceed, Call, Proceed
from eventstore._sql.sqlalchemy.activity import makers, uses


class ContainmentStep:
    """`retries_exhausted` and `on_error` run in the context of a handler that never got to its commit."""

    def run(self, proceed: Proceed, call: Call) -> None:
        earlier, made = uses.get(), makers.set(())
        try:
            proceed(call)
        finally:
            uses.set(earlier)
            makers.reset(made)

    async def arun(self, proceed: AsyncProceed, call: Call) -> None:
        earlier, made = uses.get(), makers.set(())
        try:
            await proceed(call)
        finally:
            uses.set(earlier)
            makers.reset(made)
