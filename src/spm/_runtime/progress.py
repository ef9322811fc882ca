"""A progress bar for long operations, shown only on a terminal or in a notebook."""

import math
import sys
import time
from typing import Any, Self

from spm._runtime.threads import task_cancelled

_DELAY_SECONDS = 1.0


def _is_interactive() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A tqdm bar that is created after one second.

    tqdm's own `delay` would import it, and build a notebook widget, on every short call.
    """

    def __init__(self, label: str, total: int | None = None, unit: str = "it") -> None:
        self._options: dict[str, Any] = {"desc": label, "total": total, "unit": unit}
        is_inside_task = task_cancelled.get() is not None  # tasks share their caller's bar
        self._display_time = math.inf if is_inside_task else time.monotonic() + _DELAY_SECONDS
        self._bar: Any = None

    def show(self, completed_count: int, note: str = "") -> None:
        """Set the number of completed units, and the text after the bar."""
        if self._bar is None:
            if time.monotonic() < self._display_time or not _is_interactive():
                return
            from tqdm.auto import tqdm

            self._bar = tqdm(**self._options, initial=completed_count, leave=False, miniters=0)
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(completed_count - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
