"""An expression matrix joined to the classes and other fields of its samples."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.identifiers import resolve_identifiers
from spm._validation.matrix import to_dense
from spm._validation.messages import format_count, format_values
from spm.io._formats import read_matrix
from spm.io._headers import (
    LABEL_HEADERS,
    find_column,
    find_duplicates,
    match_column,
    require_column,
)
from spm.io._matrix import AnnotatedMatrix, ParseOptions
from spm.io._source import open_source
from spm.io._warnings import emit_read_warning, report_dropped
from spm.io.expression import orient_matrix, resolve_genes
from spm.io.probes import Annotation, convert_to_frame
from spm.io.samples import convert_fields, read_text_fields

# featureCounts and Affymetrix's tools name each sample after its file.
_SAMPLE_FILE = re.compile(
    r"(?:.*/)?(.+?)(?:[._]?Aligned\.\w+\.out|[._]sorted)?\.(?:bam|sam|cel|cel\.gz)", re.IGNORECASE
)

# For each value of `genes_in`, the row of the samples table that matches each sample.
type Matches = dict[str, dict[str, int]]


def read_cohort(
    expression_path: StrPath,
    samples_path: StrPath | None = None,
    label: str | bool | None = None,
    *,
    fields: Sequence[str] | bool | None = None,
    id_column: str | None = None,
    samples_sheet: str | None = None,
    keep_unlabelled: bool = False,
    genes_in: str | None = None,
    annotation: Annotation | None = None,
    gene_column: str | None = None,
    collapse: str = "max",
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    n_jobs: int | None = None,
) -> tuple[pd.DataFrame, Any]:
    """Read an expression matrix and its classes, joined by sample id.

    Samples that lack values or a label are dropped, and listed in a `ReadWarning`.

    Parameters
    ----------
    expression_path : path
        A file for `read_expression`.
    samples_path : path, optional
        A file for `read_samples`. Its ids decide whether a plain table has its samples in rows or
        in columns. Without it, the labels come from the expression file, such as from ``obs``.
    label : str or True, optional
        The field that contains the classes. True selects the only field, or else the one named
        "label", "class" or "grade". That is the default unless `fields` is given.
    fields : list of str or True, optional
        Further fields to return, such as a survival time and event. True selects all.
    id_column, samples_sheet : str, optional
        The `id_column` and `sheet` of `read_samples`.
    keep_unlabelled : bool
        Keep the samples that have no label; y is missing for them.
    genes_in, annotation, gene_column, collapse, decimal, sheet, layer, n_jobs
        As for `read_expression`.

    Returns
    -------
    X : DataFrame
        Samples x genes, in the order of the expression file.
    y : Series or DataFrame
        The classes, with the index of X and the name of the field. With `fields`, a DataFrame of
        the label, if one is requested, followed by the fields under their requested names.
    """
    path = expression_path
    requested = [fields] if isinstance(fields, str) else [] if fields is True else [*(fields or ())]
    label = True if label is None and fields is None else label
    field_names = [label, *requested] if isinstance(label, str) else requested
    options = ParseOptions(genes_in, decimal, layer, n_jobs)
    if samples_path is None:
        matrix = read_matrix(open_source(path, sheet), replace(options, field_names=field_names))
        matrix, table = _split_own_fields(matrix, field_names, genes_in, path)
    else:
        source = open_source(samples_path, samples_sheet)
        matrix = read_matrix(
            open_source(path, sheet), replace(options, samples_text=source.content)
        )
        table = read_text_fields(
            source, id_column, {*matrix.rows.index, *matrix.columns.index} - {""}
        )
        join_fields = _join_by_position if source.format == "CLS" else _join_by_id
        matrix, table = join_fields(matrix, table, genes_in, path, samples_path)

    table_path = samples_path or path
    # Maps the name of each returned column to the name of its field.
    columns = {name: _find_field(table.columns, name, table_path) for name in requested}
    if label:
        candidates = table.columns.drop([*columns.values()] if label is True else [])
        label = _find_field(candidates, label, table_path)
        columns = {label: label} | columns
    if fields is True:
        columns |= {name: name for name in table.columns}
    if samples_path is not None:
        matrix = _drop_copied_fields(matrix, table, list(columns.values()), path)
    table = table[list(columns.values())].set_axis(list(columns), axis=1)
    table = convert_fields(table, table_path)

    genes = resolve_genes(matrix, path, annotation, gene_column, collapse)
    if label:
        y = table[label] = _convert_labels(table[label], table_path)
        if not keep_unlabelled and (is_unlabelled := y.isna().to_numpy()).any():
            report_dropped(path, y.index[is_unlabelled], "sample", f"with no {label!r}")
            genes, table = genes.take_rows(~is_unlabelled), table[~is_unlabelled].infer_objects()
    X = convert_to_frame(genes)
    table = table.set_axis(X.index)
    return X, table[label] if fields is None else table


def _find_field(names: Any, requested: str | bool, path: StrPath) -> str:
    if not len(names):
        expected = "labels" if requested is True else f"field {requested!r}"
        raise ValueError(
            f"{path} contains no {expected}. Pass a samples file that has the classes."
        )
    if isinstance(requested, str):
        return require_column(names, requested, path)
    if (name := names[0] if len(names) == 1 else find_column(names, LABEL_HEADERS)) is None:
        raise InputError(
            t"{path} has several fields. Set {Parameter('label')} to one of "
            t"{format_values(names, 30)}."
        )
    return str(name)


def _convert_labels(labels: pd.Series, path: StrPath) -> pd.Series:
    """Keep integer classes as integers beside missing labels."""
    if labels.isna().all():
        raise InputError(
            t"{path}: no sample with values has a {labels.name!r}. Change {Parameter('label')}."
        )
    if labels.dtype.kind == "f" and (labels.dropna() % 1 == 0).all():
        return pd.Series([x if np.isnan(x) else int(x) for x in labels], labels.index, dtype=object)
    return labels


def _split_own_fields(
    matrix: AnnotatedMatrix, requested: list[str], genes_in: str | None, path: StrPath
) -> tuple[AnnotatedMatrix, pd.DataFrame]:
    """Fields describe samples, so the axis that has the requested fields is the sample axis."""
    axes = {"columns": matrix.rows, "rows": matrix.columns}
    if orientation := matrix.genes_in or genes_in:
        axes = {orientation: axes[orientation]}

    def find_fields(side: str) -> list[str]:
        names = axes[side].columns
        matches = [find_column(names, LABEL_HEADERS), *(match_column(names, r) for r in requested)]
        return list(dict.fromkeys(filter(None, matches)))

    side = max(axes, key=lambda side: (len(find_fields(side)), axes[side].shape[1]))
    table = axes[side].copy()
    if matrix.genes_in is None:
        for name in find_fields(side):
            del axes[side][name]  # so that it is not reported as dropped
        if len(axes[side].columns) == len(table.columns):
            # No field is known, and a text column is as likely to be gene symbols as classes.
            table = table if requested or genes_in else table.iloc[:, :0]
    matrix = orient_matrix(matrix, side if len(table.columns) else genes_in, path)
    is_kept = table.index.isin(matrix.rows.index)
    return matrix, table[is_kept] if len(table.columns) else matrix.rows.iloc[:, :0]


def _join_by_position(
    matrix: AnnotatedMatrix, table: pd.DataFrame, genes_in: Any, path: StrPath, table_path: StrPath
) -> tuple[AnnotatedMatrix, pd.DataFrame]:
    matrix = orient_matrix(matrix, genes_in, path)
    if len(table) != len(matrix.rows):
        raise ValueError(
            f"{table_path} has {format_count(len(table), 'label')}, but {path} has "
            f"{format_count(len(matrix.rows), 'sample')}. A CLS file labels every sample, in order."
        )
    return matrix, table.set_axis(matrix.rows.index)


def _join_by_id(
    matrix: AnnotatedMatrix, table: pd.DataFrame, genes_in: Any, path: StrPath, table_path: StrPath
) -> tuple[AnnotatedMatrix, pd.DataFrame]:
    """Return the oriented matrix and its samples' fields, which are empty if `table` lacks them."""
    axes = {"rows": matrix.columns.index.tolist(), "columns": matrix.rows.index.tolist()}
    if orientation := matrix.genes_in or genes_in:
        axes = {orientation: axes[orientation]}
    ids = table.index.tolist()
    if not (matches := _match_axes(axes, ids)):
        # A supplementary table of GEO names its samples by another field, such as the title.
        max_count = 0
        for name, cells in table.items():
            is_candidate = cells.is_unique and not all(cell.isdigit() for cell in cells)
            for side, rows in (_match_axes(axes, cells.tolist()) if is_candidate else {}).items():
                if len(rows) > max(max_count, len(axes[side]) // 2):
                    max_count, id_name, ids, matches = len(rows), name, cells.tolist(), {side: rows}
        if not matches:
            raise InputError(
                t"No sample id of {table_path} ({format_values(ids, 3)}) is in {path}, which has "
                t"{' or '.join(format_values(names, 3) for names in axes.values())}. Use the same "
                t"ids in both, or set {Parameter('id_column')}."
            )
        emit_read_warning(table_path, f"took the sample ids from the field {id_name!r}.")
    if len(matches) > 1:
        raise InputError(
            t"The sample ids of {table_path} match both the columns "
            t"({format_values(matches['rows'], 3)}) and the rows "
            t"({format_values(matches['columns'], 3)}) of {path}. Set {Parameter('genes_in')} to "
            t"'rows' or 'columns'."
        )
    [(side, rows)] = matches.items()
    matrix = orient_matrix(matrix, side, path)
    if inexact := [(ids[row], sample) for sample, row in rows.items() if sample != ids[row]]:
        emit_read_warning(
            table_path,
            f"matched {format_count(len(inexact), 'id')} ignoring letter case, zeros or "
            f"punctuation, such as {inexact[0][0]!r} to {inexact[0][1]!r}.",
        )
    unused_rows = sorted(set(range(len(ids))).difference(rows.values()))
    report_dropped(table_path, [ids[row] for row in unused_rows], "sample", f"not in {path}")
    table = table.iloc[list(rows.values())].set_axis(list(rows))
    return matrix, table.reindex(matrix.rows.index, fill_value="")


def _match_axes(axes: dict[str, list[str]], ids: list[str]) -> Matches:
    """Return the axes that `ids` match. A complete match outweighs a few genes named like C2."""
    counts = {side: len(set(ids).intersection(names)) for side, names in axes.items()}
    best, *others = sorted(axes, key=lambda side: -counts[side])
    is_complete = counts[best] == min(len(ids), len(axes[best]))
    if is_complete and all(2 * counts[side] < counts[best] for side in others):
        axes = {best: axes[best]}
    matches = {side: _match_samples(names, ids) for side, names in axes.items()}
    return {side: rows for side, rows in matches.items() if rows}


def _match_samples(samples: list[str], ids: list[str]) -> dict[str, int]:
    """Resolve the ids, and then the remaining ones without zero padding and punctuation."""
    indices = resolve_identifiers(samples, ids).tolist()
    rows = {sample: row for sample, row in zip(samples, indices, strict=True) if row >= 0}
    row_keys = {row: _get_sample_key(ids[row]) for row in set(range(len(ids))).difference(indices)}
    sample_keys = {s: _get_sample_key(s) for s in samples if s not in rows} if row_keys else {}
    ambiguous = {*find_duplicates(row_keys.values()), *find_duplicates(sample_keys.values())}
    row_of_key = {key: row for row, key in row_keys.items() if key not in ambiguous}
    return rows | {s: row_of_key[key] for s, key in sample_keys.items() if key in row_of_key}


def _get_sample_key(sample: str) -> str:
    """A spreadsheet converts 008 to 8, and pipelines write S-1 as S_1 or as bam/S-1.bam."""
    if file_name := _SAMPLE_FILE.fullmatch(sample):
        sample = file_name[1]
    if number := re.fullmatch(r"X?([0-9]+)(?:\.0)?", sample):
        return number[1].lstrip("0")
    return re.sub(r"[^\w+]|_", ".", sample).casefold()  # CD4+ is not CD4-


def _drop_copied_fields(
    matrix: AnnotatedMatrix, table: pd.DataFrame, requested: list[str], path: StrPath
) -> AnnotatedMatrix:
    """A numeric label that is also in the matrix would be its most informative gene."""
    genes = matrix.columns.index.tolist()
    gene_indices = {gene.casefold(): index for index, gene in enumerate(genes)}
    # If one file serves as both, every gene is also a field.
    names = requested if set(genes) <= set(table.columns) else table.columns
    names = [name for name in names if name.casefold() in gene_indices]
    is_copy = np.zeros(len(genes), bool)
    for name, field in convert_fields(table[list(dict.fromkeys(names))], path).items():
        index, is_known = gene_indices[str(name).casefold()], field.notna().to_numpy()
        values = to_dense(matrix.values[:, [index]])[:, 0]
        is_copy[index] = is_known.any() and (field.to_numpy() == values)[is_known].all()
    reason = "equal to the sample field of that name"
    report_dropped(path, matrix.columns.index[is_copy], "gene", reason)
    return matrix.select_columns(~is_copy)
