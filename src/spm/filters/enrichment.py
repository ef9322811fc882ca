"""Over-representation of a gene list in gene sets."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from spm._validation.errors import InputError, Parameter
from spm._validation.identifiers import resolve_identifiers
from spm._validation.messages import format_values
from spm._validation.parameters import check_integer
from spm.filters._significance import compute_fdr
from spm.filters._symbols import Symbols, make_symbol_table, parse_symbols

GeneSets = Mapping[Any, Iterable[Hashable]]


def enrich(
    genes: Iterable[Hashable],
    gene_sets: GeneSets,
    background: Iterable[Hashable],
    *,
    symbols: Any = None,
    min_size: int = 1,
    max_size: int | None = None,
    match_case: bool = False,
) -> pd.DataFrame:
    """Test whether each gene set contains more of `genes` than expected by chance.

    The test is hypergeometric, one-sided and offline. Only genes of the background count, and each
    counts once.

    Parameters
    ----------
    genes : iterable
        The genes of interest, such as `tiers(scores).genes("secondary")`.
    gene_sets : dict
        {name: genes}, as `read_gmt` returns.
    background : iterable
        All measured genes, such as `X.columns`.
    symbols : dict, Series or None
        A dict or Series from probe to symbol, if `genes` and `background` are probes. Probes with
        no symbol, or with several (`A /// B`), are dropped.
    min_size : int
        Test only sets with at least this many measured genes.
    max_size : int or None
        Test only sets with at most this many.
    match_case : bool
        Never match names that differ in letter case. By default `Egfr` matches `EGFR`, unless the
        background contains both.

    Returns
    -------
    DataFrame
        One row per tested set, indexed by name, lowest p-value first. `fdr` is Benjamini and
        Hochberg's, over all rows, those with no overlap included. The four counts are `overlap`,
        `set_size`, `query_size` and `background_size`; `fold` is the overlap over its expected
        size, and `genes` is a tuple of the overlapping genes, in the background's order.
    """
    symbol_table = make_symbol_table(symbols)
    measured_genes = parse_symbols(background, symbol_table, "background")
    query = parse_symbols(genes, symbol_table, "genes")
    tester = GeneSetTester(gene_sets, measured_genes.distinct, min_size, max_size, match_case)
    return tester.test_query(tester.resolve_query(query))


class GeneSetTester:
    """Gene sets restricted to a background, for any number of queries."""

    def __init__(
        self,
        gene_sets: GeneSets,
        background: list[str],
        min_size: int = 1,
        max_size: int | None = None,
        match_case: bool = False,
    ) -> None:
        check_integer("min_size", min_size)
        if max_size is not None:
            check_integer("max_size", max_size)
        if not background:
            raise ValueError("The background has no gene. Pass all measured genes.")
        self._background, self._match_case = background, match_case
        self._set_names, all_members, set_lengths = _flatten_gene_sets(gene_sets)
        self._set_name_list = self._set_names.tolist()
        self._log_factorials = gammaln(np.arange(1, len(background) + 2))
        members = parse_symbols(all_members, None, "gene_sets")
        gene_indices = np.append(self._resolve_genes(members.distinct), -1)[members.indices]
        is_measured = gene_indices >= 0
        if not is_measured.any():
            raise InputError(
                t"The gene sets ({format_values(members.distinct)}) share no gene with the "
                t"measured genes ({format_values(background)}). If these are probes, pass "
                t"{Parameter('symbols')}."
            )

        # One entry for each distinct (set, gene), sorted by set and then by gene.
        set_indices = np.repeat(np.arange(len(set_lengths)), set_lengths)[is_measured]
        keys = np.sort(set_indices * len(background) + gene_indices[is_measured])
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self._set_indices, self._gene_indices = np.divmod(keys, len(background))
        self._set_sizes = sizes = np.bincount(self._set_indices, minlength=len(set_lengths))
        self._is_tested = (sizes >= min_size) & (sizes <= (max_size or np.inf))
        if not self._is_tested.any():
            raise InputError(
                t"No gene set is within {Parameter('min_size', min_size)} and "
                t"{Parameter('max_size', max_size)}: they contain {sizes.min()} to {sizes.max()} "
                t"measured genes."
            )

    def resolve_query(self, query: Symbols) -> NDArray[np.intp]:
        """Return the background indices of the query's genes, and report those that have none."""
        indices = self._resolve_genes(query.distinct)
        absent_genes = [query.distinct[index] for index in np.flatnonzero(indices < 0)]
        if absent_genes and len(absent_genes) == len(indices):
            aspects = "letter case and kind of id" if self._match_case else "kind of id"
            raise ValueError(
                f"None of the genes ({format_values(absent_genes)}) is in the background "
                f"({format_values(self._background)}). Use the same {aspects} in both."
            )
        if absent_genes:
            warnings.warn(
                f"{len(absent_genes)} of {len(indices)} genes are not in the background and are "
                f"dropped: {format_values(absent_genes)}.",
                stacklevel=3,
            )
        return indices

    def test_query(self, gene_indices: NDArray[np.intp]) -> pd.DataFrame:
        """Return the table of `enrich` for these background indices; -1 is ignored."""
        background_size = len(self._background)
        is_in_query = np.zeros(background_size, bool)
        is_in_query[gene_indices[gene_indices >= 0]] = True
        query_size = int(is_in_query.sum())
        is_overlap = is_in_query[self._gene_indices]
        overlaps = np.bincount(self._set_indices[is_overlap], minlength=len(self._set_names))
        genes = [self._background[index] for index in self._gene_indices[is_overlap].tolist()]
        overlapping_genes = np.empty(len(overlaps), object)
        overlapping_genes.fill(())
        start = 0
        for set_index in np.flatnonzero(overlaps).tolist():
            end = start + int(overlaps[set_index])
            overlapping_genes[set_index], start = tuple(genes[start:end]), end

        sets = np.flatnonzero(self._is_tested)
        p_values = self._compute_p_values(overlaps[sets], self._set_sizes[sets], query_size)
        order = p_values.argsort(kind="stable")
        sets, p_values = sets[order], p_values[order]
        overlaps, set_sizes = overlaps[sets], self._set_sizes[sets]
        return pd.DataFrame(
            {
                "p_value": p_values,
                "fdr": compute_fdr(p_values),
                "overlap": overlaps,
                "set_size": set_sizes,
                "query_size": np.full(len(sets), query_size),
                "background_size": np.full(len(sets), background_size),
                "fold": overlaps * background_size / (set_sizes * max(query_size, 1)),
                "genes": overlapping_genes[sets],
            },
            index=self._set_names[sets],
            copy=False,
        )

    def get_containing_sets(self, gene_index: int) -> list[Hashable]:
        set_indices = self._set_indices[self._gene_indices == gene_index]
        return [self._set_name_list[index] for index in set_indices.tolist()]

    def _compute_p_values(
        self, overlaps: NDArray[np.intp], set_sizes: NDArray[np.intp], query_size: int
    ) -> NDArray[np.float64]:
        """Return the hypergeometric probability of each overlap or a larger one.

        Sets of one size share a distribution, which is summed once. `hypergeom.sf` recomputes it
        for each set, which takes longer than scoring the genes.
        """
        p_values, has_overlap = np.ones(len(overlaps)), overlaps > 0
        sizes, size_indices = np.unique(set_sizes[has_overlap], return_inverse=True)
        if len(sizes):
            tails = _compute_upper_tails(sizes, query_size, self._log_factorials)
            p_values[has_overlap] = tails[size_indices, overlaps[has_overlap]]
        return p_values

    def _resolve_genes(self, genes: list[str]) -> NDArray[np.intp]:
        indices = resolve_identifiers(genes, self._background, one_to_one=False)
        if self._match_case:
            for position in np.flatnonzero(indices >= 0).tolist():
                names = genes[position], self._background[indices[position]]
                first_letters, second_letters = ("".join(filter(str.isalpha, n)) for n in names)
                if first_letters.removeprefix("X") != second_letters.removeprefix("X"):  # R's X
                    indices[position] = -1
        return indices


