"""Matches gene and sample identifiers across the spellings that tools give them."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spm._validation.missing_values import MISSING_GENE_CODES, is_missing

_FLOAT_INTEGER = re.compile(r"\d+\.0")
# Ensembl and RefSeq accessions, in lower case, and the version that follows them.
_VERSIONED_ACCESSION = re.compile(r"^(ens[a-z]*\d{11}|[nx][mrp]_\d+)\.\d+")
_INVALID_IN_R = re.compile(r"[^\w.]")
_INVALID_R_START = re.compile(r"[\W\d_](?<!\.)|\.\d")
_GENE_SEPARATOR = re.compile(r"/{2,}|[;,|]")
_SYMBOL_WITH_ENTREZ_ID = re.compile(r"([^|]*[^\d|][^|]*)\|\d+")  # TCGA's A1BG|1
_SYMBOL_WITH_ISOFORM = re.compile(r"[A-Za-z][\w.-]*[;,]\d{1,2}[A-Za-z]?")  # plant genes: PIP2;1


def format_identifier(identifier: Any) -> str:
    """Convert to stripped text. An integer that was stored as a float loses its ".0"."""
    text = str(identifier).strip()
    return text[:-2] if text.endswith(".0") and _FLOAT_INTEGER.fullmatch(text) else text


def resolve_identifiers(
    requested: Iterable[Hashable], available: Sequence[Hashable], *, one_to_one: bool = True
) -> NDArray[np.intp]:
    """Return the index in `available` of each requested identifier, or -1.

    An exact match wins. The other identifiers are compared after each of these cumulative
    normalizations: conversion to text, case folding, removal of an accession's version, and R's
    `make.names`. A normalized match applies only if it is unique in `available`. With
    `one_to_one` it must be unique in `requested` too, so two genes never share a column; pass
    False to look up a list that may spell one gene in two ways.

    >>> resolve_identifiers(["C1orf3", "HLA-A", 7157, "X"], ["7157", "HLA.A", "C1ORF3"]).tolist()
    [2, 1, 0, -1]
    """
    requested = list(requested)
    available = list(available)
    first_index = dict(zip(reversed(available), reversed(range(len(available))), strict=True))
    indices = np.array([first_index.get(name, -1) for name in requested], np.intp)
    if (indices >= 0).all():
        return indices

    unmatched_rows = np.flatnonzero(indices < 0).tolist()
    unmatched_names = [requested[row] for row in unmatched_rows]
    # With `one_to_one`, the exact matches compete for the normalized names too.
    names = list(dict.fromkeys(requested if one_to_one else unmatched_names))
    resolved = _match_normalized_names(names, first_index, one_to_one)
    indices[unmatched_rows] = [resolved.get(name, -1) for name in unmatched_names]
    return indices


def split_gene_cell(cell: Any) -> list[str]:
    """Return the distinct genes in an annotation cell, such as `A /// B` or `A;A`."""
    text = format_identifier(cell)
    if match := _SYMBOL_WITH_ENTREZ_ID.fullmatch(text):
        text = match[1]
    names = [text] if _SYMBOL_WITH_ISOFORM.fullmatch(text) else _GENE_SEPARATOR.split(text)
    return [
        name
        for name in dict.fromkeys(map(str.strip, names))
        if not is_missing(name, MISSING_GENE_CODES)
    ]


def parse_gene_cell(cell: Any) -> str | None:
    """Return the gene in an annotation cell, or None if it contains none or several."""
    names = split_gene_cell(cell)
    return names[0] if len(names) == 1 else None


def _match_normalized_names(
    names: list[Hashable], available: dict[Hashable, int], one_to_one: bool
) -> dict[Hashable, int]:
    """Return the indices in `available` of those distinct `names` that have a match."""
    resolved = {name: available[name] for name in names if name in available}
    used_indices = set(resolved.values())
    candidate_indices = list(available.values())
    candidates: list[Any] = list(available)
    keys: list[Any] = names
    for normalize in _NORMALIZATIONS:
        if not (rows := [row for row, name in enumerate(names) if name not in resolved]):
            break
        previous_keys, previous_candidates = keys, candidates
        keys, candidates = list(map(normalize, keys)), list(map(normalize, candidates))
        shared_keys = {keys[row] for row in rows}.intersection(candidates)
        unique_candidates = _index_unique_keys(candidates, shared_keys)
        unique_keys = _index_unique_keys(keys, shared_keys) if one_to_one else shared_keys
        for row in rows:
            key = keys[row]
            if key not in unique_keys or (candidate := unique_candidates.get(key)) is None:
                continue
            # R maps both CD4+ and CD4- to "CD4.", so one side must be R's own spelling.
            previous_spellings = previous_keys[row], previous_candidates[candidate]
            if normalize is _make_r_name and key not in previous_spellings:
                continue
            if candidate_indices[candidate] not in used_indices:
                resolved[names[row]] = candidate_indices[candidate]
    return resolved


def _index_unique_keys(keys: list[str], selected_keys: set[str]) -> dict[str, int]:
    """Return the index of each of `selected_keys` that occurs exactly once in `keys`."""
    if not selected_keys:
        return {}
    entries = [(key, index) for index, key in enumerate(keys) if key in selected_keys]
    counts = Counter(key for key, _ in entries)
    return {key: index for key, index in entries if counts[key] == 1}


def _remove_version(name: str) -> str:
    return _VERSIONED_ACCESSION.sub(r"\1", name) if "." in name else name


def _make_r_name(name: str) -> str:
    """R's `make.names`, for lower-case text."""
    if name.isidentifier() and name[0] != "_":
        return name
    return ("x" if _INVALID_R_START.match(name) else "") + _INVALID_IN_R.sub(".", name)


_NORMALIZATIONS: tuple[Callable[[Any], str], ...] = (
    format_identifier,
    str.casefold,
    _remove_version,
    _make_r_name,
)
