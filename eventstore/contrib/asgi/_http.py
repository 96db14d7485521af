"""The little of ASGI that the endpoint needs: a request, a bounded body, and a JSON answer."""

from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

from eventstore._support import json

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]

_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"5")],
}


class Request:
    """What `authenticate` is given. The body has not been read.

    `headers` has names in lower case, and a repeated header's values joined by commas. `scope` is ASGI's.
    """

    def __init__(self, scope: Scope) -> None:
        headers: dict[str, str] = {}
        self.repeated: set[str] = set()
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1").strip(" \t")
            if name in headers:
                self.repeated.add(name)
                value = f"{headers[name]}, {value}"
            headers[name] = value
        self.headers: Mapping[str, str] = headers
        self.scope = scope


class Refusal(Exception):
    """The answer to a request that is not served. `members` are added to its JSON."""

    def __init__(self, status: int, detail: str, **members: object) -> None:
        self.status = status
        self.detail = detail
        self.members = members


class Disconnected(Exception):
    """The caller left before its body was complete."""


async def read_body(request: Request, receive: Receive, max_bytes: int) -> bytes:
    too_large = Refusal(413, f"The body is over the limit of {max_bytes:,} bytes. Send less at a time.")
    declared = request.headers.get("content-length", "").lstrip("0")
    # Twenty digits are over any limit, and Python refuses to read a very long number.
    if declared.isdecimal() and int(declared[:20]) > max_bytes:
        raise too_large
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Disconnected
        chunk = message.get("body", b"")
        if len(body) + len(chunk) > max_bytes:
            raise too_large
        body += chunk
        if not message.get("more_body"):
            return bytes(body)


async def answer(send: Send, status: int, content: Mapping[str, object]) -> None:
    body = json.encode(content)
    headers = [
        (b"content-type", b"application/json" if status < 400 else b"application/problem+json"),
        (b"content-length", b"%d" % len(body)),
        (b"x-content-type-options", b"nosniff"),
        *_HEADERS.get(status, ()),
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