def _flatten_gene_sets(gene_sets: GeneSets) -> tuple[pd.Index, NDArray[Any], list[int]]:
    """Return the names of the sets, their concatenated members, and their lengths."""
    if isinstance(gene_sets, str | os.PathLike):
        raise ValueError(f"gene_sets is a path. Read it first: spm.read_gmt({str(gene_sets)!r}).")
    if isinstance(gene_sets, pd.Series) and gene_sets.index.is_unique:
        gene_sets = gene_sets.to_dict()
    if not isinstance(gene_sets, Mapping) or not gene_sets:
        raise ValueError("gene_sets must be a dict of one or more sets: {name: genes}.")
    for name, genes in gene_sets.items():
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise ValueError(f"Gene set {name!r} must be a list of genes, not {genes!r}.")
    member_lists = list(map(list, gene_sets.values()))
    names = pd.Index(list(gene_sets), name="gene_set", tupleize_cols=False)
    members = np.fromiter(chain.from_iterable(member_lists), object)
    return names, members, list(map(len, member_lists))


def _compute_upper_tails(
    set_sizes: NDArray[np.intp], query_size: int, log_factorials: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return P(overlap >= k) as set sizes x k. `log_factorials` ends at the background size."""
    other_count, sizes = len(log_factorials) - 1 - query_size, set_sizes[:, None]
    counts = np.arange(min(int(set_sizes.max()), query_size), -1, -1)
    log_denominators = np.zeros((len(sizes), len(counts)))
    for cell in (counts, query_size - counts, sizes - counts, other_count - sizes + counts):
        log_denominators += np.where(cell < 0, np.inf, log_factorials.take(cell, mode="clip"))
    weights = np.exp(log_denominators.min(axis=1, keepdims=True) - log_denominators)
    cumulative_weights = weights.cumsum(axis=1)
    return cumulative_weights[:, ::-1] / cumulative_weights[:, -1:]
