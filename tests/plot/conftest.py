import pytest

from spm.plot._canvas import detached_figures


@pytest.fixture(autouse=True)
def avoid_pyplot():
    with detached_figures():
        yield
