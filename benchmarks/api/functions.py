"""Every public function at three sizes: its time, its peak memory, and how soon Ctrl-C stops it."""

import inspect
import re
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from copy import copy
from functools import partial as call
from pathlib import Path

import spm
from benchmarks.datasets.workloads import PANEL_SIZE, SIZES, Workload
from benchmarks.harness import (
    Settings,
    format_duration,
    format_megabytes,
    format_ratio,
    measure_best_time,
    write_table,
)
from benchmarks.harness.resource_usage import measure_call

Database, plot = spm.SequenceDatabase, spm.plot
TRIVIAL_FUNCTIONS = {"cluster", "instruction_set", "instruction_sets", "new_axis"}


def prepare_figure(draw: Callable, *arguments: object, **options: object) -> Callable[[], None]:
    return lambda: draw(*arguments, ax=plot.new_axis(), **options).figure.draw_without_rendering()


def prepare_tables(evaluation: spm.Evaluation) -> Callable[[], object]:
    """The tables are cached, so each call gets a copy of the evaluation without that cache."""
    uncached = copy(evaluation)
    return lambda: copy(uncached).tables()


def prepare_pair_figure(workload: Workload) -> Callable[[], None]:
    from matplotlib.figure import Figure

    pair = workload.pair
    return lambda: plot.save_figure(
        plot.pair_scores(pair, figure=Figure()), workload.directory / "pair.png"
    )


