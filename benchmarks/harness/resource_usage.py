"""Time and peak memory of one call. It imports nothing heavy, so that any process can use it."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def get_resident_bytes(field: str = "VmRSS") -> int:
    """This process's resident memory now, or with `VmHWM` at its peak. Linux only."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure_call(call: Callable[[], Any]) -> tuple[float, int, Any]:
    """The seconds that `call` takes, the most bytes that it adds to the process, and its result."""
    gc.collect(1)
    ctypes.CDLL(None).malloc_trim(0)  # else the call could reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = get_resident_bytes()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return seconds, max(0, get_resident_bytes("VmHWM") - before), result
