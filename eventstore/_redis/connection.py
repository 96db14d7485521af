"""Calls to one Redis server. A lean pool, because redis-py's client costs more than the round trip."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, cast

import redis

from eventstore._redis.address import Address, parse_address
from eventstore._redis.primary import Primary
from eventstore._redis.refusals import explained, halted_a_script, is_from_redis, is_out_of_memory
from eventstore._redis.scripts import script
from eventstore._redis.sentinels import Place
from eventstore._redis.wire import Argument as Argument
from eventstore._redis.wire import Command as Command
from eventstore._redis.wire import Packed, open_socket, pack, reply_unless_refused, script_call, still_answers
from eventstore.errors import ConfigurationError, EventStoreError

T = TypeVar("T")
# What must hold of a call behind Sentinel: nothing; that no replica had been promoted before it; or also
# that every replica which could be promoted has it.
Assurance = Literal["none", "primary", "durable"]

REPLICA_WAIT_MS = 2_000
# A failure this quick came from a stale connection, and leaves time for a second try.
_QUICK_FAILURE = 0.4
_FULL = "is full: it has reached maxmemory. Raise that, let workers catch up, or delete dead jobs"
_MOVED = "has a new primary"
_UNCONFIRMED = {
    "switching": "is failing over, and no Sentinel has named the new primary yet",
    "lagging": "took the write, but a replica that Sentinel could promote did not confirm it in time, so a "
    "failover could lose it. Mend that replica, stop it, or give it replica-priority 0",
}
_MOST_MOVES = 3
# For this many seconds after a server has failed, what need not wait for it does not.
_REST = 3.0


class RedisTrouble(EventStoreError):
    """A call failed. `maybe_applied` is true when Redis may have carried it out."""

    def __init__(self, message: str, *, maybe_applied: bool = False) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class _Full(RedisTrouble):
    """Redis refused a write for want of memory."""


class _Halted(RedisTrouble):
    """A script met a command that it may not run. A second try could take its half-done work for done."""


class _NoScript(Exception):
    """Redis has restarted, or its script cache has been flushed."""


class Moved(RedisTrouble):
    """The call went to a server that is no longer the primary. The next will go to the new one."""


class Connection:
    partitions = 0  # In a cluster, how many there are, and which this leads to.
    partition = 0
    _unconfirmed = _UNCONFIRMED

    def __init__(self, find_address: Callable[[], Address], namespace: str) -> None:
        self.prefix = f"{namespace}:".encode()
        self.last_failure: tuple[float, str] = (0.0, "")
        self.connections_made = 0
        self._find_address = find_address
        self._label = "Redis"
        self._primary: Primary | None = None
        self._idle: list[tuple[Any, float]] = []  # Each with the time of its last reply.
        self._sent_scripts: set[str] = set()
        self._pid = os.getpid()

    @classmethod
    def to_url(cls, find_url: Callable[[], str], namespace: str) -> "Connection":
        known: dict[str, Address] = {}

        def find_address() -> Address:
            url = find_url()
            address = known.get(url) or known.setdefault(url, parse_address(url))
            if address.cluster:
                raise ConfigurationError(
                    f"{address.label} is a cluster, which cannot be used here. "
                    "If it is the application's Redis, name it before EventStore.configure runs."
                )
            return address

        return cls(find_address, namespace)

    @property
    def label(self) -> str:
        return self._find_address().label

    @property
    def primary(self) -> Primary | None:
        """None unless the URL names Sentinels or a cluster."""
        return self._find_address().primary

    @property
    def recent_failure(self) -> str | None:
        failed_at, cause = self.last_failure
        return cause if cause and time.monotonic() - failed_at < _REST else None

    def key(self, name: str) -> bytes:
        return self.prefix + name.encode()

    def run(self, name: str, *arguments: Argument, repeatable: bool = True) -> Any:
        """Runs a Lua script. A `repeatable` one is sent again after a stale connection or a failover."""
        return self.run_then(name, arguments, (), repeatable=repeatable)[0]

    def run_then(
        self,
        name: str,
        arguments: Sequence[Argument] | Packed,
        after: Sequence[Command],
        *,
        repeatable: bool = True,
        assurance: Assurance = "primary",
    ) -> list[Any]:
        """Runs a script and more commands in one round trip, on one connection."""
        earlier_failure = self.last_failure
        while True:
            try:
                if repeatable:
                    return with_second_try(self._evaluate, name, arguments, after, assurance)
                return self._evaluate(name, arguments, after, assurance)
            except _Full as full:
                # The event log gives way to jobs.
                if full.maybe_applied or name == "log_shed" or not self.run("log_shed"):
                    raise
                self.last_failure = earlier_failure

    def run_after(self, wait: Command, seconds: float, name: str, *arguments: Argument) -> list[Any] | None:
        """Sends a script behind a blocking command. Returns both replies, or None for a lost script."""
        call = script_call(b"EVALSHA", script(name).sha, self.prefix, arguments)
        try:
            return self._exchange([wait, call], seconds, "primary")
        except _NoScript:
            return None

    def command(self, *command: Argument) -> Any:
        return self.send([command])[0]

    def send(
        self,
        commands: Sequence[Command],
        *,
        repeatable: bool = True,
        blocks_for: float = 0,
        assurance: Assurance = "none",
    ) -> list[Any]:
        if repeatable:
            return with_second_try(self._exchange, commands, blocks_for, assurance)
        return self._exchange(commands, blocks_for, assurance)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for socket, _ in idle:
            socket.disconnect()
        if self._primary:
            self._primary.close()

    def _evaluate(
        self,
        name: str,
        arguments: Sequence[Argument] | Packed,
        after: Sequence[Command],
        assurance: Assurance,
    ) -> list[Any]:
        source, sha = script(name)
        if name in self._sent_scripts:
            try:
                return self._exchange(
                    [script_call(b"EVALSHA", sha, self.prefix, arguments), *after], 0, assurance
                )
            except _NoScript:
                self._sent_scripts.clear()
        replies = self._exchange([script_call(b"EVAL", source, self.prefix, arguments), *after], 0, assurance)
        self._sent_scripts.add(name)
        return replies

    def _exchange(
        self, commands: Sequence[Command | bytes], blocks_for: float, assurance: Assurance
    ) -> list[Any]:
        socket = self._socket()
        checks = self._primary.checks() if self._primary and assurance != "none" else ()
        replies, is_sent = [], False
        try:
            request = [each if isinstance(each, bytes) else pack(each) for each in (*commands, *checks)]
            socket.send_packed_command([b"".join(request)], check_health=False)
            is_sent = True
            if blocks_for:
                socket.can_read(blocks_for)  # The usual timeout starts after this.
            for _ in commands:
                replies.append(socket.read_response())
            answers = checks and [reply_unless_refused(socket) for _ in checks]
        except BaseException as error:
            socket.disconnect()
            if isinstance(error, redis.ResponseError):
                raise self._refusal(socket, error, maybe_applied=bool(replies)) from None
            if not isinstance(error, redis.RedisError | OSError):
                raise
            # Redis runs no command that it has only part of.
            maybe_applied = is_sent or len(commands) + len(checks) > 1
            raise self._failure(socket, f"did not answer: {explained(error)}", maybe_applied) from None
        self._idle.append((socket, time.monotonic()))
        if answers:
            self._confirm(socket, answers, durable=assurance == "durable")
        return replies

    def _refusal(self, socket: Any, error: Exception, *, maybe_applied: bool) -> Exception:
        if str(error).startswith("NOSCRIPT"):
            return _NoScript()
        if is_out_of_memory(error):
            return self._trouble(_FULL, maybe_applied=maybe_applied, kind=_Full)
        if not is_from_redis(error):
            return self._failure(socket, f"answered with an error: {error}", True)
        what = f"refused the call: {explained(error)}"
        if halted_a_script(error):
            return self._trouble(what, maybe_applied=True, kind=_Halted)
        return self._failure(socket, what, maybe_applied)

    def _confirm(self, socket: Any, answers: Sequence[Any], *, durable: bool) -> None:
        assert self._primary
        confirmed, *sections = answers
        verdict = self._primary.judge(
            _place(socket),
            confirmed or 0,
            b"".join(filter(None, sections)) if sections else None,
            durable=durable,
            patience=socket.socket_connect_timeout + socket.socket_timeout,
        )
        if verdict == "moved":
            raise Moved(f"{self._label} {_MOVED}.", maybe_applied=True)
        if verdict != "safe":
            raise self._trouble(self._unconfirmed[verdict], maybe_applied=True)

    def _socket(self) -> Any:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()  # In this order, for another thread's sake.
        while True:
            try:
                socket, used_at = self._idle.pop()
            except IndexError:
                break
            # Finding out now that the server has gone spares the caller an unknown outcome.
            try:
                moved = self._primary and self._primary.place != _place(socket)
                if not (moved or socket.can_read()):
                    if not 0 < socket.health_check_interval < time.monotonic() - used_at or still_answers(
                        socket
                    ):
                        return socket
                    self.close()  # The others have been idle for longer.
            except (redis.RedisError, OSError):
                pass
            socket.disconnect()
        socket = self.new_socket()
        self.connections_made += 1
        return socket

    def new_socket(self) -> Any:
        address = self._find_address()
        self._label, self._primary = f"Redis at {address.label}", address.primary
        try:
            place = (primary.place or primary.find())._asdict() if (primary := address.primary) else {}
        except redis.ConnectionError as error:
            raise self._trouble(f"cannot be reached: {error}") from None
        socket = cast(Any, address.new_connection(**place))
        try:
            open_socket(socket)
        except (redis.RedisError, OSError) as error:
            what = f"cannot be reached: {explained(error, address.label)}"
            raise self._failure(socket, what, False) from None
        return socket

    def _failure(self, socket: Any, what: str, maybe_applied: bool) -> RedisTrouble:
        if self._primary and self._primary.find() != _place(socket):
            return Moved(f"{self._label} {_MOVED}.", maybe_applied=maybe_applied)
        return self._trouble(what, maybe_applied=maybe_applied)

    def _trouble(
        self, what: str, *, maybe_applied: bool = False, kind: type[RedisTrouble] = RedisTrouble
    ) -> RedisTrouble:
        # The other connections lead to the same server, which may no longer be the primary.
        self.close()
        message = f"{self._label} {what.rstrip('.')}."
        self.last_failure = (time.monotonic(), message)
        return kind(message, maybe_applied=maybe_applied)


def _place(socket: Any) -> Place:
    return Place(socket.host, socket.port)


def with_second_try(call: Callable[..., T], *arguments: object) -> T:
    """Tries again once after a quick failure, and each time that there is a new primary."""
    started, failures, moves, maybe_applied = time.monotonic(), 0, 0, False
    while True:
        try:
            return call(*arguments)
        except RedisTrouble as trouble:
            maybe_applied = trouble.maybe_applied = maybe_applied or trouble.maybe_applied
            if isinstance(trouble, Moved):
                moves += 1
                if moves > _MOST_MOVES:
                    raise
            else:
                failures += 1
                if (
                    failures > 1
                    or isinstance(trouble, _Halted)
                    or time.monotonic() - started > _QUICK_FAILURE
                ):
                    raise