# Each entry prepares its inputs, and returns the call to measure.
CALLS: dict[str, Callable[[Workload], Callable[[], object]]] = {
    "`from_expression`, groups of 42, gap 0.1": lambda workload: call(
        Database.from_expression, workload.X, 0.1, 42
    ),
    "`from_sequences`": lambda workload: call(Database.from_sequences, workload.sequences),
    "`from_events`": lambda workload: call(
        Database.from_events, workload.events, "sample", "time", "item"
    ),
    "`take`, half the clicks": lambda workload: call(
        workload.click_database.take, range(0, len(workload.click_database), 2)
    ),
    "`mine`, panel": lambda workload: call(spm.mine, workload.expression_database, 0.4),
    "`mine`, panel, closed": lambda workload: call(
        spm.mine, workload.expression_database, 0.4, kind="closed"
    ),
    "`mine`, clicks": lambda workload: call(spm.mine, workload.click_database, 0.02),
    "`mine`, clicks, closed": lambda workload: call(
        spm.mine, workload.click_database, 0.02, kind="closed"
    ),
    "`mine`, clicks, maximal": lambda workload: call(
        spm.mine, workload.click_database, 0.02, kind="maximal"
    ),
    "`mine`, clicks, top 100": lambda workload: call(spm.mine, workload.click_database, top_k=100),
    "`mine`, clicks, max_gap 2": lambda workload: call(
        spm.mine, workload.click_database, 0.02, max_gap=2
    ),
    "`mine`, clicks, max_time_gap 2": lambda workload: call(
        spm.mine, workload.click_database, 0.02, max_time_gap=2
    ),
    "`mine_rules`, clicks": lambda workload: call(spm.mine_rules, workload.click_database, 0.02),
    "`count`, panel": lambda workload: call(spm.count, workload.expression_database, 0.4),
    "`rank_patterns`, panel": lambda workload: call(
        spm.rank_patterns, workload.expression_database, workload.y
    ),
    "`contains`, panel, 10,000 patterns": lambda workload: call(
        spm.contains, workload.expression_database, workload.gene_patterns
    ),
    "`contains`, clicks, 100 patterns": lambda workload: call(
        spm.contains, workload.click_database, workload.click_patterns
    ),
    "`matches`, panel": lambda workload: call(
        spm.matches, workload.expression_database, workload.gene_patterns[-1]
    ),
    "`matches`, clicks": lambda workload: call(
        spm.matches, workload.click_database, workload.click_patterns[-1]
    ),
    "`PatternSet.to_frame`, a pattern per sequence": lambda workload: (
        workload.many_patterns.to_frame
    ),
    "Iterating over them": lambda workload: call(list, workload.many_patterns),
    "`write_patterns` of them": lambda workload: call(
        spm.write_patterns, workload.many_patterns, workload.directory / "p.tsv"
    ),
    "`PatternFeatures.fit`, clicks": lambda workload: call(
        spm.PatternFeatures(0.05).fit, workload.sequences
    ),
    "`PatternFeatures.transform`": lambda workload: call(
        workload.features.transform, workload.sequences
    ),
    "`PatternClassifier.fit`, panel": lambda workload: call(
        spm.PatternClassifier().fit, workload.panel, workload.y
    ),
    "`PatternClassifier.calls`": lambda workload: call(workload.pattern_model.calls, workload.X),
    "`PatternClassifier.explain`": lambda workload: call(
        workload.pattern_model.explain, workload.X
    ),
    "`SignatureClassifier.fit`": lambda workload: call(
        spm.SignatureClassifier().fit, workload.X, workload.y
    ),
    "`SignatureClassifier.calls`": lambda workload: call(workload.signature.calls, workload.X),
    "`SignatureClassifier.predict_proba`": lambda workload: call(
        workload.signature.predict_proba, workload.X
    ),
    "`SignatureClassifier.explain`": lambda workload: call(workload.signature.explain, workload.X),
    "`SignatureClassifier.drift`": lambda workload: call(workload.signature.drift, workload.X),
    "`SurvivalSignature.fit`": lambda workload: call(
        spm.SurvivalSignature().fit, workload.X, workload.outcome
    ),
    "`save_model`": lambda workload: call(
        spm.save_model, workload.signature, workload.directory / "saved.json"
    ),
    "`load_model`": lambda workload: call(spm.load_model, workload.model_file),
    "`evaluate`, signature, 5 rounds": lambda workload: call(
        spm.evaluate, spm.SignatureClassifier(), workload.X, workload.y, n_rounds=5
    ),
    "`evaluate`, patterns, panel, 5 rounds": lambda workload: call(
        spm.evaluate, spm.PatternClassifier(), workload.panel, workload.y, n_rounds=5
    ),
    "`Evaluation.tables`, 50 rounds": lambda workload: prepare_tables(workload.evaluation),
    "`stability`, panel, 5 draws": lambda workload: call(
        spm.stability,
        spm.PatternClassifier(),
        workload.panel,
        workload.y,
        [len(workload.y) // 4],
        5,
    ),
    "`score_calls`": lambda workload: call(spm.score_calls, workload.calls, workload.y),
    "`compare_predictions`": lambda workload: call(
        spm.compare_predictions, workload.calls, workload.calls, workload.y
    ),
    "`analyze_survival`": lambda workload: call(
        spm.analyze_survival, workload.calls, workload.outcome
    ),
    "`write_report`, evaluation": lambda workload: call(
        spm.write_report, workload.evaluation, workload.directory / "report.html"
    ),
    "`normalize_counts`, panel": lambda workload: call(
        spm.normalize_counts, (2**workload.panel).round()
    ),
    "`information_gain`": lambda workload: call(spm.information_gain, workload.X, workload.y),
    "`bmi`": lambda workload: call(spm.bmi, workload.X, workload.y, "a", "b"),
    "`class_entropy`": lambda workload: call(spm.class_entropy, workload.y),
    "`expression_scale`": lambda workload: call(spm.expression_scale, workload.X),
    "`InformationGainFilter.fit`": lambda workload: call(
        spm.InformationGainFilter().fit, workload.X, workload.y
    ),
    "`BMIFilter.fit`": lambda workload: call(spm.BMIFilter().fit, workload.X, workload.y),
    "`BMIFilter.transform`": lambda workload: call(workload.gene_filter.transform, workload.X),
    "`tiers`": lambda workload: call(spm.tiers, workload.pair.scores["bmi"]),
    "`enrich`": lambda workload: call(
        spm.enrich, workload.genes[::50], workload.gene_sets, workload.genes
    ),
    "`find_markers`, 3 pairs": lambda workload: call(
        spm.find_markers, workload.X, workload.y, gene_sets=workload.gene_sets
    ),
    "`file_format`": lambda workload: call(spm.file_format, workload.matrix_file),
    "`file_kind`": lambda workload: call(spm.file_kind, workload.matrix_file),
    "`inspect_file`": lambda workload: call(spm.inspect_file, workload.matrix_file),
    "`read_expression`": lambda workload: call(spm.read_expression, workload.matrix_file),
    "`read_cohort`": lambda workload: call(
        spm.read_cohort, workload.matrix_file, workload.samples_file
    ),
    "`read_samples`": lambda workload: call(spm.read_samples, workload.samples_file),
    "`read_annotation`": lambda workload: call(spm.read_annotation, workload.annotation_file),
    "`read_genes`": lambda workload: call(spm.read_genes, workload.panel_file, workload.genes),
    "`read_gmt`": lambda workload: call(spm.read_gmt, workload.gene_sets_file),
    "`read_events`": lambda workload: call(spm.read_events, workload.events_file),
    "`read_spmf`": lambda workload: call(spm.read_spmf, workload.sequences_file),
    "`collapse_probes`": lambda workload: call(
        spm.collapse_probes, workload.X, workload.annotation
    ),
    "`write_table`, panel": lambda workload: call(
        spm.write_table, workload.panel, workload.directory / "table.tsv"
    ),
    "`load_breast_grade`": lambda workload: spm.datasets.load_breast_grade,
    "`load_breast_clinical`": lambda workload: spm.datasets.load_breast_clinical,
    "`rule_heatmap`": lambda workload: prepare_figure(
        plot.rule_heatmap, workload.signature, workload.X, workload.y, data="training"
    ),
    "`explanation`": lambda workload: prepare_figure(
        plot.explanation, workload.signature, workload.X, "S0", data="training"
    ),
    "`confusion_matrix`": lambda workload: prepare_figure(
        plot.confusion_matrix, workload.evaluation
    ),
    "`roc_curves`": lambda workload: prepare_figure(plot.roc_curves, workload.evaluation),
    "`stability_curves`": lambda workload: prepare_figure(
        plot.stability_curves, workload.stability
    ),
    "`ranked_scores`": lambda workload: prepare_figure(
        plot.ranked_scores, workload.pair.tiers["bmi"]
    ),
    "`score_histogram`": lambda workload: prepare_figure(
        plot.score_histogram, workload.pair.tiers["bmi"]
    ),
    "`calibration`": lambda workload: prepare_figure(plot.calibration, workload.evaluation),
    "`gene_pair`": lambda workload: prepare_figure(
        plot.gene_pair, workload.X, workload.y, workload.signature
    ),
    "`kaplan_meier`": lambda workload: prepare_figure(
        plot.kaplan_meier, spm.analyze_survival(workload.calls, workload.outcome)
    ),
    "`pattern_tree`": lambda workload: prepare_figure(plot.pattern_tree, workload.click_patterns),
    "`volcano`": lambda workload: prepare_figure(plot.volcano, workload.pair),
    "`pair_scores` and `save_figure`": prepare_pair_figure,
}


def find_untimed_names() -> list[str]:
    """The public functions and estimators that `CALLS` lacks."""
    timed = set(re.findall(r"`(\w+)", " ".join(CALLS))) | TRIVIAL_FUNCTIONS
    return [
        name
        for module in (spm, spm.datasets, plot)
        for name in module.__all__
        if name not in timed
        and (
            inspect.isfunction(value := getattr(module, name)) or hasattr(value, "__sklearn_tags__")
        )
        and not inspect.isabstract(value)
    ]


def measure_interrupt_latency(work: Callable[[], object], delay: float) -> str:
    """The time from a Ctrl-C, sent `delay` seconds into `work`, until the caller sees it."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    interrupt_time = time.perf_counter() + delay
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            work()
        return "ignored"
    except KeyboardInterrupt:
        return format_duration(time.perf_counter() - interrupt_time)
    finally:
        signal.signal(signal.SIGALRM, previous)


def measure_time_and_memory(work: Callable[[], object]) -> tuple[float, int]:
    seconds, added_bytes = measure_call(work)[:2]
    if seconds < 1:
        seconds = min(seconds, measure_best_time(work, repeats=3, budget=0.1)[0])
    return seconds, added_bytes


def run(settings: Settings) -> None:
    sizes = SIZES[:1] if settings.quick else SIZES
    rows = {name: {"Call": name} for name in CALLS}
    previous_seconds: dict[str, float] = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
            workload = Workload(size, Path(directory))
            for name, prepare in CALLS.items():
                work = prepare(workload)
                seconds, added_bytes = (
                    measure_call(work)[:2] if settings.quick else measure_time_and_memory(work)
                )
                rows[name] |= {
                    size.name: format_duration(seconds),
                    f"{size.name}, memory": format_megabytes(added_bytes),
                }
                if size is SIZES[-1]:
                    rows[name]["Growth"] = format_ratio(seconds / previous_seconds[name])
                    if seconds > 0.5:
                        rows[name]["Ctrl-C"] = measure_interrupt_latency(work, min(seconds / 3, 1))
                previous_seconds[name] = seconds
    write_table(
        settings,
        "interface",
        "Every public function at three sizes",
        "\n".join(f"- {size}." for size in sizes),
        f"Inputs are generated. A panel is the first {PANEL_SIZE} genes; other calls use the whole "
        "float64 matrix. Memory is the peak that the call adds. Growth is the time at ten times "
        "the size over the usual time. Ctrl-C is how long the call continues after an interrupt "
        "sent while it runs on the largest input.",
        list(rows.values()),
        f"Not timed: {', '.join(find_untimed_names())}." if find_untimed_names() else "",
        packages=["pandas"],
    )
