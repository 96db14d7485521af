"""What a handler sees when its time is up."""

from tests.support.apps import app

HANDLERS = """
    class Limited:
        time_limit, retries = 0.3, 0

        def note(self, step):
            record(step=step, name=type(self).__name__)

        def retries_exhausted(self, error):
            if isinstance(error, TimeLimitExceeded) and isinstance(error, EventStoreError):
                self.note("failed")

    class Plain(Limited, ApplicationWorker):
        def perform(self):
            try:
                while True:
                    try:
                        time.sleep(0.01)
                    except Exception:
                        self.note("swallowed")
            except TimeLimitExceeded:
                self.note("caught")
                raise

    class Async(Limited, ApplicationWorker):
        async def perform(self):
            try:
                while True:
                    try:
                        await self.wait()
                    except Exception:
                        self.note("swallowed")
            except TimeLimitExceeded:
                await asyncio.sleep(0)
                self.note("caught")
                raise

        async def wait(self):
            await asyncio.sleep(600)

    class Gathering(Async):
        async def wait(self):
            await asyncio.wait_for(asyncio.gather(asyncio.sleep(600), asyncio.sleep(600)), 600)

    class Grouping(Async):
        async def wait(self):
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.sleep(600))

    class Decorated(Async):
        def perform(self):
            return super().perform()

    class Cancelled(Limited, ApplicationWorker):
        async def perform(self):
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                self.note("caught")
                raise

    class WithinAGroup(Limited, ApplicationWorker):
        async def perform(self):
            try:
                async with asyncio.TaskGroup():
                    await asyncio.sleep(600)
            except* TimeLimitExceeded:
                self.note("caught")
                raise

    EventStore.configure([])
"""


def test_a_handler_can_catch_its_time_limit_but_not_with_except_exception(project):
    names = ["Async", "Cancelled", "Decorated", "Gathering", "Grouping", "Plain", "WithinAGroup"]
    project.write(app(HANDLERS))
    project.python(f"for name in {names}: globals()[name].perform_async()")
    project.worker()
    project.wait_for_records(len(names), step="failed")
    project.wait_for_records(len(names), step="caught")
    steps = sorted((row["name"], row["step"]) for row in project.records())
    assert steps == [(name, step) for name in names for step in ("caught", "failed")]
