"""The signals and their SQL. They reach a database only through a function that runs a query."""

import threading
import time
from collections import deque

from eventstore._sql.consistency import TIMEOUT_SECONDS
from eventstore._sql.database import Execute
from eventstore._support.durations import Duration, seconds
from eventstore.contrib.postgres._sources import source_of
from eventstore.errors import ConfigurationError

# For this transaction only, so it suits PgBouncer and leaves a borrowed connection as it was.
_LIMIT_TIME = f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s'"

# Without this role, other roles' rows in the statistics views are blank, which would look healthy.
_MAY_SEE = "SELECT pg_has_role('pg_read_all_stats', 'USAGE'), quote_ident(current_user)"

_POSITION = """
SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_lsn() - '0/0' END,
       extract(epoch FROM clock_timestamp())
"""

# pg_inherits rather than pg_partition_tree, which would queue for the tables' locks.
_VACUUMS = """
WITH RECURSIVE named AS (
    SELECT name, coalesce(to_regclass(quote_ident(name)), to_regclass(name))::oid AS id
    FROM unnest(?::text[]) AS name
), parts AS (
    SELECT name, id FROM named
    UNION SELECT name, inhrelid FROM parts JOIN pg_inherits ON inhparent = id
)
SELECT name, bool_or(id IS NULL), count(activity.pid) > 0
FROM parts
LEFT JOIN pg_class ON pg_class.oid = id
LEFT JOIN pg_stat_progress_vacuum AS progress
    ON progress.datname = current_database() AND progress.relid IN (id, reltoastrelid)
LEFT JOIN pg_stat_activity AS activity
    ON activity.pid = progress.pid AND activity.backend_type = 'autovacuum worker'
GROUP BY name ORDER BY name
"""

# Only what is flushed can be sent. replay_lag keeps its last value for a while after a replica catches up.
_REPLICAS = """
SELECT min(replay_lsn) - '0/0', pg_current_wal_flush_lsn() - '0/0',
       extract(epoch FROM max(replay_lag) FILTER (WHERE replay_lsn < pg_current_wal_flush_lsn()))
FROM pg_stat_replication
"""

_SHORTEST_SAMPLE = 0.25
_MOST_SAMPLES = 10_000


class _CannotTell(Exception):
    """Its text is the reason to wait."""


class _Signal:
    def __init__(self, database: object) -> None:
        self._source = source_of(database)
        self._asking = threading.Lock()  # Several workers may share one signal.

    def __call__(self) -> str | None:
        name = type(self).__name__
        try:
            with self._asking, self._source() as query:
                if query == "sqlite":  # As in development: it has none of these troubles.
                    return None
                if isinstance(query, str):
                    raise _CannotTell(f"it needs PostgreSQL, and the database is {query}")
                query(_LIMIT_TIME)
                return self._reason(query)
        except (_CannotTell, ConfigurationError) as error:
            return f"{name} cannot tell: {error}"
        except Exception as error:  # A driver's message may quote the URL, so only its class is given.
            return f"{name} cannot tell: the database did not answer ({type(error).__name__})"

    def _reason(self, query: Execute) -> str | None:
        raise NotImplementedError


class AutovacuumRunning(_Signal):
    """A reason to wait while autovacuum works on one of the tables, or on a partition of one."""

    def __init__(self, *tables: str, database: object = None) -> None:
        if not tables or not all(isinstance(table, str) and table for table in tables):
            raise ConfigurationError('Name the tables, as in AutovacuumRunning("issues", "ci.builds").')
        super().__init__(database)
        self._tables = list(tables)

    def _reason(self, query: Execute) -> str | None:
        _require_statistics(query)
        _position(query)
        tables = query(_VACUUMS, self._tables).rows
        if missing := [name for name, is_missing, _ in tables if is_missing]:
            raise _CannotTell(f"the database has no table {', '.join(missing)}")
        busy = [name for name, _, is_busy in tables if is_busy]
        return f"autovacuum is running on {', '.join(busy)}" if busy else None


class ReplicationLag(_Signal):
    """A reason to wait while the slowest connected replica is further behind than either limit."""

    def __init__(
        self, *, max_bytes: int | None = None, max_delay: Duration | None = None, database: object = None
    ) -> None:
        if max_bytes is None and max_delay is None:
            raise ConfigurationError("ReplicationLag needs max_bytes, max_delay or both.")
        super().__init__(database)
        self._max_bytes = None if max_bytes is None else _byte_count(max_bytes, "max_bytes")
        self._max_delay = None if max_delay is None else seconds(max_delay, "max_delay")
        self._unreplayed: deque[tuple[int, float]] = deque()

    def _reason(self, query: Execute) -> str | None:
        _require_statistics(query)
        _, now = _position(query)
        [(replayed, flushed, reported_delay)] = query(_REPLICAS).rows
        if replayed is None:
            replayed = flushed
        behind = int(flushed - replayed)
        delay = max(float(reported_delay or 0), self._observed_delay(int(replayed), int(flushed), now))
        if self._max_bytes is not None and behind > self._max_bytes:
            return f"a replica is {behind:,} bytes behind, over the limit of {self._max_bytes:,}"
        if self._max_delay is not None and delay > self._max_delay:
            return f"a replica is {delay:.1f} s behind, over the limit of {self._max_delay:g} s"
        return None

    def _observed_delay(self, replayed: int, flushed: int, now: float) -> float:
        """PostgreSQL updates its own figure only when the replica reports, which a stuck one may not."""
        seen = self._unreplayed
        if len(seen) < _MOST_SAMPLES:
            seen.append((flushed, now))
        # A position past the primary's is from before a failover.
        while seen and not replayed < seen[0][0] <= flushed:
            seen.popleft()
        return now - seen[0][1] if seen else 0


class WalGrowth(_Signal):
    """A reason to wait while the write-ahead log grows faster than the limit, averaged `over` that long."""

    def __init__(self, *, max_bytes_per_second: int, over: Duration = 10, database: object = None) -> None:
        super().__init__(database)
        self._limit = _byte_count(max_bytes_per_second, "max_bytes_per_second")
        self._over = seconds(over, "over")
        self._samples: deque[tuple[int, float]] = deque(maxlen=_MOST_SAMPLES)

    def _reason(self, query: Execute) -> str | None:
        position, now = _position(query)
        samples = self._samples
        samples.append((position, now))
        while not 0 <= now - samples[0][1] <= self._over:
            samples.popleft()
        start, since = samples[0]
        if now - since < _SHORTEST_SAMPLE:  # A rate takes two readings.
            time.sleep(_SHORTEST_SAMPLE - (now - since))
            position, now = _position(query)
        rate = (position - start) / (now - since)
        if rate > self._limit:
            return f"the write-ahead log grows by {rate:,.0f} bytes/s, over the limit of {self._limit:,}"
        return None


def _require_statistics(query: Execute) -> None:
    [(may_see, role)] = query(_MAY_SEE).rows
    if not may_see:
        raise _CannotTell(f"its role cannot see the statistics. Run: GRANT pg_monitor TO {role}")


def _position(query: Execute) -> tuple[int, float]:
    """How many bytes of log the primary has written, and its time."""
    [(position, now)] = query(_POSITION).rows
    if position is None:
        raise _CannotTell("the database is a replica. Give it the primary")
    return int(position), float(now)


def _byte_count(value: object, name: str) -> int:
    if type(value) is not int or value < 0:
        raise ConfigurationError(f"{name} is {value!r}. Give a whole number of bytes.")
    return value
