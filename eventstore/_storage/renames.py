"""Workers' earlier names, as the running processes have told Redis."""

import msgspec

from eventstore._storage.link import Link


class _Rules(msgspec.Struct):
    name: str = ""
    also: tuple[str, ...] = ()


def renames(link: Link) -> dict[str, tuple[str, ...]]:
    """For each name of a renamed worker, all of them, with the present one first."""
    leases = link.command("ZRANGE", link.key("leases"), 0, -1)
    replies = link.send([("HVALS", link.key("rules:") + lease) for lease in leases]) if leases else []
    rules = (msgspec.json.decode(text, type=_Rules) for text in {text for texts in replies for text in texts})
    chains = sorted(((each.name, *each.also) for each in rules if each.also), key=len)
    return {name: chain for chain in chains for name in chain}
