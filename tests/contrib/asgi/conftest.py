import pytest

from tests.contrib.asgi.kit import App


@pytest.fixture
def app(unconfigured, redis_server):
    return App(redis_server.url)
