import datetime
import gzip
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

CLEAN = "gene,s1,s2,s3\nTP53,1.5,-2,1234.5\nHLA-DRA,4,,6.25\na b,7,8,9\n"
EXPECTED = pd.DataFrame(
    [[1.5, 4, 7], [-2, np.nan, 8], [1234.5, 6.25, 9]],
    pd.Index(["s1", "s2", "s3"], name="sample"),
    pd.Index(["TP53", "HLA-DRA", "a b"], name="gene"),
    dtype=float,
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


def transform_lines(change, text=CLEAN):
    return "".join(change(i, line.split(",")) + "\n" for i, line in enumerate(text.splitlines()))


VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-2", "\u22122"),
    "other missing marks": CLEAN.replace(",,", ",#N/A,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "title": "Study 12, normalised\n\n" + CLEAN,
    "padded title": "Study 12,,,\n,,,\n" + CLEAN,
    "export details": "Exported by,Core lab\nYear,2024\n" + CLEAN,
    "comments": "# made by featureCounts, v2\n" + CLEAN + "# the end\n",
    "commented header": "#" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "groups above": ",tumour,,normal\n" + CLEAN,
    "repeated groups above": "type,tumour,tumour,normal\n" + CLEAN,
    "units below": f"{HEADER}\n,log2,log2,log2\n{BODY}",
    "totals and a note": CLEAN + "Total,12.5,6,1249.75\nSource: the core lab\n",
    "empty rows": CLEAN.replace("\n", "\n,,,\n \n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty first column": transform_lines(lambda i, c: ",".join(["", *c])),
    "all quoted": transform_lines(lambda i, c: ",".join(f'"{cell}"' for cell in c)),
    "empty corner": CLEAN.removeprefix("gene"),
    "R's short header": CLEAN.removeprefix("gene,").replace(",", "\t"),
    "R's short header below a title": "Study\n" + CLEAN.removeprefix("gene,"),
    "R's spaces": '"s1" "s2" "s3"\n"TP53" 1.5 -2 1234.5\n"HLA-DRA" 4 NA 6.25\n"a b" 7 8 9\n',
    "row numbers": transform_lines(lambda i, c: ",".join([str(i or ""), *c])),
    "annotation": transform_lines(
        lambda i, c: ",".join([c[0], '"x, y"' if i else "about", *c[1:]])
    ),
    "annotation last": transform_lines(lambda i, c: ",".join([*c, "x" if i else "note"])),
    "cell of two lines": transform_lines(lambda i, c: ",".join([*c, '"x\ny"' if i else "note"])),
    "cBioPortal": transform_lines(
        lambda i, c: ",".join([c[0], str(i or "Entrez_Gene_Id"), *c[1:]])
    ),
    "ids last": transform_lines(lambda i, c: ",".join([*c[1:], c[0]])),
    "Illumina": transform_lines(lambda i, c: ",".join([*c, "0.5" if i else "s3.Detection Pval"])),
    "HTSeq's tallies": CLEAN + "__no_feature,9,9,9\n",
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_equals_the_clean_table(write_file, name):
    pd.testing.assert_frame_equal(spm.read_expression(write_file(VARIANTS[name])), EXPECTED)


def test_a_clean_table_emits_no_warning(write_file):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pd.testing.assert_frame_equal(spm.read_expression(write_file(CLEAN)), EXPECTED)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cBioPortal", "dropped 1 column of annotation: 'Entrez_Gene_Id'"),
        ("totals and a note", "line 5: dropped the totals or notes"),
        ("export details", "line 3: the table starts here"),
        ("units below", "dropped 1 row of annotation"),
    ],
)
def test_dropped_content_is_reported_at_the_call_site(write_file, name, message):
    with pytest.warns(spm.ReadWarning, match=message) as caught:
        spm.read_expression(write_file(VARIANTS[name]))
    assert caught[0].filename == __file__


def test_ids_stay_text(write_file):
    X = spm.read_expression(write_file("gene,007,1e3,NA\n007,1,2,3\n1e3,4,5,6\nNA,7,8,9\n"))
    assert X.index.tolist() == X.columns.tolist() == ["007", "1e3", "NA"]
    assert X.loc["NA", "1e3"] == 6


def test_one_sample_and_one_gene(write_file):
    titled = [
        "Table S1, log2 values\nNote: n=1\ngene,s1\nA,2.5\n",
        "The first table, log2\nx,s1\nA,2.5\n",
    ]
    for text in [
        *titled,
        "gene,s1\nA,2.5\n",
        ",s1\nA,2.5\n",
        "s1\nA\t2.5\n",
        "Title\n\ngene,s1\nA,2.5\n",
    ]:
        assert spm.read_expression(write_file(text)).to_dict() == {"A": {"s1": 2.5}}


def test_a_semicolon_in_every_row_is_not_always_the_delimiter(write_file):
    assert spm.read_expression(write_file("gene,s;1\nA;B,2.5\n")).to_dict() == {"A;B": {"s;1": 2.5}}


def test_orientation_is_never_guessed_from_shape(write_file):
    path = write_file("sample,A,B\n" + "".join(f"s{i},1,2\n" for i in range(50)))
    with pytest.warns(spm.ReadWarning, match="set genes_in to 'columns'"):
        assert spm.read_expression(path).shape == (2, 50)
    assert spm.read_expression(path, genes_in="columns").columns.tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "line 1: the table has a header, but no rows"),
        (BODY.replace(",,", ",5,"), "not with a header"),
        ("ENSG1\t5\nENSG2\t0\n", "not with a header"),
        (CLEAN.replace("-2", "about 2"), r"line 2, column 's2': 'about 2' is not a number"),
        (CLEAN.replace("6.25", "#NUM!"), r"line 3, column 's3': '#NUM!' is not a number"),
        (CLEAN.replace("6.25", "TRUE"), r"line 3, column 's3': 'TRUE' is not a number"),
        (CLEAN.replace("-2", "-Inf"), r"line 2, column 's2': the value is infinite"),
        (CLEAN[:-3], "line 4: expected 4 cells, as in the header, but found 3"),
        (CLEAN.replace("6.25", "6,25"), "line 3: expected 4 cells, as in the header, but found 5"),
        (CLEAN.replace("TP53", '"TP53'), "line 2: a quote opens here and is not closed"),
        (CLEAN.replace("s2", "s1"), "sample ids repeat: 's1'"),
        (CLEAN.replace("s2", ""), "column 3 has values but no name"),
        (GERMAN.replace("6,25", "6.25"), r"'6.25' is not a number with ','"),
        ("gene\ts1\nA\t1,234\nB\t987\n", "line 2, column 's1': '1,234' may contain a decimal"),
        ("gene;s1\nA;1.234\nB;987\n", "'1.234' may contain a decimal"),
        ("s1,s2\n1.5,2.5\n3.5,4.5\n", "no column of gene ids"),
        ("sample,label\ns1,T\ns2,N\n", "no column of numbers"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as xlsx"),
        ('{\n "format": "spm-model"', "JSON, as a model is"),
        ("<!DOCTYPE html><p>Not found", "a web page"),
        (b"PK\x03\x04broken", "cannot be read as an xlsx workbook"),
    ],
)
def test_errors_name_the_cause(write_file, text, cause):
    path = write_file(text)
    with pytest.raises(ValueError, match=cause) as caught:
        spm.read_expression(path)
    assert str(path) in str(caught.value)


