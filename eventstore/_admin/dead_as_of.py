"""A selection of dead jobs that one request counts, and a later one acts on."""

from collections.abc import Sequence

from eventstore._admin.dead import DeadJobs, Selection


class DeadJobsAsOf(DeadJobs):
    """Those that had died by `times`, which are by each shard's clock. With none given, by now."""

    def __init__(self, selection: Selection, times: Sequence[int] = ()) -> None:
        super().__init__(selection)
        # More may yet die in the present millisecond.
        self.times = times or [now - 1 for _, now in self._windows.values()]
        self._windows = {
            dead: (after, time)
            for (dead, (after, _)), time in zip(self._windows.items(), self.times, strict=False)
        }
