"""The section for marker genes."""

from functools import partial

import pandas as pd

from spm._validation.messages import format_count
from spm.filters.marker_tables import ClassPair, Markers
from spm.filters.scale import COUNT_SCALES
from spm.report._content import Content, FigureSpec, KeyResult, Section, build_table, draw_figure

_MAX_EXPANDED_PAIRS = 3
_MAX_PATHWAYS = 15
_MAX_FDR = 0.05
_FILTER_TITLES = {"information_gain": "information\u00a0gain", "bmi": "BMI"}


class MarkerSection(Section):
    title = "Marker genes"

    def __init__(self, markers: Markers) -> None:
        self._markers = markers

    def list_figures(self) -> dict[str, FigureSpec]:
        figures = {}
        for pair in self._markers.pairs.values():
            name = f"{pair.comparison}_vs_{pair.reference}"
            caption = f"{_format_pair(pair)}: p-values against fold changes."
            figures[f"volcano_{name}"] = FigureSpec(caption, partial(draw_figure, "volcano", pair))
            caption = f"{_format_pair(pair)}: information gain and BMI of all genes."
            figures[f"scores_{name}"] = FigureSpec(
                caption, partial(draw_figure, "pair_scores", pair)
            )
        return figures

    def build_content(self) -> Content:
        markers = self._markers
        pairs = list(markers.pairs.values())
        n_genes = format_count(len(pairs[0].scores), "gene")
        content = Content()
        content.paragraphs.append(
            f"{n_genes} were scored for {format_count(len(pairs), 'pair')} of classes, by "
            "information gain and by the Biomarker Identifier (BMI). A gene is up if it is higher "
            "in the first class of a pair."
        )
        is_collapsed = len(pairs) > _MAX_EXPANDED_PAIRS
        for pair in pairs:
            self._add_pair(content, pair, is_collapsed)
        for caption, table in (
            ("Genes per tier", markers.counts),
            ("Lowest absolute score of each tier", markers.cutoffs),
            ("Agreement of the two scores", markers.agreement),
        ):
            content.tables.append(build_table(caption, _format_headers(table), is_collapsed=True))
        content.method = (
            f"{n_genes} (scale: {markers.scale}) were scored for each pair of classes by "
            "information gain, with Fayyad and Irani's discretization, and by the Biomarker "
            "Identifier (Netzer et al. 2009). P-values are from the Mann-Whitney test, and false "
            "discovery rates (FDR) from Benjamini and Hochberg's method."
        )
        if markers.scale in COUNT_SCALES:
            content.method += " Counts were normalized by library size."
        if markers.pathways is not None:
            content.method += (
                f" The best {markers.n_query} raised and lowered genes of each score, at most, "
                "were tested separately for over-representation in gene sets by the hypergeometric "
                "test."
            )
        return content

    def _add_pair(self, content: Content, pair: ClassPair, is_collapsed: bool) -> None:
        markers, title = self._markers, _format_pair(pair)
        sizes = f"{pair.sizes[1]:,} against {pair.sizes[0]:,} samples"
        n_significant = (pair.scores["fdr"] < _MAX_FDR).sum()
        detail = f"genes with FDR < {_MAX_FDR}; {sizes}"
        content.key_results.append(KeyResult(title, f"{n_significant:,}", detail))
        for name, table in _select_pair(markers.top_genes, pair).groupby("filter", sort=False):
            caption = f"{title}: top genes by {_FILTER_TITLES[str(name)]}"
            table = _format_headers(
                table.drop(columns=["filter", "ratio", "pathways"], errors="ignore")
            )
            content.tables.append(build_table(caption, table, is_collapsed=is_collapsed))
        if markers.pathways is not None:
            table = _select_pair(markers.pathways, pair).query(f"fdr < {_MAX_FDR}")
            table = table.sort_values("fdr", kind="stable").drop(
                columns=["genes", "background_size"]
            )
            caption = f"{title}: gene sets with FDR < {_MAX_FDR}"
            content.tables.append(
                build_table(
                    caption,
                    _format_headers(table),
                    max_rows=_MAX_PATHWAYS,
                    is_collapsed=is_collapsed,
                )
            )


def _format_pair(pair: ClassPair) -> str:
    return f"{pair.comparison} against {pair.reference}"


def _select_pair(table: pd.DataFrame, pair: ClassPair) -> pd.DataFrame:
    mask = (table["reference"] == pair.reference) & (table["comparison"] == pair.comparison)
    return table[mask].drop(columns=["reference", "comparison"])


def _format_headers(table: pd.DataFrame) -> pd.DataFrame:
    if "filter" in table:
        table = table.assign(filter=table["filter"].map(_FILTER_TITLES))
    titles = {"auc": "AUC", "bmi": "BMI", "fdr": "FDR", "p_value": "p", "filter": "score"}
    return table.rename(columns=lambda name: titles.get(name, name.replace("_", " ")))
