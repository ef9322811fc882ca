"""Shared by all benchmarks: settings, cohorts, a timer, and writers of tables and figures."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

import spm

ROOT = Path(__file__).resolve().parents[2]
BUNDLED = "GSE7390"


@dataclass(frozen=True)
class Settings:
    """`quick` asks for a run of a few seconds; `data` is the directory of real inputs, if any."""

    quick: bool = False
    data: Path | None = None

    @property
    def output_directory(self) -> Path:
        """Where tables and figures go. A quick run does not replace the published ones."""
        directory = ROOT / ("build/quick-benchmarks" if self.quick else "benchmarks/results")
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def find_data(self, relative: str) -> Path | None:
        """Return a path in the data directory. If it is absent, print that and return None."""
        if self.data is not None and (self.data / relative).exists():
            return self.data / relative
        print(f"Skipped {relative}: not in the data directory (--data).")
        return None


@dataclass(frozen=True)
class Cohort:
    """Samples x genes, the labels (NaN if unknown), all sample fields, and each gene's symbol."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    samples: pd.DataFrame
    symbols: pd.Series  # by column of X; NaN for a probe without one

    def get_labelled_samples(self) -> tuple[pd.DataFrame, pd.Series]:
        """X and y of the samples that have a label. Grades are integers."""
        y = self.y.dropna()
        return self.X.loc[y.index], y.astype(int) if y.dtype.kind == "f" else y


def load_cohort(settings: Settings, name: str) -> Cohort | None:
    """The bundled cohort (`BUNDLED`), or `cohorts/<name>` of the data directory; None if absent."""
    if name == BUNDLED:
        X, y = spm.datasets.load_breast_grade()
        return Cohort(name, X, y, y.to_frame("label"), X.columns.to_series())
    directory = settings.find_data(f"cohorts/{name}")
    if directory is None:
        return None
    X = pd.read_csv(directory / "expression.tsv.gz", sep="\t", index_col=0).T.astype(float)
    samples = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0).loc[X.index]
    symbols = X.columns.to_series()
    if (directory / "genes.tsv").exists():
        probes = pd.read_csv(directory / "genes.tsv", sep="\t", index_col=0)
        symbols = probes["symbol"].reindex(X.columns)
    return Cohort(name, X, samples["label"], samples, symbols)


def measure_best_time(
    call: Callable[[], Any], repeats: int = 5, budget: float = 2.0
) -> tuple[float, Any]:
    """The shortest of up to `repeats` calls in seconds, and the last result.

    No new call starts once `budget` seconds are spent.
    """
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        result = None  # freeing the previous result is not part of the call
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def format_duration(seconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    if seconds >= 99.95:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def format_megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.{1 if n_bytes < 1e8 else 0}f} MB"


def format_ratio(value: float) -> str:
    """A ratio, to about three digits."""
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def format_environment(threads: int | str = 1, packages: Iterable[str] = ()) -> str:
    """One line of CPU, instruction set, threads and versions, those of `packages` included."""
    names = dict.fromkeys(("numpy", "scikit-learn", *packages))
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    return (
        f"{_get_cpu_name()}, {os.cpu_count()} cores; instruction set: {spm.instruction_set()}; "
        f"threads: {threads}; spm {spm.__version__}, Python {platform.python_version()}, {versions}"
    )


def _get_cpu_name() -> str:
    if platform.system() != "Linux":
        return platform.processor()
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def format_table(table: pd.DataFrame | list[dict[str, Any]]) -> str:
    """A frame, or rows as dicts, as a Markdown table. A frame's index is shown if it is named."""
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, dtype=object)
    if any(frame.index.names):
        frame = frame.reset_index()
    rows = [[_format_cell(value) for value in row] for row in frame.itertuples(index=False)]
    alignments = [
        "left" if any(re.match(r"[^(]*[A-Za-z]{3}", row[index]) for row in rows) else "right"
        for index in range(frame.shape[1])
    ]
    headers = [_format_cell(name) for name in frame.columns]
    return tabulate(rows, headers, "pipe", colalign=alignments, disable_numparse=True)


def _format_cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_integer(value):
        return f"{value:,}"
    if pd.api.types.is_float(value):
        return f"{value:.3f}"
    return re.sub(r"([|*<\\])", r"\\\1", str(value)).replace("\n", " ")


def write_table(
    settings: Settings,
    name: str,
    title: str,
    *parts: str | pd.DataFrame | list[dict[str, Any]],
    threads: int | str = 1,
    packages: Iterable[str] = (),
) -> Path:
    """Print and write `<name>.md`: the title, each part in turn, and the environment.

    A part is Markdown text, or a table (see `format_table`). Floats get three decimals; pass
    strings for any other format.
    """
    blocks = [part if isinstance(part, str) else format_table(part) for part in parts if len(part)]
    text = (
        "\n\n".join(
            [f"# {title}", *blocks, f"Measured on {format_environment(threads, packages)}."]
        )
        + "\n"
    )
    path = settings.output_directory / f"{name}.md"
    path.write_text(text, encoding="utf-8")
    print(text)
    return path


def write_figure(
    settings: Settings, name: str, figure: Any, threads: int | str = 1, dpi: int = 130
) -> Path:
    """Write a figure as `<name>.png`, with the environment beneath it, and close it."""
    import matplotlib.pyplot as plt

    figure.text(
        0.5, -0.01, format_environment(threads), ha="center", va="top", size=6, color="0.45"
    )
    path = settings.output_directory / f"{name}.png"
    figure.savefig(path, dpi=dpi, bbox_inches="tight", facecolor="white")
    plt.close(figure)
    print(f"Wrote {path.relative_to(ROOT)}")
    return path
