"""The ASGI application: authenticate, read, check everything, then publish."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

from eventstore._app.app import current_app
from eventstore._events.cloud_event import CloudEvent
from eventstore._jobs.plans import NewJob, Plan
from eventstore._sql.destination import Destination
from eventstore._support.json import MAX_BYTES
from eventstore._support.names import describe
from eventstore._support.text import counted
from eventstore.contrib.asgi._admission import Admission, all_or_none, logger
from eventstore.contrib.asgi._binding import Mode, envelopes, mode_of
from eventstore.contrib.asgi._callers import Authenticate, Caller, bearer_tokens, identify
from eventstore.contrib.asgi._http import (
    Disconnected,
    Receive,
    Refusal,
    Request,
    Scope,
    Send,
    answer,
    read_body,
)
from eventstore.errors import ConfigurationError, PublishError


class CloudEventsEndpoint:
    """Publishes the CloudEvents that are posted to it, in structured, binary or batch mode.

    `events` are the classes that callers may publish. Callers are known by bearer `tokens`, or by
    `authenticate`. With `trust_identity`, their events may name any user and organization.
    """

    def __init__(
        self,
        *,
        events: Collection[type[CloudEvent[Any]]],
        tokens: Collection[str] | None = None,
        authenticate: Authenticate | None = None,
        trust_identity: bool = False,
        max_bytes: int = 1_000_000,
        max_batch: int = 1_000,
    ) -> None:
        if (tokens is None) == (authenticate is None):
            raise ConfigurationError(
                "The endpoint needs authentication: give one of tokens= and authenticate=."
            )
        if authenticate is not None and not callable(authenticate):
            raise ConfigurationError(f"authenticate must be a function, got {describe(authenticate)}.")
        if type(max_bytes) is not int or not 1 <= max_bytes <= MAX_BYTES:
            raise ConfigurationError(
                f"max_bytes is {max_bytes!r}. Give a whole number from 1 to {MAX_BYTES:,}."
            )
        if type(max_batch) is not int or max_batch < 1:
            raise ConfigurationError(f"max_batch is {max_batch!r}. Give a whole number from 1.")
        self._authenticate = bearer_tokens(tokens or ()) if authenticate is None else authenticate
        self._admission = Admission(events, trust_identity=trust_identity)
        self._max_bytes = max_bytes
        self._max_batch = max_batch

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _live(receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await self._serve(Request(scope), receive, send)

    async def _serve(self, request: Request, receive: Receive, send: Send) -> None:
        try:
            published = await self._accept(request, receive)
        except Disconnected:
            return
        except Refusal as refusal:
            status = refusal.status
            problem = {"title": HTTPStatus(status).phrase, "status": status, "detail": refusal.detail}
            await answer(send, status, problem | {"published": 0} | refusal.members)
        else:
            await answer(send, 202, {"published": published})

    async def _accept(self, request: Request, receive: Receive) -> int:
        if request.scope["method"] != "POST":
            raise Refusal(405, "Send events with POST.")
        caller = await identify(request, self._authenticate)
        mode = mode_of(request)
        body = await read_body(request, receive, self._max_bytes)
        # Validators and subscriptions' conditions are the application's code, and may block.
        plans = await asyncio.to_thread(self._plan, request, caller, mode, body)
        for index, plan in enumerate(plans):
            try:
                # The answer says what is queued, so no transaction of a middleware may take it back.
                await current_app().asend(plan, Destination(outbox=False))
            except PublishError as error:
                logger.error("Answered 503 after %s. %s", counted(index, "event"), error)
                raise _unavailable(index, len(plans), _may_have_gone(error, plan.jobs)) from None
        return len(plans)

    def _plan(self, request: Request, caller: Caller, mode: Mode, body: bytes) -> list[Plan]:
        app, is_batch = current_app(), mode is Mode.BATCH
        texts = envelopes(request, mode, body, self._max_batch)
        events = all_or_none(partial(self._admission.read, caller), texts, is_batch=is_batch)
        return all_or_none(app.plan, events, is_batch=is_batch)


def _may_have_gone(error: PublishError, jobs: Sequence[NewJob]) -> bool:
    """With shards, some subscribers may have an event that others missed."""
    return error.outcome_unknown or any(job.header.worker not in error.missed for job in jobs)


def _unavailable(published: int, total: int, may_have_gone: bool) -> Refusal:
    """Not in the error's own words, which name servers and workers."""
    fate = "may have reached some subscribers" if may_have_gone else "was not queued"
    if total == 1:
        outcome = f"The event {fate}. Send it again."
    else:
        outcome = (
            f"{published:,} of {total:,} events were queued. The one at index {published} {fate}, and no "
            f"later one was tried. Send the batch again from index {published}."
        )
    return Refusal(
        503, f"The queue is unavailable. {outcome}", published=published, outcome_unknown=may_have_gone
    )


async def _live(receive: Receive, send: Send) -> None:
    """Where the endpoint is the whole application, one that is not configured fails at the start."""
    await receive()
    try:
        await asyncio.to_thread(current_app)
    except Exception as error:
        await send({"type": "lifespan.startup.failed", "message": f"{type(error).__name__}: {error}"})
        raise
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await send({"type": "lifespan.shutdown.complete"})
