"""Records the output and the figure of examples/grade2.py."""

import contextlib
import io
import runpy
import tempfile

import spm
from benchmarks.harness import ROOT, Settings, write_figure, write_table


def run(settings: Settings) -> None:
    with (
        tempfile.TemporaryDirectory() as output_directory,
        contextlib.chdir(output_directory),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        example = runpy.run_path(str(ROOT / "examples" / "grade2.py"))
    axes = spm.plot.kaplan_meier(example["analysis"], time_label="Years")
    write_figure(settings, "grade2", axes.figure)
    write_table(
        settings,
        "grade2",
        "Grade 2, split into 1-like and 3-like",
        "The output of `python examples/grade2.py`. `SignatureClassifier` is trained on grades 1 "
        "and 3 of GSE7390 and predicts grade 2. The event is distant metastasis.",
        f"```text\n{output.getvalue()}```",
        "![Time to distant metastasis](grade2.png)",
        packages=["scipy"],
    )
