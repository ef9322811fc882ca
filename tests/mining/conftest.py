import pytest

import spm
from spm.mining import _scheduler


@pytest.fixture
def backend_configurations(monkeypatch):
    """A generator function that selects each instruction set in turn, and yields each n_jobs."""
    # Minimal time slices make threads split their tasks even in very small searches.
    monkeypatch.setattr(_scheduler, "_SLICE_WORK", 1)
    monkeypatch.setattr(_scheduler, "_SHORT_SLICE_WORK", 1)

    def iterate_configurations():
        for name in spm.instruction_sets():
            monkeypatch.setenv("SPM_INSTRUCTION_SET", name)
            yield from (1, 3)

    return iterate_configurations
