"""The queues that scheduled and held jobs are bound for. No key says, so this reads each one's ticket."""

from collections import Counter

from eventstore._storage.link import Link

_PAGE = 500


def scheduled_by_queue(link: Link) -> Counter[str]:
    return _by_queue(link, b"scheduled")


def held_by_queue(link: Link) -> Counter[str]:
    workers = link.command("SMEMBERS", link.key("holding"))
    return sum((_by_queue(link, b"held:" + worker) for worker in workers), Counter[str]())


def _by_queue(link: Link, sorted_set: bytes) -> Counter[str]:
    counts = Counter[str]()
    while rows := link.run("queues_of_page", sorted_set, counts.total(), _PAGE):
        counts.update({queue.decode(errors="replace"): count for queue, count in rows})
    return counts
