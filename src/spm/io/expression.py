"""Expression matrices, as samples x genes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._runtime.atomic_write import StrPath
from spm._validation.errors import InputError, Parameter
from spm._validation.matrix import Matrix, to_dense
from spm._validation.messages import format_values
from spm.io import _headers as headers
from spm.io._formats import read_matrix
from spm.io._matrix import AnnotatedMatrix, ParseOptions
from spm.io._source import open_source
from spm.io._warnings import emit_read_warning, report_dropped
from spm.io.probes import Annotation, annotate_probes, collapse_genes, convert_to_frame

# HTSeq and STAR count the reads that match no gene in the same table. R prefixes an X.
_UNASSIGNED_READS = (
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
# Numeric outcomes and codes of the class, which would leak into a model as its best genes.
_OUTCOME_FIELDS = (
    r"(vital[ _.]?)?status|event|(survival[ _.]?)?time"
    r"|(os|dfs|rfs|pfs|dss|dmfs|survival|follow[ _.-]?up)[ _.](time|event|status|days|months|years)"
    r"|(label|class|grade)[ _.](code|id|num|number|numeric|binary|encoded)"
)
_SAMPLE_ACCESSION = r"^(GSM\d|[SED]RR\d{5}|TCGA[._-]|GTEX[._-]|ACH[._-]\d{6})"
_SUMMARY_WORDS = {  # by pandas aggregation
    "sum": "(sub)?total|sum",
    "mean": "mean|average|avg|basemean|aveexpr",
    "median": "median",
    "std": "sd|std|stdev",
    "var": "var|variance",
    "sem": "sem",
}
_MAX_DENSIFIED_VALUES = 2**24


def read_expression(
    path: StrPath,
    *,
    genes_in: str | None = None,
    annotation: Annotation | None = None,
    gene_column: str | None = None,
    collapse: str = "max",
    decimal: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Read an expression matrix. A `ReadWarning` reports whatever is dropped or merged.

    Parameters
    ----------
    path : path
        A table (CSV, TSV, xlsx, xls), a GEO series matrix, GCT, ARFF or ``.h5ad``; plain or
        gzipped. The format is detected from the content.
    genes_in : {"rows", "columns"}, optional
        The axis of a plain table that has the genes. By default the rows, whatever the shape.
    annotation : path, mapping, Series or data frame, optional
        The gene of each probe, as for `collapse_probes`.
    gene_column : str, optional
        The column that names the genes: in `annotation` if that is given, else in this file.
    collapse : {"max", "mean", "median"}
        How several rows of one gene are combined, within each sample.
    decimal : {".", ","}, optional
        The decimal separator, for a file whose numbers are valid with either.
    sheet : str, optional
        The sheet of a workbook. By default the first visible one that contains a table.
    layer : str, optional
        The layer of an ``.h5ad`` file to read instead of ``X``; or the measure to read, such as
        "TPM", from a table that has several for each sample.
    n_jobs : int, optional
        The number of threads that parse the numbers. None is one, and -1 is all cores.

    Returns
    -------
    DataFrame
        Samples x genes, with ids as text and NaN for missing values. A sparse ``.h5ad`` matrix
        of more than 2**24 values has sparse columns.
    """
    matrix = read_matrix(open_source(path, sheet), ParseOptions(genes_in, decimal, layer, n_jobs))
    matrix = orient_matrix(matrix, genes_in, path)
    return convert_to_frame(resolve_genes(matrix, path, annotation, gene_column, collapse))


