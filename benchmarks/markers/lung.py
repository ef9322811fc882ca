"""The tables and figures of Netzer et al. (2009), on public lung cohorts."""

import pandas as pd

import spm
from benchmarks.harness import BUNDLED, Cohort, Settings, load_cohort, write_figure, write_table

CLASSES = {
    "lung_bhattacharjee": ["NL", "AD", "SQ", "SCLC", "COID"],
    "lung_ccle": [
        "adenocarcinoma",
        "squamous_cell_carcinoma",
        "large_cell_carcinoma",
        "small_cell_carcinoma",
    ],
}
PLOTTED_PAIRS = {
    "lung_bhattacharjee": ("AD", "SQ"),
    "lung_ccle": ("adenocarcinoma", "small_cell_carcinoma"),
}
N_TOP = 3


def run(settings: Settings) -> None:
    reactome = settings.find_data("gene_sets/ReactomePathways.gmt")
    gene_sets = spm.read_gmt(reactome) if reactome else None
    cohorts = [cohort for name in CLASSES if (cohort := load_cohort(settings, name))]
    if not cohorts:
        write_report(settings, load_cohort(settings, BUNDLED), None)
    for cohort in cohorts:
        write_report(settings, cohort, gene_sets)


def write_report(
    settings: Settings, cohort: Cohort, gene_sets: dict[str, list[str]] | None
) -> None:
    X, y = cohort.get_labelled_samples()
    classes = CLASSES.get(cohort.name)
    markers = spm.find_markers(
        X, y, classes=classes, symbols=cohort.symbols, gene_sets=gene_sets, n_top=N_TOP
    )
    one_bit = spm.find_markers(X, y, classes=classes, highest_gain=1)
    clustered = spm.find_markers(X, y, classes=classes, gain_tiers="kmeans")
    name = f"markers_{cohort.name}"
    plotted_pair = markers[PLOTTED_PAIRS.get(cohort.name) or next(iter(markers.pairs))]
    write_figure(settings, name, spm.plot.pair_scores(plotted_pair), dpi=90)

    sizes = y.value_counts()[classes or slice(None)]
    top = markers.top_genes.drop(columns=["rank", "ratio"]).round({"bmi": 0})
    top = top.drop(columns=["auc", "p_value"]).assign(fdr=top["fdr"].map("{:.2g}".format))
    parts = [
        f"{X.shape[1]:,} genes on the {markers.scale} scale; samples: "
        f"{', '.join(f'{label} {n}' for label, n in sizes.items())}. The cell-line data of "
        "Netzer et al. (2009) is not available, so these are their tables on other data.",
        f"![Scores and tiers of one pair]({name}.png)",
        "## Cut-offs, and genes per tier",
        "Each cell gives the cut-off, and the number of genes in brackets.",
        "### BMI, by k-means",
        make_tier_table(markers, "bmi"),
        "### Information gain, by fractions of H(class)",
        make_tier_table(markers, "information_gain"),
        "### Information gain, by fractions of 1 bit, as in Netzer et al.",
        make_tier_table(one_bit, "information_gain"),
        "### Information gain, by k-means",
        make_tier_table(clustered, "information_gain"),
        "## Agreement of the filters",
        markers.agreement,
        "## Top genes",
        select_first_pathway(top.astype({"bmi": "Int64"})),
    ]
    if markers.pathways is not None:
        best = markers.pathways.groupby(
            ["reference", "comparison", "filter", "direction"], sort=False
        ).head(1)
        parts += [
            f"## The top Reactome pathway of the {markers.n_query} best genes in each direction",
            best.drop(columns=["genes", "fold"]).assign(
                p_value=best["p_value"].map("{:.2g}".format), fdr=best["fdr"].map("{:.2g}".format)
            ),
        ]
    write_table(settings, name, f"Marker genes of {cohort.name}", *parts, packages=["scipy"])


def make_tier_table(markers: spm.Markers, score: str) -> list[dict[str, object]]:
    rows = []
    for (reference, comparison), pair in markers.pairs.items():
        tiers = pair.tiers[score]
        cells = {
            tier: f"{format_cutoff(cutoff)} ({tiers.counts[tier]:,})"
            for tier, cutoff in tiers.cutoffs.dropna().items()
        }
        rows.append(
            {"reference": reference, "comparison": comparison}
            | cells
            | {
                "uninformative": tiers.counts["uninformative"],
                "no score": tiers.labels.isna().sum(),
            }
        )
    return rows


def format_cutoff(cutoff: float) -> str:
    return f"{cutoff:,.0f}" if cutoff >= 10 else f"{cutoff:.3f}" if cutoff else "> 0"


def select_first_pathway(top: pd.DataFrame) -> pd.DataFrame:
    if "pathways" not in top:
        return top
    return top.assign(pathway=top["pathways"].str.split("; ").str[0]).drop(columns="pathways")
