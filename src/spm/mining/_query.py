"""The query: every threshold, constraint and limit of a search, validated and in native units."""

import math
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, InputWarning, Parameter
from spm._validation.identifiers import format_identifier, resolve_identifiers
from spm._validation.messages import format_values
from spm._validation.parameters import check_choice
from spm.mining._arguments import UNBOUNDED, check_bound, check_limit
from spm.mining._times import MAX_TICKS, TimeBound, is_duration

if TYPE_CHECKING:
    from spm.mining.database import SequenceDatabase

KINDS = ("frequent", "closed", "maximal")


class EmbeddingConstraints(NamedTuple):
    """The constraints that change which samples support a pattern, in the user's units."""

    max_gap: int | None = None
    min_time_gap: TimeBound | None = None
    max_time_gap: TimeBound | None = None
    max_time_span: TimeBound | None = None


@dataclass(frozen=True, kw_only=True)
class Query:
    """Items are indices into the database's `items`, and time bounds are inclusive ticks."""

    min_counts: tuple[int, ...] = (1,)  # per class; a frequent pattern reaches at least one
    min_length: int = 1
    max_length: int = UNBOUNDED
    kind: str = "frequent"

    # Applied by the encoded database and its projection.
    max_gap: int | None = None
    min_time_gap: int | None = None
    max_time_gap: int | None = None
    max_time_span: int | None = None
    excluded_items: tuple[int, ...] = ()

    # Applied by the search. An empty `starts_with` or `ends_with` matches no pattern.
    required_items: tuple[int, ...] = ()
    starts_with: tuple[int, ...] | None = None
    ends_with: tuple[int, ...] | None = None

    # Applied by the scheduler.
    pattern_limit: float = math.inf
    work_limit: float = math.inf

    # Stored in the resulting PatternSet.
    embedding_constraints: EmbeddingConstraints = EmbeddingConstraints()  # noqa: RUF009

    @property
    def checks_closure(self) -> bool:
        """Whether the projection must implement the tests for closed and maximal patterns."""
        return self.kind != "frequent"

    @property
    def uses_backscan(self) -> bool:
        """Whether a subtree without closed patterns may be pruned.

        It may not under `max_length`, where every frequent pattern of that length is closed.
        """
        return self.checks_closure and self.max_length == UNBOUNDED

    @property
    def has_time_constraints(self) -> bool:
        return (self.min_time_gap, self.max_time_gap, self.max_time_span) != (None, None, None)

    @property
    def has_item_constraints(self) -> bool:
        """Whether the search itself must apply an item constraint."""
        return (self.required_items, self.starts_with, self.ends_with) != ((), None, None)

    @property
    def is_anti_monotone(self) -> bool:
        """Whether a sample that supports a pattern supports all of its subpatterns."""
        return self.max_gap is None and self.max_time_gap is None

    def get_min_count_array(self) -> NDArray[np.uint32]:
        return np.array(self.min_counts, np.uint32)


def build_query(
    db: SequenceDatabase,
    min_counts: Iterable[int] = (1,),
    *,
    min_length: Any = 1,
    max_length: Any = None,
    kind: Any = "frequent",
    max_gap: Any = None,
    min_time_gap: Any = None,
    max_time_gap: Any = None,
    max_time_span: Any = None,
    required_items: Any = None,
    excluded_items: Any = None,
    starts_with: Any = None,
    ends_with: Any = None,
    pattern_limit: Any = None,
    work_limit: Any = None,
) -> Query:
    """Validate the public parameters of `spm.mine`, and convert them for `db`."""
    if is_duration(max_gap):
        raise InputError(
            t"{Parameter('max_gap', max_gap)} must be a number of itemsets. To limit the time "
            t"between itemsets, use {Parameter('max_time_gap', max_gap)}."
        )
    max_gap = None if max_gap is None else check_bound("max_gap", max_gap)
    constraints = EmbeddingConstraints(max_gap, min_time_gap, max_time_gap, max_time_span)
    query = Query(
        min_counts=tuple(map(int, min_counts)),
        min_length=1 if min_length is None else check_bound("min_length", min_length),
        max_length=check_bound("max_length", max_length),
        kind=check_choice("kind", kind, KINDS),
        max_gap=max_gap,
        **_convert_time_bounds(db, constraints),
        required_items=_resolve_items(db, "required_items", required_items) or (),
        excluded_items=_resolve_items(db, "excluded_items", excluded_items) or (),
        starts_with=_resolve_items(db, "starts_with", starts_with),
        ends_with=_resolve_items(db, "ends_with", ends_with),
        pattern_limit=check_limit("pattern_limit", pattern_limit),
        work_limit=check_limit("work_limit", work_limit),
        embedding_constraints=constraints,
    )
    _check_consistency(query, db.items)
    return query


