"""Jobs that no running worker would take."""

from collections.abc import Iterator

from eventstore._storage.link import Link
from eventstore._storage.overview import overview
from eventstore._storage.safety import Hazard
from eventstore._support.text import counted


def unserved_hazards(link: Link) -> Iterator[Hazard]:
    server = overview(link)
    alive = [process for process in server.processes if process.alive]
    served = {name for process in alive for name in process.queues}
    for queue in server.queues:
        if queue.name not in served and (waiting := queue.ready + queue.suspects + queue.parked):
            yield Hazard(
                "listener",
                f'The queue "{queue.name}" has {counted(waiting, "job")}, and no worker listens to it. '
                f"Run `eventstore worker --queues {queue.name}`, or move them with "
                f"`eventstore queues migrate {queue.name} NEW`.",
            )
    if alive:
        return
    # Only a worker moves these to a queue.
    overdue = server.next_due_ms is not None and server.next_due_ms <= server.now_ms
    if overdue or any(process.held for process in server.processes):
        yield Hazard(
            "workers",
            "Jobs are due or held by a lost process, and no worker is running. Run `eventstore worker`.",
        )
