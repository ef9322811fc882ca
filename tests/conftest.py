import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "spm", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("spm")

# A shell starts background jobs with Ctrl-C ignored, and the tests of interrupts need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_dir():
    """The directory of real cohorts, sequence databases and reference values."""
    if not os.environ.get("SPM_DATA"):
        pytest.skip("set SPM_DATA to a data directory to run the real-data tests")
    return Path(os.environ["SPM_DATA"]).resolve()
