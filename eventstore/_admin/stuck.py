"""Jobs that have started and do not end."""

from collections.abc import Iterator

from eventstore._redis.connection import Connection
from eventstore._redis.overview import overview
from eventstore._redis.safety import Hazard


def stuck_hazards(connection: Connection) -> Iterator[Hazard]:
    server = overview(connection)
    for process in server.processes:
        for job in process.stuck if process.alive else ():
            seconds = max(server.now_ms - job.started_ms, 0) // 1000
            summary = (
                f"{job.worker} job {job.id} has run for {seconds} s in process {process.pid} "
                f"on {process.host}. Give the call below a timeout, or the worker a "
                "time_limit, which also says that a long job is expected. A restart runs the job again."
            )
            yield Hazard("stuck", "\n".join([summary, *job.stack]))
