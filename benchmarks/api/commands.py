"""Every command at three sizes, with its peak memory, and the time that importing spm takes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.workloads import SIZES, Workload
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    format_ratio,
    measure_best_time,
    write_table,
)

COMMAND = "from spm.cli import main; main(prog_name='spm')"
# The process reports its own peak: what the system reports for a child starts at its parent's.
REPORT_PEAK_MEMORY = (
    "import atexit, sys; atexit.register(lambda: print("
    "open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)); "
)
COHORT = "{inputs.matrix_file} --samples {inputs.samples_file}"
COMMANDS = {
    "`spm inspect`, matrix": "inspect {inputs.matrix_file}",
    "`spm mine`, sequence file": "mine {inputs.sequences_file} --min-support 0.02",
    "`spm mine`, event table": "mine {inputs.events_file} --sample sample --time time --item item "
    "--min-support 0.02",
    "`spm mine`, matrix, panel": "mine {inputs.matrix_file} --genes {inputs.panel_file} "
    "--top-k 1000",
    "`spm evaluate`, 5 folds": f"evaluate {COHORT} --folds 5 --output evaluation",
    "`spm train`": f"train {COHORT} --output model",
    "`spm predict`": "predict {inputs.model_file} {inputs.matrix_file}",
    "`spm markers`": f"markers {COHORT} --gene-sets {{inputs.gene_sets_file}} --output markers",
}


def run_python(code: str, *arguments: str, directory: Path | None = None) -> int:
    """Run `code` in a new interpreter, and return its peak memory."""
    command = [sys.executable, "-c", REPORT_PEAK_MEMORY + code, *arguments]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has bytecode
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments) or code} failed:\n{process.stderr}")
    return 1024 * int(process.stderr.split()[-1])


def measure_startup(settings: Settings) -> Iterator[dict]:
    tiny = "import spm; spm.mine(spm.SequenceDatabase.from_sequences([[1, 2], [1, 2]]), 1.0)"
    programs = {
        "`import numpy`": ["import numpy"],
        "`import spm`": ["import spm"],
        "`import spm`, and mine a tiny database": [tiny],
        "`spm --help`": [COMMAND, "--help"],
    }
    numpy_seconds = None
    for name, program in programs.items():
        seconds, peak = measure_best_time(
            lambda p=program: run_python(*p), 1 if settings.quick else 15
        )
        numpy_seconds = numpy_seconds or seconds
        yield {
            "Process": name,
            "Time": format_duration(seconds),
            "Over NumPy's": format_ratio(seconds / numpy_seconds),
            "Memory": format_megabytes(peak),
        }


def run(settings: Settings) -> None:
    sizes = SIZES[:1] if settings.quick else SIZES
    rows: dict[str, dict] = {}
    for size in sizes:
        commands = COMMANDS | ({"`spm demo`": "demo"} if size is SIZES[1] else {})
        with tempfile.TemporaryDirectory() as directory:
            workload = Workload(size, Path(directory))
            for name, line in commands.items():
                arguments = [word.format(inputs=workload) for word in line.split()]
                seconds, peak = measure_best_time(
                    lambda a=arguments, workload=workload: run_python(
                        COMMAND, *a, directory=workload.directory
                    ),
                    repeats=1,
                )
                row = rows.setdefault(name, {"Command": name})
                row |= {
                    size.name: format_duration(seconds),
                    f"{size.name}, memory": format_megabytes(peak),
                }
    write_table(
        settings,
        "commands",
        "Commands and start-up",
        "Times and peak memory are those of the whole process.",
        "## Start-up",
        list(measure_startup(settings)),
        "## Every command at three sizes",
        "\n".join(f"- {size}." for size in sizes),
        "Inputs are generated, except for the demo. One run each.",
        list(rows.values()),
        threads="all cores",
        packages=["pandas"],
    )
