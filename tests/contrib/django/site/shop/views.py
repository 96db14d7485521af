from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from eventstore import EventStore
from shop.events import Noted


def plain(request, name):
    EventStore.publish(Noted.of(name))
    if name == "fails":
        raise ValueError("after publishing")
    return HttpResponse()


@transaction.non_atomic_requests
async def awaiting(request, name):
    await EventStore.apublish(Noted.of(name))
    return HttpResponse()


urlpatterns = [path("plain/<name>", plain), path("awaiting/<name>", awaiting)]
