"""Behaviour shared by every command: help, errors and pipes."""

import subprocess
import sys
from pathlib import Path

import pytest

from spm.cli import _options, main
from spm.filters import scale


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_shows_an_example(run, command):
    assert f"    spm {command}" in run(f"{command} --help").stdout.partition("Example")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "spm", "train", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage: spm train" in process.stdout
    assert "numpy" not in process.stderr


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("inspect absent.tsv", 2, "'absent.tsv' does not exist"),
        ("mine clicks.txt", 2, "Pass --min-support"),
        ("mine clicks.txt --min-support 5", 1, "use --min-count"),
        ("mine clicks.txt --min-count 1 --pattern-limit 2", 1, "--pattern-limit"),
        ("mine clicks.txt --min-count 1 --as sequences --gap 1", 2, "--gap is for a matrix"),
        ("mine clicks.txt --min-count 1 -o absent/patterns.tsv", 1, "directory does not exist"),
        ("mine old.csv --min-count 1", 2, "does not look like"),
        ("evaluate old.tsv -s old.csv", 1, "Set --label to one of 'type', 'patient'"),
        ("evaluate old.tsv -s new.csv -l type", 1, "set --id-column"),
        ("evaluate old.tsv -s old.csv -l min_support", 1, "no field 'min_support'"),
        ("evaluate old.tsv --gap 0", 2, "--gap needs --classifier pattern"),
        ("train old.tsv -s old.csv -l type --classes low,x -o out", 1, "no class 'x'"),
        ("train old.tsv -s old.csv -l type --classes low -o out", 1, "one class only"),
        ("train old.tsv -s old.csv -l type -o old.csv/out", 1, "old.csv"),
        ("predict old.csv new.tsv -o out", 1, "old.csv"),
        ("predict . new.tsv", 2, "model.json"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, line, status, cause):
    before = read_files(".")
    result = run(line, status)
    assert result.stderr.count("Error: ") == 1
    assert cause in result.stderr
    assert (result.stdout, read_files(".")) == ("", before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes")
def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-m", "spm", "mine", "/dev/stdin", "--as=sequences", "--min-count=1"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(" -1 ".join(map(str, range(16))).encode())
        process.stdin.close()
        assert process.stdout.readline().startswith(b"pattern")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_closed_standard_error_does_not_stop_the_command(run):
    Path("old.csv").write_text(Path("old.csv").read_text() + "absent,low,1\n")
    line = "train old.tsv -s old.csv -l type --figures none -o model"
    process = subprocess.Popen([sys.executable, "-m", "spm", *line.split()], stderr=subprocess.PIPE)
    process.stderr.close()
    assert process.wait() == 0
    assert Path("model/model.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(("output", "status"), [("", 1), ("-o patterns.tsv", 0)])
def test_a_closed_standard_output_gives_no_traceback(run, output, status):
    line = f"'{sys.executable}' -m spm mine clicks.txt --min-count 1 {output} >&-"
    process = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (process.returncode, len(process.stderr.splitlines())) == (status, 1)


def test_the_scale_option_offers_every_scale_of_the_library():
    assert set(_options.SCALES.choices) == set(scale.SCALES)
