"""`cron` and `cron_timezone`: when a worker's ticks fall."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from eventstore._jobs.worker import BaseWorker
from eventstore._support.names import did_you_mean
from eventstore.errors import ConfigurationError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule:
    def __init__(self, worker: type[BaseWorker]) -> None:
        self._zone = _zone(worker)
        try:
            expression = _NICKNAMES.get(worker.cron or "", worker.cron or "")
            parsed = CronSim(expression, datetime.now(UTC))
            next(parsed)
        except (CronSimError, StopIteration, AttributeError, TypeError) as error:
            cause = f" ({error})" if isinstance(error, CronSimError) else ""
            raise ConfigurationError(
                f"{worker.__name__}.cron is {worker.cron!r}{cause}. Give minute, hour, day, month and "
                'weekday, as in "30 2 * * *".'
            ) from None
        # cronsim follows a change of the clocks only for five fields, so the seconds are added here.
        self._minutes = " ".join(expression.split()[-5:])
        self._seconds = sorted(parsed.seconds)

    def __str__(self) -> str:
        return f"{','.join(map(str, self._seconds))} {self._minutes} {self._zone}"

    def tick_after(self, moment_ms: int) -> int | None:
        minutes = CronSim(self._minutes, datetime.fromtimestamp(moment_ms // 1000 - 60, self._zone))
        ticks = ((int(minute.timestamp()) + second) * 1000 for minute in minutes for second in self._seconds)
        return next((tick for tick in ticks if tick > moment_ms), None)


def _zone(worker: type[BaseWorker]) -> tzinfo:
    zone = worker.cron_timezone
    if isinstance(zone, tzinfo):
        return zone
    try:
        return UTC if zone == "UTC" else ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ConfigurationError(
            f"{worker.__name__}.cron_timezone is {zone!r}.{did_you_mean(zone, available_timezones())} "
            'Give a name such as "Europe/Berlin".'
        ) from None
