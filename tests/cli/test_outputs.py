"""No command destroys a file that the user edited or protected."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import spm

TRAIN = "train old.tsv -s old.csv -l type -j 1 --figures none -o out"
MARKERS = "markers old.tsv -s old.csv -l type -j 1 --figures none"
MINE = "mine clicks.txt -o patterns.tsv --min-count"


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def append_text(path, text):
    with open(path, "a") as file:
        file.write(text)


@pytest.mark.parametrize("name", ["rules.tsv", "model.json", "report.html"])
def test_an_edited_output_survives_a_rerun(run, name):
    run(TRAIN)
    append_text(f"out/{name}", "checked\n")
    before = read_files("out")
    assert "--overwrite" in run(TRAIN, 1).stderr
    assert read_files("out") == before
    run(f"{TRAIN} --overwrite")
    assert "checked\n" not in Path("out", name).read_text(encoding="utf-8")


def test_an_edited_record_survives_a_rerun(run):
    run(TRAIN)
    record = Path("out/run.json")
    record.write_text(record.read_text().replace('"notes": [', '"comment": "x", "notes": ['))
    assert "run.json" in run(TRAIN, 1).stderr
    assert '"comment"' in record.read_text()


def test_edited_predictions_survive_a_run_on_other_input(run):
    run(TRAIN)
    run("predict out old.tsv --figures none -o calls")
    run("predict out new.tsv --figures none -o calls")
    append_text("calls/calls.tsv", "checked\n")
    assert "calls.tsv" in run("predict out old.tsv --figures none -o calls", 1).stderr
    assert Path("calls/calls.tsv").read_text().endswith("checked\n")


def test_a_read_only_output_survives_overwrite(run):
    run(TRAIN)
    Path("out/model.json").chmod(0o444)
    before = read_files("out")
    assert "read-only" in run(f"{TRAIN} --max-genes 4 --overwrite", 1).stderr
    assert read_files("out") == before


def test_edited_patterns_survive_a_rerun(run):
    run(f"{MINE} 2")
    append_text("patterns.tsv", "checked\n")
    assert "--overwrite" in run(f"{MINE} 1", 1).stderr
    assert Path("patterns.tsv").read_text().endswith("checked\n")
    run(f"{MINE} 1 --overwrite")
    assert "(3)" in Path("patterns.tsv").read_text()


def test_unedited_patterns_are_replaced(run):
    try:
        os.setxattr("clicks.txt", "user.test", b"")
    except AttributeError, OSError:
        pytest.skip("needs extended attributes")
    run(f"{MINE} 2")
    run(f"{MINE} 1")
    assert "(3)" in Path("patterns.tsv").read_text()


def test_no_output_replaces_an_input_or_a_file_of_the_user(run):
    Path("scores.tsv").write_text("user data")
    before = read_files(".")
    line = "mine clicks.txt --min-count 1 -o ./clicks.txt --overwrite"
    assert "is an input" in run(line, 1).stderr
    assert "spm did not write it" in run(f"{MARKERS} -o .", 1).stderr
    assert read_files(".") == before
    run(f"{MARKERS} -o out")
    assert "is an input" in run(f"{MARKERS} --genes out/top_genes.tsv -o out", 1).stderr
    assert "results of spm markers" in run("train old.tsv -o out", 1).stderr


def test_a_rerun_replaces_all_of_its_own_files_or_none(run, monkeypatch):
    Path("sets.gmt").write_text("one\t\tG0\tG1\tG2\tG3\tG4\n")
    run(f"{MARKERS} --gene-sets sets.gmt -o out")
    Path("out/notes.txt").write_text("user data")
    before, write_table = read_files("out"), spm.write_table

    def write_and_interrupt(table, path, index):
        write_table(table, path, index)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(spm, "write_table", write_and_interrupt)
        assert "Interrupted" in run(f"{MARKERS} --reference mid -o out", 130).stderr
    assert read_files("out") == before
    run(f"{MARKERS} -o out")
    assert set(before) - set(read_files("out")) == {"pathways.tsv"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_leaves_no_temporary_file(run):
    script = (
        "import signal, spm, spm.cli; "
        "spm.write_table = lambda *_, **__: signal.raise_signal(signal.SIGTERM); spm.cli.main()"
    )
    assert (
        subprocess.run([sys.executable, "-c", script, *TRAIN.split()]).returncode == -signal.SIGTERM
    )
    assert read_files("out") == {}
