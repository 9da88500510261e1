import pytest


@pytest.fixture
def host(lab):
    return lab.start()
