"""Converts the parts of a model to and from the JSON values of a model file.

A `ValueError` from a decoding function describes the damage; `load_model` adds the path.
"""

import base64
from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spm._validation.messages import format_values, to_python_scalar
from spm._validation.parameters import is_finite
from spm.classify._digests import SampleDigests, SampleHashes
from spm.classify._genes import TrainingGenes
from spm.classify._rules import Ordering

type Document = dict[str, Any]

Name = str | int | float | bool  # a gene name or a class label
Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
PositiveCount = Annotated[int, msgspec.Meta(ge=1, le=2**40)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Itemset = Annotated[list[Name], msgspec.Meta(min_length=1)]
Itemsets = Annotated[list[Itemset], msgspec.Meta(min_length=1)]


class HashFields(msgspec.Struct):
    genes: list[Name]
    values: frozenset[bytes]
    ids: frozenset[bytes]


class DigestFields(msgspec.Struct):
    triplets: list[tuple[Name, Name, Name]]
    digests: Annotated[list[bytes], msgspec.Meta(min_length=1)]
    is_specific: bool
    is_complete: bool
    hashes: HashFields | None = None


def decode_fields[T](document: Document, schema: type[T]) -> T:
    """Validate the fields that a `msgspec.Struct` declares, and ignore the others."""
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def decode_table(rows: Sequence[Sequence[float]], width: int, key: str) -> NDArray[Any]:
    """Return the lists under `key` as a 2D array; each must have `width` elements."""
    require(all(len(row) == width for row in rows), f'"{key}" must contain {width} numbers')
    return np.array(rows).reshape(len(rows), width)


def encode_names(names: Iterable[Hashable], description: str) -> list[Any]:
    scalars = list(map(to_python_scalar, names))
    if invalid_names := [name for name in scalars if not _is_valid_name(name)]:
        raise ValueError(
            f"{description} must be text or numbers to be saved, unlike "
            f"{format_values(invalid_names)}."
        )
    return scalars


class NameIndex:
    """Maps the names under `key` in a model file to their indices."""

    def __init__(self, names: Sequence[Hashable], key: str) -> None:
        self._key = key
        self._indices = {name: index for index, name in enumerate(names)}
        require(len(self._indices) == len(names), f'"{key}" has a duplicate name')
        require(all(map(_is_valid_name, names)), f'"{key}" contains NaN or an infinite number')

    def get_indices(self, names: Sequence[Hashable], key: str) -> NDArray[np.intp]:
        if unknown_names := [name for name in names if name not in self._indices]:
            raise ValueError(
                f'"{key}" has names that "{self._key}" lacks: {format_values(unknown_names)}'
            )
        return np.array([self._indices[name] for name in names], np.intp)

    def get_sorted_indices(self, names: Sequence[Hashable], key: str) -> NDArray[np.intp]:
        indices = self.get_indices(names, key)
        require((np.diff(indices) > 0).all(), f'"{key}" must be in the order of "{self._key}"')
        return indices

    def get_ordering(self, itemsets: Sequence[Sequence[Hashable]]) -> Ordering:
        ordering = tuple(tuple(self.get_indices(each, "itemsets").tolist()) for each in itemsets)
        columns = [column for itemset in ordering for column in itemset]
        require(len(set(columns)) == len(columns), f'"itemsets" repeats a gene in {itemsets}')
        return ordering


def encode_digests(digests: SampleDigests, genes: TrainingGenes) -> Document:
    hash_fields = None
    if (hashes := digests.hashes) is not None:
        hash_fields = {
            "genes": genes.names[hashes.columns].tolist(),
            "values": _encode_base64(sorted(hashes.value_hashes)),
            "ids": _encode_base64(sorted(hashes.id_hashes)),
        }
    return {
        "triplets": genes.names[digests.triplets].tolist(),
        "digests": _encode_base64(row.tobytes() for row in digests.packed_bits),
        "is_specific": digests.is_specific,
        "is_complete": digests.is_complete,
        "hashes": hash_fields,
    }


def decode_digests(fields: DigestFields, gene_index: NameIndex) -> SampleDigests:
    genes = [gene for triplet in fields.triplets for gene in triplet]
    triplets = gene_index.get_indices(genes, "triplets").reshape(-1, 3)
    packed_rows = decode_table(list(map(list, fields.digests)), -(-len(triplets) // 8), "digests")
    hashes = None
    if fields.hashes is not None:
        columns = gene_index.get_indices(fields.hashes.genes, "hashes")
        hashes = SampleHashes(columns, fields.hashes.values, fields.hashes.ids)
    return SampleDigests(
        triplets, packed_rows.astype(np.uint8), fields.is_specific, fields.is_complete, hashes
    )


def _encode_base64(contents: Iterable[bytes]) -> list[str]:
    return [base64.b64encode(content).decode() for content in contents]


def _is_valid_name(name: Any) -> bool:
    return isinstance(name, str) or (isinstance(name, int | float) and is_finite(name))
