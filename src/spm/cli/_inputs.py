"""Reads the cohorts that a command's options describe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import spm
from spm._validation.messages import format_count, format_values
from spm.cli._options import (
    PER_MATRIX_OPTIONS,
    Options,
    reject_options,
    select_options,
    split_commas,
)
from spm.cli._reporting import add_note

if TYPE_CHECKING:
    import pandas as pd

MATRIX_OPTIONS = ("genes_in", "annotation", "gene_column", "collapse", "decimal", "layer")
LABEL_OPTIONS = ("samples", "label", "label_map", "id_column", "samples_sheet", "classes")
_FIELD_OPTIONS = ("time", "event", "groups", "cohort")
_MAX_LISTED_CLASSES = 30


@dataclass(frozen=True)
class Cohort:
    """A matrix of samples x genes, with the sample annotations that the options request."""

    X: pd.DataFrame
    labels: pd.Series | None = None
    outcome: pd.DataFrame | None = None  # columns time and event
    covariates: pd.DataFrame | None = None
    groups: pd.Series | None = None
    cohorts: pd.Series | None = None

    @property
    def target(self) -> Any:
        """The `y` for fitting: the survival outcome if there is one, else the labels."""
        return self.labels if self.outcome is None else self.outcome

    def select_samples(self, mask: Any) -> Cohort:
        from spm._validation.matrix import check_matrix

        if mask.all():
            return self
        tables = {
            name: table.loc[mask]
            for name, table in vars(self).items()
            if table is not None and name != "X"
        }
        # pandas selects the rows of a sparse frame one column at a time.
        matrix = check_matrix(self.X, accept_sparse=True).take_rows(mask.to_numpy().nonzero()[0])
        X = matrix.to_frame().rename_axis(index=self.X.index.name, columns=self.X.columns.name)
        return Cohort(X, **tables)

    def format_summary(self) -> str:
        parts = [f"{len(self.X):,} samples x {self.X.shape[1]:,} genes"]
        for values in (self.labels, self.cohorts):
            if values is not None:
                parts.append(f"{values.name}: {format_value_counts(values)}")
        return "; ".join(parts)


def format_value_counts(values: pd.Series) -> str:
    counts = values.value_counts()
    return ", ".join(f"{name} ({counts[name]:,})" for name in sorted(counts.index, key=str))


def read_cohort(
    path: Path, options: Options, requires_labels: bool = True, keep_unlabelled: bool = False
) -> Cohort:
    """Read one matrix. Unless required, labels are read only if an option refers to them."""
    if options["samples"] is None:
        reject_options("needs --samples", "id_column", "samples_sheet")
    if bool(options.get("time")) != bool(options.get("event")):
        raise click.UsageError("--time and --event must be passed together.")
    covariate_names = split_commas(options.get("covariates", ()))
    fields = [options[name] for name in _FIELD_OPTIONS if options.get(name)] + covariate_names
    if options.get("time"):  # the samples file is then no sign that labels are expected
        requires_labels = any(options.get(name) for name in ("label", "label_map", "classes"))
    else:
        requires_labels |= any(options.get(name) for name in LABEL_OPTIONS)

    reader_options = select_options(options, "sheet", "n_jobs", *MATRIX_OPTIONS)
    if not requires_labels and not fields:
        return Cohort(select_genes(spm.read_expression(path, **reader_options), options))
    X, table = spm.read_cohort(
        path,
        options["samples"],
        label=(options["label"] or True) if requires_labels else None,
        fields=list(dict.fromkeys(fields)),
        keep_unlabelled=keep_unlabelled,
        **select_options(options, "id_column", "samples_sheet"),
        **reader_options,
    )

    def get_field(option_name: str) -> Any:
        return table[options[option_name]] if options.get(option_name) else None

    outcome = None
    if options.get("time"):
        outcome = get_field("time").to_frame("time").assign(event=get_field("event"))
    return Cohort(
        select_genes(X, options),
        labels=table.iloc[:, 0] if requires_labels else None,
        outcome=outcome,
        covariates=table[covariate_names] if covariate_names else None,
        groups=get_field("groups"),
        cohorts=get_field("cohort"),
    )


def read_training_data(paths: tuple[Path, ...], options: Options) -> Cohort:
    """Read one labelled matrix, or join several on their shared genes as named cohorts."""
    for name in PER_MATRIX_OPTIONS:
        if len(options[name]) not in (0, 1, len(paths)):
            raise click.UsageError(
                f"--{name} was passed {len(options[name])} times for "
                f"{len(paths)} expression file(s). Pass it once, or once per file."
            )
    cohorts = []
    for index, path in enumerate(paths):
        own_options = {
            name: options[name][index % len(options[name])] if options[name] else None
            for name in PER_MATRIX_OPTIONS
        }
        if own_options["annotation"] is None and any(options["annotation"]):
            own_options["gene_column"] = None  # it names a column of the annotations
        cohorts.append(read_cohort(path, options | own_options))
    cohort = cohorts[0] if len(paths) == 1 else _join_cohorts(cohorts, _name_cohorts(paths))
    cohort = apply_class_options(cohort, options)
    if cohort.labels is not None and cohort.cohorts is not None:
        _note_unshared_classes(cohort.labels, cohort.cohorts)
    return cohort


def apply_class_options(cohort: Cohort, options: Options) -> Cohort:
    """Apply --map, and then --classes."""
    if cohort.labels is None:
        return cohort
    cohort = replace(cohort, labels=map_labels(cohort.labels, options))
    if options.get("classes"):
        assert cohort.labels is not None
        classes = resolve_classes(options["classes"], cohort.labels)
        cohort = cohort.select_samples(cohort.labels.isin(classes))
    return cohort


def map_labels(labels: pd.Series, options: Options) -> pd.Series:
    if not options["label_map"]:
        return labels
    from spm.evaluation import _calls

    return _unify_spellings(_calls.map_labels(labels, options["label_map"]))


def resolve_classes(texts: tuple[str, ...], labels: pd.Series) -> list[Any]:
    """Return the classes that `texts` name, in that order. A class name may contain a comma."""
    from spm._validation.identifiers import resolve_identifiers

    classes = labels.dropna().unique().tolist()
    names = []
    for text in texts:
        is_one_name = resolve_identifiers([text], classes)[0] >= 0
        names += [text] if is_one_name else split_commas((text,))
    indices = resolve_identifiers(names, classes, one_to_one=False).tolist()
    if -1 in indices:
        raise click.ClickException(
            f"{labels.name!r} has no class {names[indices.index(-1)]!r}. It has "
            f"{format_values(sorted(map(str, classes)), _MAX_LISTED_CLASSES)}."
        )
    return [classes[index] for index in dict.fromkeys(indices)]


def select_genes(X: pd.DataFrame, options: Options) -> pd.DataFrame:
    # Each list imposes its own gene order. They are applied in reverse so that the first prevails.
    for path in reversed(options.get("genes", ())):
        X = X[spm.read_genes(path, X.columns)]
    return X


def _unify_spellings(labels: pd.Series) -> pd.Series:
    """Give each class one spelling, since labels from two sources may have 3 beside "3"."""
    import pandas as pd

    from spm._validation.labels import encode_labels

    classes, codes = encode_labels(labels.to_numpy(object))
    names = [*classes.tolist(), None]  # the code -1 selects None
    return pd.Series([names[code] for code in codes], labels.index, object, labels.name)


def _note_unshared_classes(labels: pd.Series, cohorts: pd.Series) -> None:
    """Cohorts that spell their classes differently would otherwise only fail as confounded."""
    if cohorts.nunique() < 2:
        return
    for name in cohorts.unique():
        own_labels = labels[cohorts == name].dropna()
        if not own_labels.isin(labels[cohorts != name]).any():
            add_note(
                f"No other cohort has a class of {name} ({format_values(own_labels.unique())}). "
                "If these are other names of the same classes, translate them with --map."
            )


def _name_cohorts(paths: tuple[Path, ...]) -> list[str]:
    """Name each cohort after its file or, if file names repeat, its directory or its path."""
    for names in (
        [path.name.partition(".")[0] for path in paths],
        [path.absolute().parent.name for path in paths],
        [str(path) for path in paths],
    ):
        if len(set(names)) == len(names):
            return names
    raise click.UsageError("An expression file was passed twice.")


def _join_cohorts(cohorts: list[Cohort], names: list[str]) -> Cohort:
    import numpy as np
    import pandas as pd

    from spm._validation.identifiers import resolve_identifiers

    reject_options("does not go with several expression files, which are the cohorts", "cohort")
    genes = cohorts[0].X.columns
    column_indices = np.array([resolve_identifiers(genes, c.X.columns.tolist()) for c in cohorts])
    is_shared = (column_indices >= 0).all(axis=0)
    if not is_shared.any():
        examples = "; ".join(
            f"{name} has {format_values(cohort.X.columns, 3)}"
            for name, cohort in zip(names, cohorts, strict=True)
        )
        raise click.ClickException(
            f"The cohorts share no gene: {examples}. Map probes to genes with --annotation."
        )
    add_note(f"Using the {format_count(int(is_shared.sum()), 'gene')} that all cohorts measure.")

    sizes = [len(cohort.X) for cohort in cohorts]
    cohort_names = np.repeat(names, sizes)
    sample_ids = pd.Index([sample for cohort in cohorts for sample in cohort.X.index])
    if not sample_ids.is_unique:
        sample_ids = pd.Index(map("{}/{}".format, cohort_names, sample_ids, strict=True))

    def concatenate(parts: list[Any]) -> Any:
        return None if parts[0] is None else pd.concat(parts).set_axis(sample_ids)

    matrices = [
        cohort.X.iloc[:, indices[is_shared]].set_axis(genes[is_shared], axis=1)
        for cohort, indices in zip(cohorts, column_indices, strict=True)
    ]
    labels = concatenate([cohort.labels for cohort in cohorts])
    if cohorts[0].labels is not None:
        labels = _unify_spellings(labels.rename(cohorts[0].labels.name))
    return Cohort(
        concatenate(matrices),
        labels=labels,
        outcome=concatenate([cohort.outcome for cohort in cohorts]),
        groups=concatenate([cohort.groups for cohort in cohorts]),
        cohorts=pd.Series(cohort_names, sample_ids, name="cohort"),
    )
