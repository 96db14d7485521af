import pytest

from tests.support.kit import in_memory_connection
from tests.support.storage import link_to


@pytest.fixture(params=["redis", "fakeredis"])
def link(request):
    link = (
        link_to(request.getfixturevalue("redis_server"))
        if request.param == "redis"
        else in_memory_connection()
    )
    yield link
    link.close()
