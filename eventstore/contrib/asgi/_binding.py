"""The CloudEvents HTTP binding: from a request in any of its three modes to structured JSON.

The SDK's reader is not used: it has no batch mode, invents an id and a time, and respells numbers.
"""

import codecs
import re
from enum import Enum
from urllib.parse import unquote_to_bytes

import msgspec

from eventstore._events import envelope
from eventstore._support import json
from eventstore._support.json import NotJson
from eventstore.contrib.asgi._http import Refusal, Request

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_MODES = (
    "Send application/cloudevents+json, application/cloudevents-batch+json, "
    "or application/json with the attributes in ce- headers."
)


class Mode(Enum):
    STRUCTURED = "application/cloudevents+json"
    BATCH = "application/cloudevents-batch+json"
    BINARY = "binary"


def mode_of(request: Request) -> Mode:
    """Judged by the headers alone, so that a body which cannot be used is never read."""
    if request.headers.get("content-encoding", "").lower() not in ("", "identity"):
        raise Refusal(415, "Content-Encoding is not supported. Send the body uncompressed.")
    content_type = request.headers.get("content-type", "").lower() or "application/json"
    media_type, *parameters = (part.strip() for part in content_type.split(";"))
    charsets = {
        each.removeprefix("charset=").strip('"') for each in parameters if each.startswith("charset=")
    }
    if charsets - {"utf-8", "utf8", "us-ascii"}:
        raise Refusal(415, "The charset is not supported. Send UTF-8.")
    if media_type in (Mode.STRUCTURED.value, Mode.BATCH.value):
        return Mode(media_type)
    is_json = envelope.holds_json({"datacontenttype": media_type})
    if media_type.startswith("application/cloudevents") or not is_json:
        raise Refusal(415, f"The Content-Type is not supported. {_MODES}")
    if "ce-specversion" not in request.headers:
        raise Refusal(400, f"The header ce-specversion is missing. {_MODES}")
    return Mode.BINARY


def envelopes(request: Request, mode: Mode, body: bytes, max_batch: int) -> list[bytes]:
    body = body.removeprefix(codecs.BOM_UTF8)
    if mode is Mode.BATCH:
        return _batch(body, max_batch)
    if mode is Mode.BINARY:
        return [_binary(request, body)]
    if body.lstrip().startswith(b"["):
        raise Refusal(400, f"The body is an array. Send a batch as {Mode.BATCH.value}.")
    return [body]


def _batch(body: bytes, max_batch: int) -> list[bytes]:
    try:
        items = json.split_items(body)
    except msgspec.ValidationError:
        raise Refusal(400, "A batch must be a JSON array of events.") from None
    except RecursionError:
        raise Refusal(400, json.too_deep().at("The batch")) from None
    except msgspec.DecodeError as error:
        raise Refusal(400, f"The batch cannot be read. {error}") from None
    if len(items) > max_batch:
        raise Refusal(413, f"The batch has {len(items):,} events, and the limit is {max_batch:,}. Split it.")
    return list(map(bytes, items))


def _binary(request: Request, body: bytes) -> bytes:
    attributes = {
        header.removeprefix("ce-"): _attribute(request, header)
        for header in request.headers
        if header.startswith("ce-")
    }
    if content_type := request.headers.get("content-type"):
        attributes["datacontenttype"] = content_type
    if not body:
        return json.encode(attributes)
    try:
        # Only one whole value may go into the envelope. Anything else could add attributes to it.
        json.decode(body)
    except NotJson as error:
        raise Refusal(400, error.at("The body")) from None
    return envelope.write(attributes, body)


def _attribute(request: Request, header: str) -> str:
    named = f"The header {header[:80]}"
    if header in ("ce-data", "ce-data_base64", "ce-datacontenttype"):
        raise Refusal(400, f"{named} is not allowed. The body is the data, and Content-Type is its type.")
    if header in request.repeated:
        raise Refusal(400, f"{named} is there more than once. Send it once.")
    value = request.headers[header]
    if quoted := _QUOTED.fullmatch(value):
        value = re.sub(r"\\(.)", r"\1", quoted[1])
    try:
        return unquote_to_bytes(value.encode("latin-1")).decode()
    except UnicodeDecodeError:
        raise Refusal(400, f"{named} is not percent-encoded UTF-8.") from None
