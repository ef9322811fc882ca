"""Reads and writes run.json: the parameters, inputs, outputs and notes of one run."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

import spm
from spm.cli._options import PER_MATRIX_OPTIONS, get_explicit_options
from spm.cli._reporting import get_notes

RECORD_NAME = "run.json"
_RECORDED_LIBRARIES = ("numpy", "pandas", "scipy", "sklearn", "statsmodels")
_REPEATABLE_PARAMETERS = ("expression", *PER_MATRIX_OPTIONS)
_REQUIRED_FIELDS = {"spm": str, "command": str, "parameters": dict, "inputs": dict, "outputs": list}


class PreviousRun(NamedTuple):
    command: str
    is_unchanged: dict[str, bool]  # for each file that the run wrote, the record included


def compute_digest(path: Path) -> str | None:
    """Return the SHA-256 of a regular file. A pipe cannot be read twice, and has none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_input_paths() -> list[Path]:
    """Return every file that the running command reads."""
    paths: list[object] = []
    for name, value in click.get_current_context().params.items():
        if name != "output":
            paths += value if isinstance(value, tuple) else [value]
    return [path for path in paths if isinstance(path, Path)]


def get_parameters(explicit_only: bool = False) -> dict[str, Any]:
    """Return the running command's parameters, with an option that was passed once as a scalar."""
    parameters = {}
    for name, value in sorted(click.get_current_context().params.items()):
        # A scheduler's address may contain credentials, and does not affect the results.
        if name != "scheduler" and (not explicit_only or get_explicit_options(name)):
            is_scalar = name in _REPEATABLE_PARAMETERS and (
                isinstance(value, tuple) and len(value) < 2
            )
            parameters[name] = next(iter(value), None) if is_scalar else value
    return parameters


def write_record(directory: Path) -> list[str]:
    """Record the run whose files are in `directory`. Return their names, and then the record's."""
    names = sorted(path.name for path in directory.iterdir())
    parameters = get_parameters()
    record = {
        "spm": spm.__version__,
        "command": click.get_current_context().command.name,
        "seed": parameters.pop("seed", None),
        "parameters": parameters,
        "inputs": {str(path): compute_digest(path) for path in get_input_paths()},
        "outputs": names,
        "output_digests": {name: compute_digest(directory / name) for name in names},
        "notes": get_notes(),
        "libraries": {
            name: sys.modules[name].__version__
            for name in _RECORDED_LIBRARIES
            if name in sys.modules
        },
    }
    record["record_digest"] = _compute_record_digest(record)
    text = json.dumps(record, indent=2, default=str)
    (directory / RECORD_NAME).write_text(text + "\n", encoding="utf-8")
    return [*names, RECORD_NAME]


def read_record(directory: Path) -> PreviousRun | None:
    """Compare the files in `directory` with its record. Return None if it has none."""
    try:
        record = json.loads((directory / RECORD_NAME).read_bytes())
    except OSError, ValueError, RecursionError:
        return None
    if not isinstance(record, dict) or not all(
        isinstance(record.get(field), field_type) for field, field_type in _REQUIRED_FIELDS.items()
    ):
        return None
    if record.pop("record_digest", None) != _compute_record_digest(record):
        return PreviousRun(record["command"], {RECORD_NAME: False})
    is_unchanged = {
        name: compute_digest(directory / name) == digest
        for name, digest in record["output_digests"].items()
    }
    return PreviousRun(record["command"], is_unchanged | {RECORD_NAME: True})


def _compute_record_digest(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, default=str).encode()).hexdigest()
