"""The latest events, and one event's explanation as a timeline."""

from datetime import datetime
from itertools import islice

from starlette.responses import Response

from eventstore._admin.explain import NotInLog, explain
from eventstore._admin.log import EventLog, Filter
from eventstore._admin.log.event_types import UnknownType, types_named
from eventstore.dashboard._visit import Problem, Visit

_LATEST = 50
_MOST_SEARCHED = 5_000


def page(visit: Visit) -> Response:
    type_, subject = visit.get("type").strip(), visit.get("subject").strip()
    log = EventLog()
    try:
        types, refusal = types_named([type_] if type_ else []), ""
    except UnknownType as error:
        types, refusal = set(), str(error)
    # The log's own filter would read to the end for a rare type.
    searched = islice(log.records(newest_first=True), _MOST_SEARCHED)
    matching = (record.shown() for record in filter(Filter(types, subject or None).takes, searched))
    return visit.page(
        "events.html",
        events=[] if refusal else list(islice(matching, _LATEST)),
        refusal=refusal,
        type=type_,
        subject=subject,
        most_searched=_MOST_SEARCHED,
        shortfall=log.shortfall(),
    )


def explanation_page(visit: Visit) -> Response:
    if not (event_id := visit.get("id")).strip():
        return visit.redirect("/events")
    try:
        story = explain(event_id)
    except NotInLog as error:
        if event_id != event_id.strip():  # As it may be when pasted.
            return visit.redirect("/event", id=event_id.strip())
        raise Problem(404, "That event is not in the log", str(error)) from None

    def offset(at: datetime) -> float:
        return max((at - story.published_at).total_seconds(), 0)

    span = max([0.001, *(offset(step.at) for delivery in story.deliveries for step in delivery.steps)])
    return visit.page("event.html", story=story, offset=offset, span=span)