def test_decimal_resolves_an_ambiguous_number(write_file):
    path = write_file("gene\ts1\nA\t1,234\nB\t987\n")
    assert spm.read_expression(path, decimal=",").iloc[0].tolist() == [1.234, 987]
    assert spm.read_expression(path, decimal=".").iloc[0].tolist() == [1234, 987]


def test_blocks_on_threads_give_values_and_error_locations(write_file, monkeypatch):
    monkeypatch.setattr("spm.io._table._BLOCK_BYTES", 2**17)
    values = np.random.default_rng(0).integers(0, 99, (3000, 100)) / 4
    text = pd.DataFrame(values).add_prefix("s").add_prefix("g", axis=0).to_csv()
    assert np.array_equal(spm.read_expression(write_file(text), n_jobs=2), values.T)
    with pytest.raises(ValueError, match="line 3001, column 's99'"):
        spm.read_expression(write_file(text.rstrip() + "x\n"), n_jobs=2)


@pytest.mark.parametrize(
    ("first", "last", "expected"), [("1,234", "0,5", [1.234, 0.5]), ("7", "2,5", [7, 2.5])]
)
def test_a_late_block_decides_the_decimal_separator(write_file, monkeypatch, first, last, expected):
    monkeypatch.setattr("spm.io._table._BLOCK_BYTES", 16)
    rows = "".join(f"G{index};{cell}\n" for index, cell in enumerate([*[first] * 9, last]))
    assert spm.read_expression(write_file(f"gene;s1\n{rows}")).iloc[0, [0, -1]].tolist() == expected


