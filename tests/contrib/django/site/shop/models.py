from django.db import models


class Entry(models.Model):
    name = models.TextField()


def names():
    return sorted(Entry.objects.values_list("name", flat=True))
