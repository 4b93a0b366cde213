"""Each test runs once for each release of releases.toml."""

import pytest
from release import RELEASES, Release


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    return Release(request.param)
