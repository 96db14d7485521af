from tests.publishing.conftest import configure  # noqa: F401
