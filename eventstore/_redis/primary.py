"""Which server is the primary, behind Sentinel or in a cluster, and whether a call would outlive a failover.

Sentinel promotes a replica first, names it about a second later, and tells the old primary after ten. Until
then the old primary takes writes, which it later discards. The one prompt sign is that the promoted replica
stops confirming them. So each script is followed by WAIT, and by a look at who is attached. While the same
replicas all confirm, nobody is asked anything. Otherwise the Sentinels and the replicas are asked why.
A cluster's map of slots takes the place of the Sentinels.
"""

import math
import re
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import redis

from eventstore._redis.sentinels import LOOK, Info, Opinion, Place, Servers, parse_info

Verdict = Literal["safe", "moved", "switching", "lagging"]

_PROMPT_MS = 100
_POLL = 0.025
# A replica that lost its connection this few seconds ago is still waited for, since most are back at once.
_BLIP = 3
# With the counts of syncs, this differs even if one replica has come and another has gone.
_ROSTER = re.compile(rb"(?:\n(?:role|master_replid|sync_full|sync_partial_ok):|,state=)\w+")
_KEEPING_UP = re.compile(rb",state=online,offset=(\d+),lag=[01]\b")


class _Survey(NamedTuple):
    """How things stood when no failover was found: who was attached, and how many must confirm a call."""

    roster: Sequence[bytes] = ()
    replicas: int = 0
    expires: float = 0


class Primary:
    """Threads share it without a lock, which a fork could leave held. At worst they ask the same twice."""

    def __init__(self, ask: Callable[[], Sequence[Opinion]], servers: Servers, look_every: float = 0) -> None:
        """`ask` raises `redis.ConnectionError` if nobody answers.

        For `look_every` seconds after a look at who is attached, it is enough that as many replicas confirm.
        """
        self.place: Place | None = None
        self.out_of_step: list[Place] = []  # Replicas that are up but do not follow, as last surveyed.
        self.close = servers.close
        self._ask = ask
        self._servers = servers
        self._known: dict[Place, bool] = {}
        self._survey = _Survey()
        self._look_every = look_every
        self._look_at = 0.0

    def find(self) -> Place:
        """Raises `redis.ConnectionError` if nobody has ever answered."""
        return self._locate()[0]

    def checks(self) -> list[tuple[str | int, ...]]:
        """The commands to send after a call. `judge` takes their replies."""
        wait = ("WAIT", self._survey.replicas, _PROMPT_MS)
        return [wait] if time.monotonic() < self._look_at else [wait, *LOOK]

    def judge(
        self, place: Place, confirmed: int, info: bytes | None, *, durable: bool, patience: float
    ) -> Verdict:
        """Waits out a switch, and for a `durable` call a replica that lags, for `patience` seconds."""
        survey, now = self._survey, time.monotonic()
        if confirmed >= survey.replicas and now < survey.expires:
            if info is None:
                return "safe"
            if _ROSTER.findall(info) == survey.roster:
                self._look_at = now + self._look_every
                return "safe"
        self._look_at = 0
        info = self._servers.look(place) if info is None else info
        while True:
            verdict = self._investigate(place, confirmed, info)
            if verdict == "lagging" and not durable:
                return "safe"
            if verdict in ("safe", "moved") or time.monotonic() > now + patience:
                return verdict
            time.sleep(_POLL)

    def _investigate(self, place: Place, confirmed: int, info: bytes) -> Verdict:
        started, own = time.monotonic(), parse_info(info)
        primary, opinion, lately = self._locate()
        if primary != place:
            return "moved"
        others = {
            server: self._servers.replication(server) if is_up else {}
            for server, is_up in self._known.items()
            if server != place
        }
        rivals = any(_is_rival(other, own, named=opinion is not None) for other in others.values())
        if rivals or own.get("role") == "slave" or (opinion and opinion.failing_over):
            return "switching"

        followers = [other for other in others.values() if _follows(other, own)]
        self.out_of_step = [server for server, other in others.items() if other and other not in followers]
        if not own:  # It may not say, or has died since the call. Either way there is no offset to compare.
            return "lagging" if confirmed < self._survey.replicas else "safe"
        if self._may_lack(own, lately, others, max(confirmed, len(followers))):
            return "lagging"
        replicas, now = len(_KEEPING_UP.findall(info)), time.monotonic()
        if len(followers) > replicas:
            lasts = 0.0  # WAIT does not count a replica's replica, as Redis's own FAILOVER leaves one.
        elif len(followers) < len(others):
            lasts = max(1, 10 * (now - started))  # One that is away could be promoted with no sign here.
        else:
            lasts = math.inf
        self._survey = _Survey(_ROSTER.findall(info), replicas, now + lasts)
        offsets = [int(each["slave_repl_offset"]) for each in followers if each["slave_priority"] != "0"]
        return "lagging" if offsets and min(offsets) < int(own["master_repl_offset"]) else "safe"

    def _may_lack(self, own: Info, lately: Info, others: dict[Place, Info], accounted_for: int) -> bool:
        """Whether to wait for a replica that has not confirmed a call, and is not seen to follow."""
        if not lately:  # The primary may have died, and what only it had is then lost.
            # A cluster's map omits a replica that has lost its place in the stream, which is yet promoted.
            return bool(others or int(own.get("connected_slaves", 0))) and not accounted_for
        # One that gives this process no answer is not frozen while the primary hears from it.
        heard = [int(offset) for offset in _KEEPING_UP.findall(" ".join(lately.values()).encode())]
        is_silent = any(self._known.get(server) and not other for server, other in others.items())
        return is_silent and len(heard) > accounted_for and min(heard) < int(own["master_repl_offset"])

    def _locate(self) -> tuple[Place, Opinion | None, Info]:
        """With what the primary now says of itself. While nobody answers, it goes by what they last said."""
        try:
            opinions = self._ask()
        except redis.ConnectionError:
            if self.place is None:
                raise
            opinions = []
        # The Sentinel that leads a failover knows of it before the others do.
        latest = max(opinions, default=None, key=lambda each: (each.epoch, each.failing_over))
        place = latest.primary if latest else self.place
        assert place
        if opinions:
            self._known = {
                server: any(each.servers.get(server) for each in opinions)
                for opinion in opinions
                for server in opinion.servers
            }
        # After Redis's own FAILOVER, Sentinel names the old primary for most of a minute.
        if (info := self._servers.replication(place)).get("role") == "slave":
            above = Place(info["master_host"], int(info["master_port"]))
            if self._servers.replication(above).get("role") == "master":
                place = above
        if place != self.place:
            self.place, self._look_at = place, 0
        return place, latest, info


def _is_rival(other: Info, own: Info, *, named: bool) -> bool:
    """A promoted replica starts a new history, and keeps the id of the one that it left as `replid2`."""
    if not (other and own):
        return False
    if other["master_replid2"] == own["master_replid"]:
        return True
    return not named and other["role"] == "master" and other["master_replid"] != own["master_replid2"]


def _follows(other: Info, own: Info) -> bool:
    same_history = other.get("role") == "slave" and other["master_replid"] == own.get("master_replid")
    return same_history and 0 <= int(other.get("master_link_down_since_seconds", 0)) < _BLIP
