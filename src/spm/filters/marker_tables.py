"""The results of `find_markers`, and the tables derived from them."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spm._validation.messages import format_values
from spm._validation.parameters import check_choice
from spm.filters.scale import COUNT_SCALES
from spm.filters.tiering import Tiers

PATHWAYS_PER_GENE = 3
_PAIR = ["reference", "comparison"]
_PAIR_AND_FILTER = [*_PAIR, "filter"]
_TOP_GENE_COLUMNS = [
    *("symbol", "direction", "tier", "information_gain", "bmi", "ratio"),
    *("log2_fold_change", "auc", "p_value", "fdr"),
]


@dataclass(frozen=True, eq=False, repr=False)
class ClassPair:
    """Both filters' results for `comparison` against `reference`.

    The dicts are by filter: "information_gain" or "bmi".

    Attributes
    ----------
    reference : label
        The baseline class.
    comparison : label
        The class that "up" and "down" refer to.
    sizes : tuple
        The numbers of samples of both, in that order.
    scores : DataFrame
        One row per gene, in column order: both scores, their tiers, the BMI's components,
        `log2_fold_change`, `auc`, `p_value` and `fdr`.
    tiers : dict
        Each filter's `Tiers`.
    pathways : dict
        The whole `enrich` table of each filter's best genes in both directions together, if gene
        sets were passed.
    gene_pathways : dict
        For each filter's top genes, all sets that contain them, most enriched first in the gene's
        direction.
    directional_pathways : dict
        For each filter, {"up": table, "down": table}: the whole `enrich` tables of the best raised
        and the best lowered genes.
    """

    reference: Hashable
    comparison: Hashable
    sizes: tuple[int, int]
    scores: pd.DataFrame
    tiers: dict[str, Tiers]
    pathways: dict[str, pd.DataFrame] = field(default_factory=dict)
    gene_pathways: dict[str, dict[Hashable, tuple[Hashable, ...]]] = field(default_factory=dict)
    directional_pathways: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)

    def best(self, by: str) -> NDArray[np.intp]:
        """The rows of `scores` that filter `by` finds informative, best first.

        The other filter breaks ties.

        Parameters
        ----------
        by : str
            "information_gain" or "bmi".
        """
        check_choice("by", by, self.tiers)
        [other] = (tiers for name, tiers in self.tiers.items() if name != by)
        rows = self.tiers[by].positions("tertiary")
        magnitudes = [np.abs(tiers.scores.to_numpy()[rows]) for tiers in (other, self.tiers[by])]
        return rows[np.lexsort(np.negative(magnitudes))]

    def _get_pathway_table(self, filter_name: str, direction: Any) -> pd.DataFrame:
        """A gene with equal averages has no direction, and gets the table of both directions."""
        return self.directional_pathways[filter_name].get(direction, self.pathways[filter_name])

    def __repr__(self) -> str:
        return (
            f"<ClassPair: {self.comparison!r} ({self.sizes[1]} samples) against "
            f"{self.reference!r} ({self.sizes[0]}), {len(self.scores):,} genes>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Markers:
    """The result of `find_markers`, printed as a summary.

    `markers[reference, comparison]` is a pair.
    Each table starts with the columns `reference` and `comparison`.

    Attributes
    ----------
    pairs : dict
        {(reference, comparison): `ClassPair`}.
    scale : str
        The scale of the values. Counts were normalized by library size.
    n_top : int
        The maximum number of genes that `top_genes` lists for each pair and filter.
    n_query : int
        The maximum number of genes in a pathway query, and in a comparison in `agreement`.
    """

    pairs: dict[tuple[Hashable, Hashable], ClassPair]
    scale: str
    n_top: int
    n_query: int

    def __getitem__(self, pair: tuple[Hashable, Hashable]) -> ClassPair:
        if pair not in self.pairs:
            raise KeyError(f"No pair {pair!r}. The pairs are {format_values(self.pairs, 10)}.")
        return self.pairs[pair]

    def __iter__(self) -> Iterator[tuple[Hashable, Hashable]]:
        return iter(self.pairs)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Every gene of every pair: both scores and tiers, the fold change and its significance."""
        frames = {key: pair.scores for key, pair in self.pairs.items()}
        return pd.concat(frames, names=_PAIR).reset_index()

    @cached_property
    def cutoffs(self) -> pd.DataFrame:
        """The absolute score at which each tier starts, for each pair and filter."""
        return self._tabulate_tiers(lambda tiers: tiers.cutoffs.to_dict())

    @cached_property
    def counts(self) -> pd.DataFrame:
        """The genes in each tier, and those without a score, for each pair and filter."""
        return self._tabulate_tiers(
            lambda tiers: tiers.counts.to_dict() | {"no_score": tiers.labels.isna().sum()}
        )

    @cached_property
    def top_genes(self) -> pd.DataFrame:
        """Each filter's best genes, with their statistics and their most enriched pathways."""
        return self._concatenate_tables(self._make_top_gene_table)

    @cached_property
    def pathways(self) -> pd.DataFrame | None:
        """The `enrich` rows with an overlap, by `direction`; None without gene sets."""
        if not next(iter(self.pairs.values())).pathways:
            return None
        return self._concatenate_tables(_make_pathway_table)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """How far the two filters agree on each pair.

        `spearman` correlates the gain with the absolute BMI over all genes that have both.
        `both`, `gain_only` and `bmi_only` count the informative genes, and `top_shared` is
        the fraction of genes common to both filters' `top_size` best: `n_query`, or fewer if one
        filter has fewer informative genes.
        """
        return pd.DataFrame(
            [_compute_agreement(pair, self.n_query) for pair in self.pairs.values()]
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """All tables by name, ready to be written without their index."""
        names = ("scores", "cutoffs", "counts", "top_genes", "agreement", "pathways")
        return {name: table for name in names if (table := getattr(self, name)) is not None}

    def _tabulate_tiers(self, make_row: Callable[[Tiers], dict[Any, Any]]) -> pd.DataFrame:
        return pd.DataFrame(
            dict(zip(_PAIR_AND_FILTER, (*key, filter_name), strict=True)) | make_row(tiers)
            for key, pair in self.pairs.items()
            for filter_name, tiers in pair.tiers.items()
        )

    def _concatenate_tables(
        self, make_table: Callable[[ClassPair, str], pd.DataFrame]
    ) -> pd.DataFrame:
        frames = {
            (*key, filter_name): make_table(pair, filter_name)
            for key, pair in self.pairs.items()
            for filter_name in pair.tiers
        }
        non_empty_frames = {key: frame for key, frame in frames.items() if len(frame)}
        return pd.concat(non_empty_frames or frames, names=_PAIR_AND_FILTER).reset_index()

    def _make_top_gene_table(self, pair: ClassPair, filter_name: str) -> pd.DataFrame:
        rows = pair.best(filter_name)[: self.n_top]
        table = pair.scores.iloc[rows].assign(tier=pair.tiers[filter_name].labels.array[rows])
        table = table.filter(_TOP_GENE_COLUMNS).reset_index()
        if pair.pathways:
            all_set_names = pair.gene_pathways[filter_name].values()
            table["pathways"] = [
                _format_pathways(set_names, pair._get_pathway_table(filter_name, direction))
                for set_names, direction in zip(all_set_names, table["direction"], strict=True)
            ]
        return table.set_axis(pd.RangeIndex(1, len(rows) + 1, name="rank"))

    def __repr__(self) -> str:
        gene_count = len(next(iter(self.pairs.values())).scores)
        sections = {
            "Cut-offs": self.cutoffs,
            "Genes per tier": self.counts,
            "Genes at FDR < 0.05": self._count_significant_genes(),
            "Agreement of the filters": self.agreement,
            "Best genes (+ is higher in the comparison)": self._summarize_best_genes(),
        }
        if self.pathways is not None:
            keys = [*_PAIR_AND_FILTER, "direction"]
            best_pathways = self.pathways.groupby(keys, sort=False).head(1)
            sections["Most enriched pathway"] = best_pathways[[*keys, "fdr", "gene_set"]]
        class_descriptions = {
            label: f"{label} ({size:,})"
            for key, pair in self.pairs.items()
            for label, size in zip(key, pair.sizes, strict=True)
        }
        scale_description = f"{self.scale} values"
        if self.scale in COUNT_SCALES:
            scale_description = f"{self.scale} and normalized by library size (CPM)"
        heading = (
            f"Markers among {gene_count:,} genes, read as {scale_description}\n"
            f"Classes (samples): {', '.join(class_descriptions.values())}"
        )
        tables = (f"{title}\n{_format_table(table)}" for title, table in sections.items())
        return "\n\n".join([heading, *tables])

    def _count_significant_genes(self) -> pd.DataFrame:
        """Count by the direction of the test. Outliers can move a mean the other way."""
        rows = []
        for key, pair in self.pairs.items():
            aucs = pair.scores["auc"][pair.scores["fdr"] < 0.05]
            rows.append((*key, (aucs > 0.5).sum(), (aucs < 0.5).sum()))
        return pd.DataFrame(rows, columns=[*_PAIR, "up", "down"])

    def _summarize_best_genes(self) -> pd.DataFrame:
        top = self.top_genes[self.top_genes["rank"] <= 5]
        names = top["symbol"].combine_first(top["gene"]) if "symbol" in top else top["gene"]
        signs = top["direction"].astype(object).map({"up": "+", "down": "-"}).fillna("")
        top = top.assign(genes=[f"{sign}{name}" for sign, name in zip(signs, names, strict=True)])
        return top.groupby(_PAIR_AND_FILTER, sort=False)["genes"].agg(" ".join).reset_index()


def _format_pathways(set_names: tuple[Hashable, ...], table: pd.DataFrame) -> str:
    rows: list[Any] = [table.index.get_loc(name) for name in set_names[:PATHWAYS_PER_GENE]]
    return "; ".join(f"{name} (FDR {fdr:.2g})" for name, fdr in table["fdr"].iloc[rows].items())


def _make_pathway_table(pair: ClassPair, filter_name: str) -> pd.DataFrame:
    tables = []
    for direction, table in pair.directional_pathways[filter_name].items():
        table = table[table["overlap"] > 0]
        gene_lists = ["; ".join(genes) for genes in table["genes"]]
        tables.append(table.assign(genes=pd.array(gene_lists, "str"), direction=direction))
    return pd.concat(tables)[["direction", *pair.pathways[filter_name].columns]]


def _compute_agreement(pair: ClassPair, n_query: int) -> dict[str, Any]:
    gain_rows, bmi_rows = pair.best("information_gain"), pair.best("bmi")
    shared_count = len(np.intersect1d(gain_rows, bmi_rows, assume_unique=True))
    top_size = min(n_query, len(gain_rows), len(bmi_rows))
    top_shared_count = len(np.intersect1d(gain_rows[:top_size], bmi_rows[:top_size]))
    magnitudes = pair.scores[["information_gain", "bmi"]].abs()
    return {
        "reference": pair.reference,
        "comparison": pair.comparison,
        "spearman": magnitudes.corr("spearman").iat[0, 1],
        "both": shared_count,
        "gain_only": len(gain_rows) - shared_count,
        "bmi_only": len(bmi_rows) - shared_count,
        "top_size": top_size,
        "top_shared": top_shared_count / top_size if top_size else np.nan,
    }


def _format_table(table: pd.DataFrame) -> str:
    if table.empty:
        return "None."
    return table.to_string(
        index=False,
        na_rep="",
        max_rows=60,
        float_format=lambda value: f"{value:.3g}" if value < 100 else f"{value:.0f}",
    )
