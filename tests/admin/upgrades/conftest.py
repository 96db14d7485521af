from contextlib import ExitStack

import dramatiq
import pytest


@pytest.fixture
def work(unconfigured):
    """Starts a worker in this process, on the configured broker."""
    with ExitStack() as stack:

        def start(**options):
            worker = dramatiq.Worker(dramatiq.get_broker(), worker_threads=4, worker_timeout=20, **options)
            worker.start()
            stack.callback(worker.stop)

        yield start
