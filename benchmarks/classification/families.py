"""Both classifiers beside other classifier families: Table 8 of Fabrègue et al. (2011)."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import spm
from benchmarks.datasets.breast import Task, describe_tasks, load_tasks
from benchmarks.harness import Settings, write_figure, write_table

THREAD_COUNT = 2
RULE_CLASSIFIERS = ["PatternClassifier", "SignatureClassifier"]
WEIGHTED_BASELINES = ["logistic regression, class-weighted", "linear SVM, class-weighted"]


def create_classifiers(n_classes: int) -> dict[str, tuple[str, Any]]:
    """Return the family and the model by name. Inputs are scaled as in Weka's counterparts."""
    stump = DecisionTreeClassifier(max_leaf_nodes=n_classes)
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)
    return {
        RULE_CLASSIFIERS[0]: ("gene order", spm.PatternClassifier()),
        RULE_CLASSIFIERS[1]: ("gene order", spm.SignatureClassifier()),
        "one threshold rule per class": ("rules", stump),
        "naive Bayes": ("Bayes", GaussianNB()),
        "logistic regression": ("functions", create_logistic(None)),
        "linear SVM": ("functions", create_svm(None)),
        "1 nearest neighbour": ("lazy", make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))),
        "5 nearest neighbours": ("lazy", make_pipeline(MinMaxScaler(), KNeighborsClassifier(5))),
        "decision tree": ("trees", tree),
        "random forest": ("trees", RandomForestClassifier()),
    }


def create_logistic(class_weight: str | None) -> Any:
    model = LogisticRegression(class_weight=class_weight, max_iter=1000)
    return make_pipeline(StandardScaler(), model)


def create_svm(class_weight: str | None) -> Any:
    return make_pipeline(MinMaxScaler(), SVC(kernel="linear", class_weight=class_weight))


def run(settings: Settings) -> None:
    tasks = load_tasks(settings, pooled=True)
    n_rounds = 1 if settings.quick else 20
    ratios = [1, 5] if settings.quick else [1, 2, 3, 4, 5]
    two_grades = [task.select_grades(1, 3) for task in tasks]
    parts: list[Any] = []
    for title, group in (("Grade 1 against grade 3", two_grades), ("Three grades", tasks)):
        parts += [f"## {title}", compare_classifiers(group, n_rounds)]
    curves = {task.name: measure_imbalance(task, ratios, n_rounds) for task in two_grades}
    parts += [
        "## Imbalanced training sets",
        "Grade 1 against grade 3. The number of grade-1 training tumours is fixed, and that of "
        "grade 3 is 1 to 5 times as large. Figures are balanced accuracy, which unlike precision "
        "and F does not move with the mix of the validation set. Two baselines are also run with "
        "class weights.",
        "![Balanced accuracy against imbalance](families.png)",
        pd.concat(curves).groupby(level=1, sort=False).mean().rename_axis("Mean of the cohorts"),
    ]
    for task in two_grades:
        heading = f"{task.name}, {get_minority_size(task, ratios)} of grade 1"
        parts.append(curves[task.name].rename_axis(heading))
    write_figure(settings, "families", plot_curves(curves), THREAD_COUNT)
    write_table(
        settings,
        "families",
        "Both classifiers beside the usual families",
        f"`spm.evaluate` over {n_rounds} rounds, with the same draws for every classifier. The "
        "baselines are scikit-learn's counterparts of Weka's families, untuned; it has no rule "
        "learner, so a tree with one leaf per class replaces it. All get the same genes, but "
        "`SignatureClassifier` selects its own from the whole matrix. A cell is recall / precision "
        "/ F, each the mean over the grades; mean recall is balanced accuracy.",
        describe_tasks(tasks),
        *parts,
        threads=THREAD_COUNT,
    )


def compare_classifiers(tasks: list[Task], n_rounds: int) -> list[dict[str, Any]]:
    rows = []
    for name, (family, model) in create_classifiers(tasks[0].y.nunique()).items():
        row, recalls = {"Family": family, "Classifier": name}, []
        for task in tasks:
            result = spm.evaluate(
                task.wrap_model(model), task.X, task.y, None, n_rounds, n_jobs=THREAD_COUNT
            )
            means = result.per_class[["recall", "precision", "f_measure"]].fillna(0).mean()
            row[task.name] = " / ".join(f"{mean:.2f}" for mean in means)
            recalls.append(result.balanced_accuracy)
        rows.append(row | {"Mean recall": np.mean(recalls)})
    return rows


def get_minority_size(task: Task, ratios: list[int]) -> int:
    """Return the largest size that leaves a third of grade 1 and a tenth of grade 3 untrained."""
    sizes = task.y.value_counts()
    return int(min(sizes[1] * 2 // 3, sizes[3] * 9 // 10 // max(ratios)))


def measure_imbalance(task: Task, ratios: list[int], n_rounds: int) -> pd.DataFrame:
    """Return balanced accuracy, classifiers x ratios."""
    models = {name: model for name, (_, model) in create_classifiers(2).items()}
    models |= dict(
        zip(WEIGHTED_BASELINES, (create_logistic("balanced"), create_svm("balanced")), strict=True)
    )
    size = get_minority_size(task, ratios)
    columns = {
        f"1:{ratio}": {
            name: spm.evaluate(
                task.wrap_model(model),
                task.X,
                task.y,
                {1: size, 3: size * ratio},
                n_rounds,
                n_jobs=THREAD_COUNT,
            ).balanced_accuracy
            for name, model in models.items()
        }
        for ratio in ratios
    }
    return pd.DataFrame(columns)


def plot_curves(curves: dict[str, pd.DataFrame]) -> Any:
    figure, axes = plt.subplots(
        1, len(curves), figsize=(3 + 2.6 * len(curves), 4.4), sharey=True, squeeze=False
    )
    figure.set_layout_engine("constrained")
    colors = dict(
        zip([*RULE_CLASSIFIERS, "naive Bayes"], ("#D55E00", "#0072B2", "#009E73"), strict=True)
    )
    for ax, (name, table) in zip(axes[0], curves.items(), strict=True):
        for model, accuracy in table.iterrows():
            if model in colors:
                style = {"color": colors[model], "marker": "o", "ms": 4, "zorder": 3}
            elif model in WEIGHTED_BASELINES:
                style, model = {"color": "0.2", "ls": "--", "lw": 1}, "class-weighted baselines"
            else:
                style, model = {"color": "0.72", "lw": 1}, "other baselines"
            ax.plot(accuracy, label=model, **style)
        ax.set(title=name, xlabel="Grade 1 : grade 3 in training")
    axes[0, 0].set_ylabel("Balanced accuracy on validation data")
    legend_lines = {line.get_label(): line for line in axes[0, 0].lines}
    figure.legend(
        legend_lines.values(), legend_lines, loc="outside upper center", ncols=5, frameon=False
    )
    return figure
