"""Both filters and enrichment on a whole-genome microarray, beside Weka and scikit-learn."""

import re
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import spm
from benchmarks.harness import Settings, format_duration, measure_best_time, write_table

CLASS_SIZES = {"reference": 118, "comparison": 59}
N_PROBES = 54_675
N_GENES = 21_000
N_QUERY = 500


def run(settings: Settings) -> None:
    rng = np.random.default_rng(0)
    X, y = generate_cohort(rng, 2_000 if settings.quick else N_PROBES)
    gene_sets, source = load_gene_sets(settings, rng)
    symbols = assign_symbols(rng, X.columns, gene_sets)
    gains = spm.information_gain(X, y)
    query = gains.nlargest(N_QUERY).index

    calls: dict[str, Callable[[], Any]] = {
        "information_gain": lambda: spm.information_gain(X, y),
        "bmi": lambda: spm.bmi(X, y, "reference"),
        "enrich": lambda: spm.enrich(query, gene_sets, X.columns, symbols=symbols),
        "tiers": lambda: spm.tiers(gains),
        "InformationGainFilter.fit": lambda: spm.InformationGainFilter().fit(X, y),
        "BMIFilter.fit": lambda: spm.BMIFilter().fit(X, y),
        "BMIFilter.fit, three classes": lambda: spm.BMIFilter().fit(X, np.arange(len(X)) % 3),
        "find_markers, with its tables": lambda: spm.find_markers(
            X, y, symbols=symbols, gene_sets=gene_sets
        ).tables(),
    }
    seconds = {
        name: measure_best_time(call, 2 if settings.quick else 9)[0] for name, call in calls.items()
    }
    copies = {name: measure_peak_bytes(call) / X.to_numpy().nbytes for name, call in calls.items()}
    baselines = [
        ("information_gain", "Weka's command line", run_weka(X, y, gains)),
        ("bmi", "A scikit-learn regression per probe", run_regressions(X, y, settings)),
        (
            "enrich",
            "The faster filter",
            (min(seconds["bmi"], seconds["information_gain"]), ""),
        ),
    ]
    write_table(
        settings,
        "markers_speed",
        "Speed of the marker-gene filters",
        f"A generated DataFrame of {len(X)} samples x {X.shape[1]:,} probes, in log2. `enrich` "
        f"tests {N_QUERY} probes against {len(gene_sets):,} {source} sets, and maps all probes to "
        "symbols within the call. spm's times are the best of several calls, from memory.",
        [
            {
                "Call": name,
                "Time": format_duration(seconds[name]),
                "Baseline": baseline,
                "Baseline time": format_duration(result[0]),
                "Times faster": f"{result[0] / seconds[name]:,.1f}",
                "Check": result[1],
            }
            for name, baseline, result in baselines
            if result is not None
        ],
        "Weka's time is the best of its whole runs, which start Java and read an ARFF file. The "
        "regressions run on a random sample of probes, and their time is scaled to all.",
        [
            {
                "Call": name,
                "Time": format_duration(seconds[name]),
                "Peak extra memory, in matrices": f"{copies[name]:.2f}",
            }
            for name in calls
        ],
        packages=["scipy", "pandas"],
    )


def generate_cohort(rng: np.random.Generator, n_probes: int) -> tuple[pd.DataFrame, pd.Series]:
    """Probes of varied level and spread, of which one in five differs between the classes."""
    y = pd.Series(rng.permutation(np.repeat(list(CLASS_SIZES), list(CLASS_SIZES.values()))))
    values = rng.normal(
        rng.uniform(4, 12, n_probes), rng.uniform(0.2, 1, n_probes), (len(y), n_probes)
    )
    values[y == "comparison"] += rng.normal(0, 1, n_probes) * (rng.random(n_probes) < 0.2)
    return pd.DataFrame(values.round(4), columns=[f"{i}_at" for i in range(n_probes)]), y


def load_gene_sets(
    settings: Settings, rng: np.random.Generator
) -> tuple[dict[str, list[str]], str]:
    if path := settings.find_data("gene_sets/ReactomePathways.gmt"):
        return spm.read_gmt(path), "Reactome"
    sizes = rng.geometric(1 / 50, 2_500)
    members = [[f"GENE{i}" for i in rng.choice(11_000, size, replace=False)] for size in sizes]
    return {f"set {i}": genes for i, genes in enumerate(members)}, "generated"


def assign_symbols(
    rng: np.random.Generator, probes: pd.Index, gene_sets: dict[str, list[str]]
) -> pd.Series:
    genes = sorted({gene.upper() for genes in gene_sets.values() for gene in genes})
    genes += [f"OTHER{i}" for i in range(N_GENES - len(genes))]
    return pd.Series(rng.choice(genes, len(probes)).tolist(), probes)


def measure_peak_bytes(call: Callable[[], Any]) -> int:
    """Native scratch is allocated as NumPy arrays, so tracemalloc sees it."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_weka(X: pd.DataFrame, y: pd.Series, gains: pd.Series) -> tuple[float, str] | None:
    if not shutil.which("weka"):
        print("Skipped Weka: the weka command is not installed.")
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "cohort.arff"
        with path.open("w") as file:
            file.write("@relation cohort\n")
            file.writelines(f"@attribute {probe} numeric\n" for probe in X.columns)
            file.write(f"@attribute class {{{','.join(CLASS_SIZES)}}}\n@data\n")
            for row, label in zip(X.to_numpy().tolist(), y, strict=True):
                file.write(f"{','.join(map(str, row))},{label}\n")
        command = ["weka", "-m", "4g", "-c", "weka.attributeSelection.InfoGainAttributeEval"]
        command += ["--", "-i", str(path)]
        seconds, process = measure_best_time(
            lambda: subprocess.run(command, capture_output=True, text=True, check=True), 3, 15
        )
    ranking = re.findall(r"^ *([\d.]+) +\d+ (\d+_at)$", process.stdout, re.MULTILINE)
    weka_gains = pd.Series({probe: float(gain) for gain, probe in ranking})
    equal_count = int(((gains - weka_gains).abs() < 1e-4).sum())
    return seconds, f"{equal_count:,} of {len(gains):,} gains equal to 4 decimals"


def run_regressions(X: pd.DataFrame, y: pd.Series, settings: Settings) -> tuple[float, str]:
    """The time of the regressions alone, at scikit-learn's default tolerance."""
    sample = X.sample(50 if settings.quick else 2_000, axis=1, random_state=0)
    linear = 2 ** sample.to_numpy()
    columns = ((linear - linear.mean(axis=0)) / linear.std(axis=0)).T[:, :, None]
    is_comparison = (y == "comparison").to_numpy()

    def compute_tp2(**options: Any) -> list[float]:
        model = LogisticRegression(alpha=1e-15, class_weight="balanced", **options)
        outcomes = (model.fit(x, is_comparison).predict(x) == is_comparison for x in columns)
        return [
            is_correct[is_comparison].mean() * is_correct[~is_comparison].mean()
            for is_correct in outcomes
        ]

    start = time.perf_counter()
    compute_tp2()
    seconds = (time.perf_counter() - start) * X.shape[1] / sample.shape[1]
    actual = spm.bmi(sample, y, "reference", parts=True)["tp2"]
    equal_count = int(np.isclose(actual, compute_tp2(solver="newton-cg", tol=1e-10)).sum())
    return seconds, f"{equal_count:,} of {len(actual):,} TP2 equal to a fit run to convergence"