def _check_consistency(query: Query, items: Sequence[Hashable]) -> None:
    if query.min_length > query.max_length:
        raise InputError(
            t"{Parameter('min_length', query.min_length)} exceeds "
            t"{Parameter('max_length', query.max_length)}."
        )
    for name, value in zip(EmbeddingConstraints._fields, query.embedding_constraints, strict=True):
        if value is not None and query.checks_closure:
            raise InputError(
                t"{Parameter('kind', query.kind)} cannot be combined with {Parameter(name)}: the "
                t"closure test assumes that every embedding is valid. Remove one of them."
            )
    if conflicts := sorted(set(query.required_items) & set(query.excluded_items)):
        raise InputError(
            t"{Parameter('required_items')} and {Parameter('excluded_items')} both contain "
            t"{format_values(items[index] for index in conflicts)}."
        )


def _convert_time_bounds(db: SequenceDatabase, constraints: EmbeddingConstraints) -> dict[str, Any]:
    exact_ticks = {}
    for name in ("min_time_gap", "max_time_gap", "max_time_span"):
        if (bound := getattr(constraints, name)) is None:
            continue
        if db._time_scale is None:
            raise InputError(
                t"{Parameter(name, bound)} requires event times, and the database has none. Build "
                t"it from events with a time column, or limit the distance in itemsets with "
                t"{Parameter('max_gap')}."
            )
        exact_ticks[name] = db._time_scale.convert_bound(name, bound)
    if exact_ticks.get("min_time_gap", 0) > exact_ticks.get("max_time_gap", math.inf):
        raise InputError(
            t"{Parameter('min_time_gap', constraints.min_time_gap)} exceeds "
            t"{Parameter('max_time_gap', constraints.max_time_gap)}."
        )
    return {
        name: min(math.ceil(ticks) if name == "min_time_gap" else math.floor(ticks), MAX_TICKS)
        for name, ticks in exact_ticks.items()
    }


def _resolve_items(db: SequenceDatabase, name: str, value: Any) -> tuple[int, ...] | None:
    """Return the sorted indices of the items in one item constraint, or None if it is not set."""
    if value is None:
        return None
    if hasattr(value, "to_pylist"):  # Arrow's iterator yields its own scalar type
        value = value.to_pylist()
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    requested = list(value) if is_collection else [value]
    if not requested and name in ("starts_with", "ends_with"):
        raise InputError(t"{Parameter(name)} is empty, so no pattern can satisfy it.")
    if not all(isinstance(item, Hashable) for item in requested):
        raise InputError(t"{Parameter(name, value)} must be an item or a flat list of items.")
    indices = _find_item_indices(db, requested)
    if unknown_items := [item for item, index in zip(requested, indices, strict=True) if index < 0]:
        message = (
            t"{Parameter(name)} names items that are not in the database: "
            t"{format_values(unknown_items)}. Its items are {format_values(db.items)}."
        )
        if name == "required_items":
            raise InputError(message)
        warnings.warn(InputWarning(message), stacklevel=4)
    return tuple(sorted({index for index in indices if index >= 0}))


def _find_item_indices(db: SequenceDatabase, requested: list[Hashable]) -> list[int]:
    """Genes are resolved like any gene identifier. Other items must be equal, or equal as text."""
    if db._data.is_expression:
        return list(resolve_identifiers(requested, db.items, one_to_one=False).tolist())
    indices = db._find_items(requested).tolist()
    if -1 not in indices:
        return list(indices)
    index_by_text = {format_identifier(item): index for index, item in enumerate(db.items)}
    return [
        index if index >= 0 else index_by_text.get(format_identifier(item), -1)
        for item, index in zip(requested, indices, strict=True)
    ]
