"""Describes what a file contains."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import Matrix, to_dense
from spm._validation.messages import format_count, format_values
from spm._validation.parameters import check_choice
from spm.filters.scale import expression_scale
from spm.io import _headers as headers
from spm.io._formats import geo, read_matrix
from spm.io._layout import locate_table
from spm.io._matrix import ParseOptions
from spm.io._numbers import are_measurements, is_missing_number, is_number_like
from spm.io._source import Source, open_source
from spm.io.events import read_event_source
from spm.io.expression import orient_matrix, resolve_genes
from spm.io.gmt import read_gmt
from spm.io.probes import read_annotation_source
from spm.io.samples import convert_fields, read_text_fields
from spm.io.spmf import read_spmf
from spm.mining._events.roles import has_event_headers

_KINDS = ("matrix", "samples", "annotation", "events", "sequences", "gene-sets")
_KIND_OF_FORMAT = {"SPMF": "sequences", "SOFT": "annotation", "CLS": "samples", "Parquet": "events"}
_ID_TYPES = {
    "Affymetrix probe sets": r"\S+_[as]t",
    "Illumina probes": r"ILMN_\d+",
    "Agilent probes": r"A_\d+_P\d+",
    "Ensembl genes": r"ENS[A-Z]*G\d+(\.\d+)?",
    "Ensembl transcripts": r"ENS[A-Z]*T\d+(\.\d+)?",
    "RefSeq accessions": r"[NX][MR]_\d+(\.\d+)?",
    "numbers, such as Entrez or probe ids": r"\d+",
    "names, such as gene symbols": r"[A-Za-z][A-Za-z0-9.-]*",
}
_MAX_LISTED_CLASSES = 12
_MAX_FIELDS = 200


def file_kind(path: StrPath, sheet: str | None = None) -> str:
    """Infer what a file contains, from its format or else from its columns.

    Parameters
    ----------
    path : path
        Any file that spm reads, except a model.
    sheet : str, optional
        The sheet of a workbook.

    Returns
    -------
    str
        One of "matrix", "samples", "annotation", "events", "sequences" and "gene-sets".
    """
    return _infer_kind(open_source(path, sheet))


def inspect_file(
    path: StrPath,
    kind: str | None = None,
    *,
    genes_in: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    day_first: bool | None = None,
    n_jobs: int | None = None,
) -> dict[str, Any]:
    """Describe a file: its size, scale, missing values, id type, and fields with their counts.

    Parameters
    ----------
    path : path
        Any file that spm reads, except a model.
    kind : str, optional
        What to read the file as. By default the result of `file_kind`.
    genes_in, decimal, sheet, layer, day_first, n_jobs
        As for `read_expression` and `read_events`.

    Returns
    -------
    dict
        A line of text for each heading. Under "Fields" is a dict with a line for each field.
    """
    if check_choice("kind", kind, (None, *_KINDS)) == "sequences":
        db = read_spmf(path)
        size = f"{format_count(len(db), 'sequence')} of {len(db.items):,} distinct items"
        return {"Format": "SPMF", "Holds": size}
    if kind == "gene-sets":
        gene_sets = read_gmt(path)
        genes = list(dict.fromkeys(gene for members in gene_sets.values() for gene in members))
        size = format_count(len(gene_sets), "gene set")
        return {"Format": "GMT", "Holds": size, "Genes": _describe_ids(genes)}
    source = open_source(path, sheet)
    match kind or _infer_kind(source):
        case "matrix":
            matrix = read_matrix(source, ParseOptions(genes_in, decimal, layer, n_jobs))
            matrix = orient_matrix(matrix, genes_in, path)
            summary = _describe_matrix(resolve_genes(matrix, path))
            summary |= _describe_fields(convert_fields(matrix.rows, path))
        case "samples":
            fields = convert_fields(read_text_fields(source), path)
            has_ids = fields.index.name is not None
            summary = {
                "Holds": _describe_shape(fields.shape, "field"),
                "Samples": format_values(fields.index, 3) if has_ids else "no ids; in matrix order",
            } | _describe_fields(fields)
        case "annotation":
            summary = _describe_annotation(read_annotation_source(source))
        case "events":
            events = read_event_source(source, day_first=day_first)
            sample_count = format_count(events["sample"].nunique(), "sample")
            summary = {
                "Holds": f"{format_count(len(events), 'event')} of {sample_count}",
                "Times": f"from {events['time'].min()} to {events['time'].max()}",
                "Items": _describe_field(events["item"].astype(object)),
            }
        case inferred if os.path.isfile(path):
            return inspect_file(path, inferred)
        case inferred:
            raise InputError(
                t"{path} is a pipe, which is read once. Set {Parameter('kind', inferred)}."
            )
    return {"Format": source.format, **summary}


def _infer_kind(source: Source) -> str:
    if str(source.path).lower().removesuffix(".gz").endswith((".gmt", ".gmx")):
        return "gene-sets"
    if source.format == "series matrix" and not len(geo.locate_series_table(source.lines)):
        return "samples"
    if source.format != "table":
        return _KIND_OF_FORMAT.get(source.format, "matrix")
    table = locate_table(source, report=False)
    if len(names := table.header) > _MAX_FIELDS:
        return "matrix"
    frame = table.slice_rows(0, 100).read_text_frame()
    columns = [[c for c in cells if not is_missing_number(c)] for _, cells in frame.items()]
    measurement_count = sum(map(are_measurements, columns))
    text_count = sum(not all(map(is_number_like, cells)) for cells in columns[1:])
    sample = headers.find_column(frame.columns, [headers.SAMPLE_HEADER, headers.PATIENT_HEADER])
    # A survival table has `time` and `event` columns too, but one row for each sample.
    event = headers.find_column(frame.columns, ["event"])
    has_unique_ids = frame[sample or frame.columns[0]].is_unique
    is_survival = event and frame[event].nunique() <= 3 and has_unique_ids
    is_survival = is_survival and not has_event_headers(frame.columns.drop([event]), has_unique_ids)
    if has_event_headers(names, has_unique_ids) and not is_survival:
        return "events"
    is_mostly_text = 2 * text_count >= len(columns) - 1
    has_symbols = headers.find_column(names, headers.SYMBOL_HEADERS[:2])
    if has_symbols and is_mostly_text and not measurement_count:
        return "annotation"
    has_fields = text_count or is_survival or headers.find_column(names, headers.LABEL_HEADERS)
    if text_count == len(columns) - 1 or (sample and has_fields):
        return "samples" if 2 * measurement_count < len(columns) else "matrix"
    return "matrix"


def _describe_shape(shape: tuple[int, ...], noun: str) -> str:
    return f"{format_count(shape[0], 'sample')} x {format_count(shape[1], noun)}"


def _describe_matrix(matrix: Matrix) -> dict[str, Any]:
    n_samples, n_genes = matrix.shape
    missing_counts = (matrix.values != matrix.values).sum(axis=0)
    missing = "none"
    if missing_count := int(missing_counts.sum()):
        missing = (
            f"{format_count(missing_count, 'value')} ({missing_count / n_samples / n_genes:.2%})"
        )
        missing += f", in {format_count(int((missing_counts > 0).sum()), 'gene')}"
    return {
        "Holds": _describe_shape(matrix.shape, "gene"),
        "Samples": format_values(matrix.samples or (), 3),
        "Genes": _describe_ids(matrix.items),
        "Scale": _describe_scale(matrix) if missing_count < n_samples * n_genes else "no values",
        "Missing": missing,
    }


def _describe_scale(matrix: Matrix) -> str:
    stored = np.pad(matrix.values.data, (0, 1)) if matrix.is_sparse else matrix.values
    low, high = np.nanmin(stored), np.nanmax(stored)
    subset = to_dense(matrix.values[:, :: max(1, int(np.prod(matrix.shape)) // 10**6)])
    subset = subset[:, ~np.isnan(subset).all(axis=0)]
    if low >= 0 and subset.size and not np.nansum(subset % 1):
        return f"whole numbers, such as counts, from {low:.0f} to {high:.0f}"
    try:
        scale = expression_scale(Matrix(subset, None, None, matrix.scale))
    except ValueError:
        scale = "unknown"
    text = f"{scale}, from {low:.6g} to {high:.6g}"
    is_large = len(subset) >= 10 and subset.shape[1] >= 5 and not matrix.is_sparse
    if is_large and np.nanvar(np.nanmean(subset, axis=0)) < 0.01 * np.nanvar(subset):
        text += "; all genes have much the same mean, as after centring or z-scores"
    return text


def _describe_ids(ids: Sequence[Any]) -> str:
    subset = ids[:: max(1, len(ids) // 500)]
    for name, pattern in _ID_TYPES.items():
        if 2 * sum(bool(re.fullmatch(pattern, id_)) for id_ in subset) > len(subset):
            return f"{name}: {format_values(ids, 3)}"
    return format_values(ids, 3)


def _describe_fields(fields: pd.DataFrame) -> dict[str, Any]:
    """GEO repeats its protocols and addresses for every sample, so constant fields share a line."""
    is_constant = (fields.nunique(dropna=False) == 1) & (len(fields) > 1)
    summary = {
        "Fields": {name: _describe_field(fields[name]) for name in fields.columns[~is_constant]},
        "Same for all": format_values(fields.columns[is_constant], 8),
    }
    return {heading: text for heading, text in summary.items() if text}


def _describe_field(cells: pd.Series) -> str:
    def format_value(value: Any) -> str:
        if isinstance(value, str):
            return repr(value if len(value) <= 40 else f"{value[:20]}...{value[-17:]}")
        return f"{value:g}" if isinstance(value, float) else str(value)

    counts, parts = cells.value_counts().sort_index(), []
    if 0 < len(counts) <= _MAX_LISTED_CLASSES and (counts.max() > 1 or len(counts) < 4):
        parts = [f"{format_value(value)} ({count:,})" for value, count in counts.items()]
    elif cells.dtype.kind in "if":
        parts = [f"numbers from {cells.min():g} to {cells.max():g}"]
    elif len(counts):
        parts = [
            f"{len(counts):,} values, such as {', '.join(map(format_value, counts.index[:2]))}"
        ]
    missing_count = int(cells.isna().sum())
    return ", ".join([*parts, f"missing ({missing_count:,})"] if missing_count else parts)


def _describe_annotation(genes: pd.Series) -> dict[str, Any]:
    annotated = genes.dropna().tolist()
    single = [gene for gene in annotated if "///" not in gene]
    distinct = list(dict.fromkeys(single))
    return {
        "Holds": f"{format_count(len(genes), 'probe')}, of {format_count(len(distinct), 'gene')}",
        "Probes": _describe_ids(genes.index.tolist()),
        "Genes": _describe_ids(distinct) or "none",
        "Not usable": f"{format_count(len(genes) - len(annotated), 'probe')} of no gene, "
        f"{len(annotated) - len(single):,} of several",
    }
