import pytest

from tests.sql.rig import Rig


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/app.db"
    return request.getfixturevalue("postgres").url


@pytest.fixture
def rig(database_url, redis_server, unconfigured):
    """Not yet configured. Parametrize `database_url` indirectly to have only one database."""
    unconfigured.keep()
    rig = Rig(database_url, redis_server)
    yield rig
    rig.close()
