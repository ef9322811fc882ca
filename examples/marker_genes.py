"""Finds the genes that distinguish tumour types, and the pathways that they are enriched in.

    python examples/marker_genes.py
    python examples/marker_genes.py expression.tsv samples.tsv --label type --gmt reactome.gmt

Without files, it compares the three grades of the bundled breast cohort.
"""

import argparse
from pathlib import Path

import spm

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("expression", nargs="?", help="an expression matrix")
parser.add_argument("samples", nargs="?", help="a table of samples")
parser.add_argument("--label", default="label", help="the column of class labels")
parser.add_argument("--gmt", help="gene sets, with the same type of gene id as the matrix")
parser.add_argument("--output", type=Path, default=Path("marker-genes"), help="a directory")
arguments = parser.parse_args()

if arguments.expression:
    X, y = spm.read_cohort(arguments.expression, arguments.samples, label=arguments.label)
else:
    X, y = spm.datasets.load_breast_grade()
gene_sets = spm.read_gmt(arguments.gmt) if arguments.gmt else None

markers = spm.find_markers(X, y, gene_sets=gene_sets, n_jobs=-1)
print(markers)

arguments.output.mkdir(parents=True, exist_ok=True)
for name, table in markers.tables().items():
    spm.write_table(table, arguments.output / f"{name}.tsv", index=False)
spm.write_report(markers, arguments.output / "report.html")
print(f"\nThe tables and the report are in {arguments.output}.")
