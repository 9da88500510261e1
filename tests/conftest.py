import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.lab")

from tests.lab import images  # noqa: E402
from tests.lab.cli import Gpurig  # noqa: E402
from tests.lab.hosts import Lab  # noqa: E402
from tests.lab.mirror import Mirror  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def open_lab():
    if reason := images.why_not():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    lab = Lab()
    yield lab
    lab.close()


lab = pytest.fixture(open_lab, name="lab")
module_lab = pytest.fixture(open_lab, name="module_lab", scope="module")


@pytest.fixture
def gpurig(lab, tmp_path):
    return Gpurig(lab, tmp_path)


@pytest.fixture
def mirror(tmp_path):
    served = Mirror(tmp_path / "mirror")
    yield served
    served.close()


def pytest_collection_modifyitems(items):
    """The longest modules start first, or they would end up running alone."""
    longest = [
        "test_whole_stack",
        "test_envs",
        "test_driver_apt",
        "test_builds",
        "test_verify",
        "test_offline",
    ]
    items.sort(key=lambda item: longest.index(item.path.stem) if item.path.stem in longest else len(longest))
