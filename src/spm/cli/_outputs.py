"""A command's output files: written together, and never over a file that the user changed."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import click

import spm
from spm._runtime.atomic_write import check_writable, remove_on_exit
from spm.cli._options import Options
from spm.cli._reporting import get_notes, get_stdout, print_stderr
from spm.cli._run_record import (
    RECORD_NAME,
    compute_digest,
    get_input_paths,
    get_parameters,
    read_record,
    write_record,
)

REPORT_NAME = "report.html"
_MAX_STEM_LENGTH = 60
_DIGEST_ATTRIBUTE = "user.spm.sha256"
_OVERWRITE_ADVICE = "Choose another --output, or pass --overwrite to replace it."


class OutputFiles:
    """The files of one run, in a temporary directory until all of them are written."""

    def __init__(self, temporary_directory: Path, figure_format: str) -> None:
        self._directory = temporary_directory
        self._figure_format = figure_format
        self._report_figures: dict[str, Any] = {}

    def get_path(self, name: str) -> Path:
        """Return the temporary path of the output file `name`."""
        return self._directory / name

    def write_tables(self, tables: Mapping[str, Any], index: bool = True) -> None:
        for name, table in tables.items():
            spm.write_table(table, self.get_path(f"{name}.tsv"), index=index)

    def write_figures(self, figures: Mapping[str, Callable[[], Any]]) -> None:
        """Draw and save each figure. A name may contain the user's class names."""
        if self._figure_format == "none":
            return
        from spm.plot._canvas import detached_figures

        for name, draw in figures.items():
            stem = re.sub(r"[^\w+-]+", "_", name)[:_MAX_STEM_LENGTH]
            used_stems = {
                p.stem.casefold() for p in self._directory.glob(f"*.{self._figure_format}")
            }
            if stem.casefold() in used_stems:
                stem += f"_{len(used_stems)}"
            path = self.get_path(f"{stem}.{self._figure_format}")
            with detached_figures():
                figure = draw()
            spm.plot.save_figure(figure, path)
            self._report_figures[name] = figure if self._figure_format == "pdf" else path

    def write_report(self, result: Any, **data: Any) -> None:
        """Write the figures of `result`, and the HTML report that embeds them."""
        from spm.report import list_figures

        self.write_figures(list_figures(result, **data))
        spm.write_report(
            result,
            self.get_path(REPORT_NAME),
            notes=get_notes(),
            parameters=get_parameters(explicit_only=True),
            figures=self._report_figures,
            **data,
        )


@contextmanager
def open_output_directory(options: Options) -> Iterator[OutputFiles | None]:
    """Yield the run's `OutputFiles`, or None without --output. Enter it before the long work."""
    directory, overwrite = options["output"], options["overwrite"]
    if directory is None:
        yield None
        return
    _find_replaceable_outputs(directory, overwrite)
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        temporary_directory = Path(tempfile.mkdtemp(prefix=".spm-", dir=directory))
        with remove_on_exit(temporary_directory):
            yield OutputFiles(temporary_directory, options["figures"])
            names = write_record(temporary_directory)
            _commit_outputs(temporary_directory, directory, names, overwrite)
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()
    print_stderr(f"Wrote {', '.join(names)} to {directory}")


@contextmanager
def open_output_file(options: Options) -> Iterator[Path | TextIO]:
    """Yield --output, or else standard output. A file is replaced only if it is as spm wrote it.

    A single file has no run record, so its digest is kept in an extended attribute.
    """
    path, overwrite = options["output"], options["overwrite"]
    if path is None:
        yield get_stdout()
        return
    if not path.parent.is_dir():
        raise click.ClickException(f"Cannot write {path}: its directory does not exist.")
    _check_not_protected(path)
    if path.is_file() and path.stat().st_size and not overwrite and not _has_own_digest(path):
        raise click.ClickException(
            f"{path} exists, and may contain changes of yours. {_OVERWRITE_ADVICE}"
        )
    yield path
    if digest := compute_digest(path):
        with suppress(AttributeError, OSError):  # extended attributes are not available
            os.setxattr(path, _DIGEST_ATTRIBUTE, digest.encode())


def _has_own_digest(path: Path) -> bool:
    try:
        return os.getxattr(path, _DIGEST_ATTRIBUTE).decode() == compute_digest(path)
    except AttributeError, OSError:
        return False


def _check_not_protected(path: Path) -> None:
    """Reject an input file or a read-only file as an output, even with --overwrite."""
    if path.is_file() and any(path.samefile(input_path) for input_path in get_input_paths()):
        raise click.ClickException(f"{path} is an input. Choose another --output.")
    check_writable(path)


def _find_replaceable_outputs(directory: Path, overwrite: bool) -> set[str]:
    """Return the files of the previous run that are unchanged. Raise if another one was changed."""
    record = read_record(directory)
    if record is None:
        return set()
    if record.command != click.get_current_context().command.name:
        raise click.ClickException(
            f"{directory} contains the results of spm {record.command}. Choose another --output."
        )
    unchanged_names = set()
    for path in sorted(directory.iterdir()):
        if path.name not in record.is_unchanged:
            continue
        _check_not_protected(path)
        if record.is_unchanged[path.name]:
            unchanged_names.add(path.name)
        elif not overwrite:
            problem = f"does not match the digest in {RECORD_NAME}, so it"
            if path.name == RECORD_NAME:
                problem = "was edited or is from an earlier version of spm, so the directory"
            raise click.ClickException(
                f"{path} {problem} may contain changes of yours. {_OVERWRITE_ADVICE}"
            )
    return unchanged_names


def _commit_outputs(source: Path, directory: Path, names: list[str], overwrite: bool) -> None:
    replaceable_names = _find_replaceable_outputs(directory, overwrite)
    for name in names:
        path = directory / name
        _check_not_protected(path)
        if path.is_dir() and not path.is_symlink():
            raise click.ClickException(f"{path} is a directory. Choose another --output.")
        if name not in replaceable_names and os.path.lexists(path) and not overwrite:
            raise click.ClickException(
                f"{path} exists, and spm did not write it. {_OVERWRITE_ADVICE}"
            )
    for name in replaceable_names.difference(names):
        (directory / name).unlink()
    for name in names:
        (source / name).replace(directory / name)
