"""Selects the build of the vectorized native modules for this CPU."""

import importlib
import importlib.util
import os
from functools import cache
from typing import Any

from spm._native.common import cpu_features
from spm._validation.messages import format_values

_ENVIRONMENT_VARIABLE = "SPM_INSTRUCTION_SET"


def _get_module_name(module: str, name: str) -> str:
    return f"spm._native.{module}" + ("" if name == "baseline" else f"_{name}")


@cache
def instruction_sets() -> tuple[str, ...]:
    """The instruction sets that both this build and this CPU support, slowest first."""
    return tuple(
        name
        for name in cpu_features.list_supported_instruction_sets()
        if importlib.util.find_spec(_get_module_name("sequences.projection", name))
    )


def instruction_set() -> str:
    """The instruction set in use: the fastest, or the one that SPM_INSTRUCTION_SET names."""
    name = os.environ.get(_ENVIRONMENT_VARIABLE, "").lower() or instruction_sets()[-1]
    if name not in instruction_sets():
        raise ValueError(
            f"{_ENVIRONMENT_VARIABLE} is {name!r}; this machine has "
            f"{format_values(instruction_sets())}."
        )
    return name


def load_vectorized(module: str) -> Any:
    """Import the build of a native module for the instruction set in use."""
    try:
        return importlib.import_module(_get_module_name(module, instruction_set()))
    except ImportError as error:
        if "failed to map" in str(error):  # how glibc's loader reports a full address space
            raise MemoryError(f"Not enough memory to load native code: {error}") from None
        raise
