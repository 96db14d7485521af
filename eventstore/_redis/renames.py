"""Workers' earlier names, as the running processes have told Redis."""

import msgspec

from eventstore._redis.connection import Connection


class _Rules(msgspec.Struct):
    name: str = ""
    also: tuple[str, ...] = ()


def renames(connection: Connection) -> dict[str, tuple[str, ...]]:
    """For each name of a renamed worker, all of them, with the present one first."""
    leases = connection.command("ZRANGE", connection.key("leases"), 0, -1)
    replies = (
        connection.send([("HVALS", connection.key("rules:") + lease) for lease in leases]) if leases else []
    )
    rules = (msgspec.json.decode(text, type=_Rules) for text in {text for texts in replies for text in texts})
    chains = sorted(((each.name, *each.also) for each in rules if each.also), key=len)
    return {name: chain for chain in chains for name in chain}
