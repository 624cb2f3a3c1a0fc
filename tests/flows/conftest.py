"""What the tests that go through whole flows share."""

import pytest

from radiofix.settings import Settings


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for all of a file's tests, and the one that flows find in the environment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADIOFIX_HOME", str(tmp_path_factory.mktemp("flows")))
        yield Settings.load()


@pytest.fixture(scope="module")
def walks(office_files):
    return sorted(office_files.iterdir())
