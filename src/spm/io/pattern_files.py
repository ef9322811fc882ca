"""Writes patterns in chunks, so that memory does not grow with their number."""

import csv
import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath, write_atomically
from spm._runtime.progress import Progress
from spm._validation.errors import InputError, InterfaceText, Parameter
from spm._validation.parameters import check_choice
from spm.mining.patterns import PatternSet

_FORMATS = ("tsv", "csv", "spmf", "parquet")
_GZIP_LEVEL = 3

type _Columns = dict[str, NDArray[Any]]


def write_patterns(
    patterns: PatternSet, target: StrPath | TextIO, format: str | None = None
) -> None:
    """Write patterns to a file atomically, or to a text stream.

    Parameters
    ----------
    patterns : PatternSet
        The result of `mine`, or one class of `rank_patterns`.
    target : path or text stream
        A text format is compressed if the path ends in ``.gz``.
    format : {"tsv", "csv", "parquet", "spmf"}, optional
        A table with the columns of `PatternSet.to_frame`, or SPMF's lines, such as
        ``1 2 -1 3 -1 #SUP: 5``. The default is the suffix of `target`, or else "tsv".
    """
    if not isinstance(patterns, PatternSet):
        raise InputError(
            t"{Parameter('patterns')} must be a PatternSet, not {type(patterns).__name__}."
        )
    check_choice("format", format, (*_FORMATS, None))
    if not isinstance(target, str | os.PathLike):
        if format == "parquet":
            raise InputError(t"{Parameter('format', format)} requires a file, not a text stream.")
        _write_text(patterns, target, format or "tsv")
        return
    name = Path(target).name.lower()
    suffix = name.removesuffix(".gz").rpartition(".")[2]
    if suffix == "xlsx":
        remedy = InterfaceText(" For a workbook, use spm.write_table(patterns.to_frame(), path).")
        raise InputError(t"Patterns are written as .tsv, .csv, .parquet or .spmf.{remedy}")
    format = format or (suffix if suffix in _FORMATS else "tsv")
    with write_atomically(target) as temporary_path:
        if format == "parquet":
            _write_parquet(patterns, temporary_path)
            return
        with (
            gzip.open(temporary_path, "wt", _GZIP_LEVEL, encoding="utf-8", newline="")
            if name.endswith(".gz")
            else open(temporary_path, "w", encoding="utf-8", newline="") as file
        ):
            _write_text(patterns, file, format)


def _iterate_chunks(patterns: PatternSet, notation: str) -> Iterator[tuple[list[str], _Columns]]:
    """Yield the texts and numeric columns of each chunk, and report progress."""
    written_count = 0
    with Progress("Writing", len(patterns), " patterns") as progress:
        for chunk, texts in patterns._iterate_texts(notation):
            yield texts, chunk._get_numeric_columns()
            written_count += len(chunk)
            progress.show(written_count)


def _write_text(patterns: PatternSet, file: TextIO, format: str) -> None:
    if format == "spmf":
        for texts, columns in _iterate_chunks(patterns, "spmf"):
            counts = columns["count"].tolist()
            file.write("".join(map("{} #SUP: {}\n".format, texts, counts, strict=True)))
        return
    # A pattern starts with a parenthesis, so it needs no formula escaping.
    writer = csv.writer(file, delimiter="," if format == "csv" else "\t", lineterminator="\n")
    writer.writerow(["pattern", *patterns[:0]._get_numeric_columns()])
    for texts, columns in _iterate_chunks(patterns, "brackets"):
        writer.writerows(zip(texts, *map(_format_numbers, columns.values()), strict=True))


def _write_parquet(patterns: PatternSet, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    schema = pa.table(
        {"pattern": pa.array([], pa.string()), **patterns[:0]._get_numeric_columns()}
    ).schema
    with parquet.ParquetWriter(path, schema) as writer:
        for texts, columns in _iterate_chunks(patterns, "brackets"):
            writer.write_table(pa.table({"pattern": texts, **columns}, schema))


def _format_numbers(column: NDArray[Any]) -> list[str]:
    """Format each distinct value once: values repeat often, and formatting a float is slow."""
    distinct_values, indices = np.unique(column, return_inverse=True)
    return np.array([str(value) for value in distinct_values.tolist()], object)[indices].tolist()
