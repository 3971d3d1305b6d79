import pytest

from support.iron import iron_session, served


@pytest.fixture
def session():
    with iron_session() as opened:
        yield opened


@pytest.fixture
def iron(session):
    return served("iron")
