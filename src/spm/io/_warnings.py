"""Reports what a reader dropped, merged or inferred."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path
from string.templatelib import Template

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputWarning
from spm._validation.messages import format_count, format_values

_PACKAGE_DIRECTORY = f"{Path(__file__).parents[1]}{os.sep}"


class ReadWarning(InputWarning):
    """A reader dropped or merged part of a file. The message says what and why."""


def emit_read_warning(source: StrPath, message: str | Template) -> None:
    """Warn at the line that called the reader."""
    warning = ReadWarning(t"{source}: {message}")
    warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def report_dropped(source: StrPath, names: Collection[object], noun: str, reason: str) -> None:
    if len(names):
        count = format_count(len(names), noun)
        emit_read_warning(source, f"dropped {count} {reason}: {format_values(names)}.")
