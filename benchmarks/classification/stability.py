"""Stability against training size: Figure 2 of Fabrègue et al. (2011)."""

import matplotlib.pyplot as plt
import pandas as pd

import spm
from benchmarks.datasets.breast import describe_tasks, load_tasks
from benchmarks.harness import Settings, write_figure, write_table

THREAD_COUNT = 2


def run(settings: Settings) -> None:
    tasks = load_tasks(settings)
    options = {"sizes": [15, 25], "n_draws": 3} if settings.quick else {"n_draws": 20}
    figure, axes = plt.subplots(
        2, len(tasks), figsize=(4.6 * len(tasks), 8), squeeze=False, layout="constrained"
    )
    parts: list[str | pd.DataFrame] = []
    for task, (top_axes, bottom_axes) in zip(tasks, axes.T, strict=True):
        pattern, signature = (
            spm.stability(
                task.wrap_model(classifier), task.X, task.y, n_jobs=THREAD_COUNT, **options
            )
            for classifier in (spm.PatternClassifier(), spm.SignatureClassifier())
        )
        for table, ax, measure, name in (
            (pattern, top_axes, None, "PatternClassifier"),
            (signature, bottom_axes, "gene_overlap", "SignatureClassifier"),
        ):
            spm.plot.stability_curves(table, measure, ax=ax)
            ax.set_title(f"{name} on {task.name}\ntraining data")
        columns = {
            "Per grade": pattern["n_train"],
            "Grade": pattern["class"],
            "Frequent in all": pattern["frequent"],
            "Kept by all": pattern["kept"],
            "Pattern overlap": pattern["kept_overlap"],
            "Gene overlap": pattern["gene_overlap"],
            "Signature: kept by all": signature["kept"],
            "Signature: rule overlap": signature["kept_overlap"],
            "Signature: gene overlap": signature["gene_overlap"],
        }
        parts += [f"## {task.name}", pd.DataFrame(columns)]
    write_figure(settings, "stability", figure, THREAD_COUNT)
    write_table(
        settings,
        "stability",
        "Stability against training size",
        f"`spm.stability` with {options['n_draws']} draws of each size and both classifiers' "
        "defaults. Columns are `PatternClassifier`'s unless marked. An overlap is the fraction "
        "of one draw's kept patterns, or of their genes, that another draw has too. "
        "`SignatureClassifier` selects its own genes from the whole matrix.",
        "![Stability against training size](stability.png)",
        describe_tasks(tasks),
        *parts,
        threads=THREAD_COUNT,
    )