def orient_matrix(matrix: AnnotatedMatrix, genes_in: str | None, path: StrPath) -> AnnotatedMatrix:
    """Return `matrix` with samples in rows, and without totals on either axis."""
    is_plain_table = matrix.genes_in is None
    if is_plain_table:
        report_dropped(path, matrix.rows.columns, "column", "of annotation")
        report_dropped(path, matrix.columns.columns, "row", "of annotation")
    if (matrix.genes_in or genes_in or "rows") == "rows":
        remedy = t"If each row is a sample, set {Parameter('genes_in')} to 'columns'."
        if not matrix.has_row_ids:
            raise InputError(t"{path} has no column of gene ids. Add one. {remedy}")
        if is_plain_table and genes_in is None and (evidence := _describe_sample_rows(matrix)):
            emit_read_warning(path, t"the rows are read as genes, although {evidence}. {remedy}")
        matrix = matrix.transpose()
    genes = matrix.columns.index
    is_total = headers.match_names(genes, f"^({headers.TOTAL_HEADER.pattern}|{_UNASSIGNED_READS})$")
    report_dropped(path, genes[is_total], "total", "among the genes")
    is_field = is_plain_table & headers.match_names(genes, f"^({_OUTCOME_FIELDS})$")
    report_dropped(path, genes[is_field], "outcome", "among the genes")
    matrix = matrix.select_columns(~is_total & ~is_field)
    if matrix.genes_in != "columns" and (is_total := _find_summary_samples(matrix)).any():
        report_dropped(path, matrix.rows.index[is_total], "total", "among the samples")
        matrix = matrix.transpose().select_columns(~is_total).transpose()
    samples = matrix.rows.index.tolist()
    if "" in samples:
        raise ValueError(f"{path}: sample {samples.index('') + 1} has no id. Give it one.")
    if duplicates := headers.find_duplicates(samples):
        raise InputError(
            t"{path}: sample ids repeat: {format_values(duplicates)}. Give each sample its own id. "
            t"If these are genes, set {Parameter('genes_in')}."
        )
    return matrix


def _describe_sample_rows(matrix: AnnotatedMatrix) -> str | None:
    """Return the evidence that the rows are samples, if there is any."""
    ids = matrix.rows.index
    if headers.find_column([str(ids.name)], [headers.SAMPLE_HEADER, headers.PATIENT_HEADER]):
        return f"their header is {ids.name!r}"
    if headers.match_names(ids[:20], _SAMPLE_ACCESSION).all():
        return f"they have sample accessions such as {ids[0]!r}"
    return None


def _find_summary_samples(matrix: AnnotatedMatrix) -> NDArray[np.bool_]:
    """A sample may be named `Total`, `SD` or `Mean WT`, so its values must confirm a summary."""
    names = matrix.rows.index.tolist()
    is_summary = headers.match_names(names, f"^({headers.TOTAL_HEADER.pattern})$")
    masks = {
        aggregation: headers.match_names(names, f"(^|[^a-z])({words})([^a-z]|$)")
        for aggregation, words in _SUMMARY_WORDS.items()
    }
    others = np.flatnonzero(~np.any([is_summary, *masks.values()], axis=0))
    is_summary = is_summary & ~headers.match_names(names, "^total$")
    groups = [others, *np.split(others, np.flatnonzero(np.diff(others) > 1) + 1)]
    for aggregation, mask in masks.items():
        for rows in [rows for rows in groups if len(rows) > 1 and mask.any()]:
            summary = pd.DataFrame(matrix.values[rows, :1000]).agg(aggregation).to_numpy()
            is_close = np.isclose(matrix.values[mask, :1000], summary, 0.01, 0.1, equal_nan=True)
            is_summary[mask] |= is_close.all(axis=1)
    return is_summary & (len(others) > 1)


def resolve_genes(
    matrix: AnnotatedMatrix,
    path: StrPath,
    annotation: Annotation | None = None,
    gene_column: str | None = None,
    collapse: str = "max",
) -> Matrix:
    """Return one column for each gene of an oriented matrix."""
    ids = matrix.columns.index
    probes = Matrix(matrix.values, ids.tolist(), matrix.rows.index.tolist(), matrix.scale)
    if np.prod(probes.shape) <= _MAX_DENSIFIED_VALUES:
        probes = replace(probes, values=to_dense(probes.values))
    if annotation is not None:
        return annotate_probes(probes, annotation, collapse, path, gene_column)
    cells = None
    if gene_column is not None and not headers.match_column([str(ids.name)], gene_column):
        fields = matrix.columns
        cells = fields[headers.require_column(fields.columns, gene_column, path)].tolist()
    if not any(ids if cells is None else cells):
        name = gene_column or ids.name
        raise InputError(
            t"{path}: the gene column {name!r} is empty. Set {Parameter('gene_column')}."
        )
    return collapse_genes(probes, cells, collapse, path)
