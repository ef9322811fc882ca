"""What is fuzzed: each entry point, and the small valid files that its inputs are grown from."""

import gzip
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import spm

TABLES = [
    "gene,s1,s2\nTP53,1.5,-2\nA /// B,NA,1e3\n1-Mar,3,4\n1-Mar,5,6\n",
    'Study\n\n;T;N\nprobe;symbol;s1;s2\np1;"a;\nb";1.234,5;2\nTotal;;1;2\n',
    '"A" "B" "class"\n"s1" 1.5 2 "T"\n"s2" 3 4 "N"\n',
    "#Id\tKind\n#1\t1\nSAMPLE_ID\tlabel\tage\ns1\tTumor\t3.0\ns2\ttumor\t[Not Available]\n",
    "gene_id\tlength\texpected_count\tTPM\nA\t9.5\t1\t2.5\nX__no_feature\t1\t3\t4\n",
    "gene,Total,a1,a2,Mean a\nTotal,10,4,6,5\nA,3,1,2,1.5\nB,7,3,4,3.5\n",
    "sep=|\nHugo_Symbol|Entrez_Gene_Id|s1|s2\ngrade||1|3\nA|7|1|2\nA|8|3|4\n",
]
FORMATS = [
    '!Series_title\t"x"\n!Sample_geo_accession\t"s1"\t"s2"\n'
    '!Sample_characteristics_ch1\t"grade: 1"\t"er: +"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"s1"\t"s2"\n"p1"\t1.5\tnull\n!series_matrix_table_end\n',
    "#1.2\n1\t2\nName\tDescription\ts1\ts2\np1\tA\t1\t2\n",
    "#1.3\n1\t2\t1\t1\nid\tsymbol\ts1\ts2\nclass\tna\tT\tN\np1\tA\t1\t2\n",
    "@relation r\n@attribute id string\n@attribute 'a b' real\n@attribute class {T,N}\n"
    "@data\n's1',1.5,T\ns2,?,N\n",
]
LABELS = [
    "2 2 1\n# N T\n0 1\n",
    "^PLATFORM = GPL1\n!platform_table_begin\nID\tGene Symbol\np1\tA /// B\np2\tx // A // y\n"
    "!platform_table_end\n",
]
EVENTS = [
    "user,time,page\nu1,2024-01-31T10:00:00+01:00,a\nu1,2024-02-01T09:00:00Z,b\n",
    "id;date;time;item\n1;31/01/24;2:30 PM;a\n2;01.02.2024;10:00;A\n",
    "session\tstep\tevent\ns\t1,5\ta\ns\t2\tb\ns\t\tc\n",
    'user,date,item\nu,"Jan 31, 2024",a\nu,1-Feb-24,b\n',
]
SEQUENCES = [
    "# note\n@CONVERTED_FROM_TEXT\n@ITEM=1=a b\n@ITEM=2=c\n2 1 -1 2 -1 -2\n1 -1 2\n",
    "1099511627776 -1 0 -1 -2\n-2\n",
    "<0> 1 -1 <1> 2[5] -1 -2 SUtility:5\n",
]
GENE_SETS = ["one\tabout\tA\tB\tA\t\t\ntwo\t\tC\n", "one\tESR1,1.0\tPGR\ntwo\tPGR\tESR1\n"]


class Target(NamedTuple):
    """`calls` each read one path. An error must name that path, or it has named no cause."""

    seeds: Callable[[Path], list[bytes]]
    calls: list[Callable[[Path], object]]


def make_text_seeds(*seeds: str) -> Callable[[Path], list[bytes]]:
    encoded = [gzip.compress(seeds[0].encode(), mtime=0), seeds[0].encode("utf-16")]
    return lambda _: [*(seed.encode() for seed in seeds), *encoded]


def make_matrix_seeds(directory: Path) -> list[bytes]:
    workbook = io.BytesIO()
    pd.DataFrame({"gene": ["A"], "s1": [1.5]}).to_excel(workbook, index=False)
    return [*make_text_seeds(*TABLES, *FORMATS)(directory), workbook.getvalue()]


def make_cohort() -> tuple[pd.DataFrame, np.ndarray]:
    y = np.arange(12) % 2
    values = np.random.default_rng(0).random((12, 4)) + np.outer(y, [2, 0, -2, 0])
    return pd.DataFrame(values, columns=list("ABCD")), y


def make_model_seeds(directory: Path) -> list[bytes]:
    seeds = []
    for model in (spm.PatternClassifier(n_patterns=2), spm.SignatureClassifier()):
        spm.save_model(model.fit(*make_cohort()), directory / "model.json")
        content = json.loads((directory / "model.json").read_text())
        seeds.append(json.dumps(content, separators=(",", ":")).encode())
    return seeds


def read_as_labels(path: Path) -> object:
    matrix = path.with_name(f"{path.name}.matrix")  # an error may name either file
    matrix.write_text("gene,s1,s2\nlabel2,1,2\nage,3,4\n")
    return spm.read_cohort(matrix, path)


def apply_model(path: Path) -> None:
    """A model that loads must also work, or reject the cohort with a ValueError."""
    model = spm.load_model(path)
    X, _ = make_cohort()
    for method in (model.calls, model.explain, model.drift):
        try:
            method(X)
        except ValueError as error:
            raise type(error)(f"{path}: {error}").with_traceback(error.__traceback__) from None
    model.rules()
    spm.save_model(model, path.with_name("again.json"))


TARGETS = {
    "expression": Target(
        make_matrix_seeds, [lambda p: spm.read_expression(p), lambda p: spm.read_cohort(p)]
    ),
    "samples": Target(
        make_text_seeds(*TABLES, *FORMATS, *LABELS),
        [
            lambda p: spm.read_samples(p),
            lambda p: spm.read_annotation(p),
            lambda p: spm.read_genes(p, ["A", "p1", "s1"]),
            lambda p: spm.inspect_file(p),
            read_as_labels,
        ],
    ),
    "events": Target(make_text_seeds(*EVENTS), [lambda p: spm.read_events(p)]),
    "spmf": Target(
        make_text_seeds(*SEQUENCES), [lambda p: spm.count(spm.read_spmf(p), 1.0, max_length=2)]
    ),
    "gmt": Target(make_text_seeds(*GENE_SETS), [lambda p: spm.read_gmt(p)]),
    "model": Target(make_model_seeds, [apply_model]),
}
