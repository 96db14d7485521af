"""The queues that scheduled and held jobs are bound for. No key says, so this reads each one's header."""

from collections import Counter

from eventstore._redis.connection import Connection

_PAGE = 500


def scheduled_by_queue(connection: Connection) -> Counter[str]:
    return _by_queue(connection, b"scheduled")


def held_by_queue(connection: Connection) -> Counter[str]:
    workers = connection.command("SMEMBERS", connection.key("holding"))
    return sum((_by_queue(connection, b"held:" + worker) for worker in workers), Counter[str]())


def _by_queue(connection: Connection, sorted_set: bytes) -> Counter[str]:
    counts = Counter[str]()
    while rows := connection.run("queues_of_page", sorted_set, counts.total(), _PAGE):
        counts.update({queue.decode(errors="replace"): count for queue, count in rows})
    return counts