def test_thousands_points_are_detected_in_a_table_sorted_by_count(write_file):
    rows = "".join(f"G{count}\t{count:,}\n".replace(",", ".") for count in range(1900, 990, -1))
    with pytest.raises(ValueError, match="Set decimal"):
        spm.read_expression(write_file(f"gene\ts1\n{rows}"))


def test_xls_workbook():
    path = Path(__file__).with_name("table.xls")
    assert spm.file_format(path) == "xls"
    pd.testing.assert_frame_equal(spm.read_expression(path), EXPECTED)


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "empty"
    values, more = book.create_sheet("values"), book.create_sheet("more")
    for row in [["Study"], [], ["gene", "s1", "s2", "s3"], *EXPECTED.T.itertuples()]:
        values.append([None if cell != cell else cell for cell in row])
    for row in [["gene", 7, "b"], [datetime.datetime(2024, 3, 1), 1], ["A", 2, 3]]:
        more.append(row)
    book.save(tmp_path / "book.XLSX")
    with pytest.warns(spm.ReadWarning, match="read sheet 'values'"):
        pd.testing.assert_frame_equal(spm.read_expression(tmp_path / "book.XLSX"), EXPECTED)
    with pytest.warns(spm.ReadWarning, match="'2024-03-01' look like gene symbols"):
        X = spm.read_expression(tmp_path / "book.XLSX", sheet="More")
    assert X.isna().to_dict("list") == {"2024-03-01": [False, True], "A": [False, False]}
    with pytest.raises(ValueError, match=r"no sheet 'x'\. It has 'empty', 'values', 'more'"):
        spm.read_expression(tmp_path / "book.XLSX", sheet="x")


NAMES = st.from_regex(r"[=(]?[G-K][G-K0-9 ,;'\"-]{0,4}[0-9)]", fullmatch=True)


@settings(max_examples=60)
@example(genes=["G;0"], samples=["G;0"], name="t.csv", seed=0)
@given(
    st.lists(NAMES, min_size=1, max_size=4, unique=True),
    st.lists(NAMES, min_size=1, max_size=4, unique=True),
    st.sampled_from(["t.tsv", "t.csv"]),
    st.integers(0, 99),
)
def test_a_written_table_round_trips(tmp_path_factory, genes, samples, name, seed):
    values = np.random.default_rng(seed).integers(-50, 50, (len(genes), len(samples))) / 4
    table = pd.DataFrame(values, pd.Index(genes, name="gene"), pd.Index(samples, name="sample"))
    path = tmp_path_factory.getbasetemp() / name
    spm.write_table(table, path)
    pd.testing.assert_frame_equal(spm.read_expression(path), table.T)
