"""Reads the inbox from outside a handler."""

from collections.abc import Sequence

from django.db import Error

from eventstore._sql.backend import DatabaseTrouble, MissingTable
from eventstore.contrib.django import _errors
from eventstore.contrib.django.models import InboxRecord


def keys_in_inbox(alias: str, keys: Sequence[str]) -> set[str]:
    try:
        return set(InboxRecord.objects.using(alias).filter(key__in=keys).values_list("key", flat=True))
    except Error as error:
        if _errors.lacks_table(error):
            raise MissingTable(_errors.how_to_create("eventstore_inbox", alias)) from None
        raise DatabaseTrouble(f'The database "{alias}" failed. {_errors.summary(error)}') from None
