"""The time to read matrices and sample tables, compared with pandas."""

import gzip
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import spm
from benchmarks.harness import Settings, format_duration, measure_best_time, write_table

type Reader = Callable[[], pd.DataFrame]


def generate_table(row_count: int, column_count: int) -> bytes:
    """Return a tab-separated table with quoted ids, in which one value in 1,000 is `null`."""
    rng = np.random.default_rng(0)
    cells = np.array(
        [f"{value:.5f}" for value in rng.uniform(2, 15, 99_900)] + ["null"] * 100, object
    )
    header = "\t".join(['"ID_REF"', *(f'"GSM{index}"' for index in range(column_count))])
    rows = (
        "\t".join([f'"{row}_at"', *rng.choice(cells, column_count)]) for row in range(row_count)
    )
    return "\n".join([header, *rows, ""]).encode()


def write_series_matrix(path: Path, table: bytes, compressed_table: bytes) -> None:
    """Concatenate gzip members, so that spm and pandas decompress the same bytes."""
    sample_count = table.partition(b"\n")[0].count(b"\t")
    fields = "".join(
        "!Sample_characteristics_ch1" + f'\t"field {index}: 1"' * sample_count + "\n"
        for index in range(30)
    )
    preamble = f'!Series_title\t"Generated"\n{fields}!series_matrix_table_begin\n'.encode()
    end_marker = b"!series_matrix_table_end\n"
    path.write_bytes(gzip.compress(preamble) + compressed_table + gzip.compress(end_marker))


def prepare_cases(directory: Path, divisor: int) -> dict[str, tuple[Reader, Reader]]:
    """Write the files, and return each case's spm reader and pandas reader."""
    read_tsv = partial(pd.read_csv, sep="\t", index_col=0)
    series, compressed, plain, wide, samples, workbook = (
        directory / name for name in ("gse.gz", "a.tsv.gz", "a.tsv", "b.tsv", "c.tsv", "d.xlsx")
    )
    tall_shape, wide_shape = (54_675 // divisor, 600 // divisor), (100, 30_000 // divisor)
    samples_shape, workbook_shape = (50, 2000 // divisor), (5000 // divisor, 60)
    plain.write_bytes(table := generate_table(*tall_shape))
    compressed.write_bytes(gzip.compress(table, 1))
    write_series_matrix(series, table, compressed.read_bytes())
    wide.write_bytes(generate_table(*wide_shape))
    samples.write_bytes(generate_table(*workbook_shape))
    read_tsv(samples).to_excel(workbook)
    samples.write_bytes(generate_table(*samples_shape))

    def name_case(name: str, shape: tuple[int, int]) -> str:
        return f"{name}, {shape[0]:,} x {shape[1]:,}"

    return {
        name_case("Series matrix, gzipped", tall_shape): (
            lambda: spm.read_expression(series),
            lambda: read_tsv(compressed).T,
        ),
        name_case("Series matrix, gzipped, n_jobs=2", tall_shape): (
            lambda: spm.read_expression(series, n_jobs=2),
            lambda: read_tsv(compressed).T,
        ),
        name_case("TSV", tall_shape): (
            lambda: spm.read_expression(plain),
            lambda: read_tsv(plain).T,
        ),
        name_case("TSV, genes in columns", wide_shape): (
            lambda: spm.read_expression(wide, genes_in="columns"),
            lambda: read_tsv(wide),
        ),
        name_case("xlsx", workbook_shape): (
            lambda: spm.read_expression(workbook),
            lambda: pd.read_excel(workbook, index_col=0, engine="calamine").T,
        ),
        name_case("Sample table", samples_shape): (
            lambda: spm.read_samples(samples),
            lambda: read_tsv(samples),
        ),
    }


def run(settings: Settings) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        cases = prepare_cases(Path(directory), 20 if settings.quick else 1)
        for name, readers in cases.items():
            (seconds, actual), (pandas_seconds, expected) = (
                measure_best_time(reader, repeats=3, budget=8) for reader in readers
            )
            assert actual.columns.tolist() == expected.columns.tolist(), name
            assert np.allclose(actual, expected, rtol=1e-14, atol=0, equal_nan=True), name
            rows.append(
                {
                    "File": name,
                    "spm": format_duration(seconds),
                    "pandas": format_duration(pandas_seconds),
                    "spm / pandas": f"{seconds / pandas_seconds:.2f}",
                }
            )
    write_table(
        settings,
        "reading",
        "Reading files",
        "Generated files; the best of up to three reads. pandas reads the bare table with "
        "`read_csv` or `read_excel`, and is given its delimiter and id column. Both readers "
        "returned the same values.",
        rows,
        threads="1, or as stated",
        packages=["pandas", "pyarrow", "python-calamine"],
    )
