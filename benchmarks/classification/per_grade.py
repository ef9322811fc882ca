"""Recall, precision, F and genes per grade: Table 7 of Fabrègue et al. (2011)."""

import spm
from benchmarks.datasets.breast import describe_tasks, load_tasks
from benchmarks.harness import Settings, write_table

THREAD_COUNT = 2


def run(settings: Settings) -> None:
    tasks = load_tasks(settings)
    n_rounds = 3 if settings.quick else 50
    parts = []
    for classifier in (spm.PatternClassifier(), spm.SignatureClassifier()):
        by_grade, overall = [], []
        for task in tasks:
            model = task.wrap_model(classifier)
            result = spm.evaluate(model, task.X, task.y, n_rounds=n_rounds, n_jobs=THREAD_COUNT)
            by_grade += [
                {
                    "Cohort": task.name,
                    "Grade": row.Index,
                    "Recall": row.recall,
                    "Precision": row.precision,
                    "F": row.f_measure,
                    "sd of F": row.f_measure_sd,
                    "Genes": f"{row.n_genes:.1f}",
                }
                for row in result.per_class.itertuples()
            ]
            means, stds = result.summary["value"], result.summary["sd"]
            overall.append(
                {
                    "Cohort": task.name,
                    "Training per grade": result.rounds["n_train"].iloc[0] // 3,
                    "Balanced accuracy": result.balanced_accuracy,
                    "sd": stds["balanced_accuracy"],
                    "Ties": f"{means['tie_rate']:.1%}",
                    "Genes, all grades": f"{means['n_genes']:.1f}",
                }
            )
        parts += [f"## {type(classifier).__name__}", by_grade, overall]
    write_table(
        settings,
        "per_grade",
        "Recall, precision and F per grade",
        f"`spm.evaluate` over {n_rounds} rounds, with the classifiers' defaults. Each round "
        "trains on two-thirds of the smallest grade's size from every grade, and validates on the "
        "rest. Few grade-1 tumours are then left, which lowers their precision. Genes are the "
        "mean number in a round's rules. `SignatureClassifier` selects genes from the whole "
        "matrix.",
        describe_tasks(tasks),
        *parts,
        threads=THREAD_COUNT,
    )
