"""Input past the limits is refused in a process whose memory and CPU time are capped."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

import spm

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux"),
]

READER = """
import json, resource, sys
import openpyxl, spm
readers = {name: getattr(spm, name) for name, _ in json.loads(sys.argv[1])}
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, in_use + 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for name, path in json.loads(sys.argv[1]):
    try:
        readers[name](path)
        print("accepted")
    except ValueError as error:
        print(error)
"""
DECOMPRESSION_BOMB = gzip.compress(b"0" * 2**23) * 2000  # 16 GB


def make_workbook(change):
    plain, changed = io.BytesIO(), io.BytesIO()
    pd.DataFrame({"gene": ["A"], "s1": [1.5]}).to_excel(plain, index=False)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return changed.getvalue()


def make_unallocated_h5ad():
    pytest.importorskip("anndata")
    h5py = pytest.importorskip("h5py")
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.create_dataset("X", (10**9, 10**4), "f4", chunks=(10, 10))
    return content.getvalue()


def collect_error_causes(write_file, cases):
    calls = [(reader, str(write_file(content))) for reader, content, _ in cases]
    command = [sys.executable, "-c", READER, json.dumps(calls)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [
        cause if cause in line else line for (*_, cause), line in zip(cases, lines, strict=True)
    ]


def test_input_past_the_limits(write_file):
    wide = "gene" + ",s" * 30_000 + "\n"
    cases = [
        ("read_expression", DECOMPRESSION_BOMB, "200 times its size"),
        ("read_gmt", DECOMPRESSION_BOMB, "200 times its size"),
        ("read_spmf", DECOMPRESSION_BOMB, "200 times its size"),
        ("read_expression", "#1.2\n1000000000\t2\nName\tx\ta\tb\n", "1,000,000,000 rows are past"),
        ("read_expression", "#1.2\n900000\t900000\nName\tx\ta\tb\n", "cells are past"),
        ("read_samples", "1000000000 2 1\n# a b\n0 1\n", "1,000,000,000 rows are past"),
        ("read_events", gzip.compress(b"\n" * 21_000_000), "21,000,000 rows are past"),
        ("read_expression", "gene" + ",s" * 2_000_000 + "\nA,1\n", "2,000,001 columns are past"),
        ("read_expression", wide + "A,1\n" * 30_000, "expected 30,001 cells"),
        ("read_samples", wide + "A,1\n" * 30_000, "cells are past"),
        (
            "read_expression",
            make_workbook(lambda xml: xml + b" " * 70_000_000),
            "200 times its size",
        ),
        (
            "read_expression",
            make_workbook(lambda xml: xml.replace(b'r="2"', b'r="999999999"')),
            "limit",
        ),
    ]
    assert collect_error_causes(write_file, cases) == [cause for *_, cause in cases]


def test_a_file_past_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(9 * 2**30)
    with pytest.raises(ValueError, match="more than 8 GiB"):
        spm.read_expression(tmp_path / "huge")


def test_an_h5ad_that_declares_a_billion_rows(write_file):
    cause = "1,000,000,000 rows are past"
    assert collect_error_causes(
        write_file, [("read_expression", make_unallocated_h5ad(), cause)]
    ) == [cause]
