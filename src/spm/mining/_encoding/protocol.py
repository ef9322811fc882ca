"""The interface through which the search and the containment tests use an encoded database."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spm._native.search.interfaces import Projection

if TYPE_CHECKING:
    from spm.mining._query import Query

type ProjectionFactory = Callable[[], Projection]  # called once per thread


class EncodedDatabase(Protocol):
    """Implemented by `TokenStream` and `RankMatrix`. Instances are immutable and picklable."""

    @property
    def is_expression(self) -> bool:
        """Whether the items are genes, ordered by their values."""

    @property
    def n_samples(self) -> int: ...

    @property
    def n_items(self) -> int: ...

    @property
    def n_events(self) -> int:
        """The number of item occurrences."""

    @property
    def group_size(self) -> int:
        """Item i is in group `i // group_size`. No sample supports a pattern that spans groups."""

    def take_samples(self, sample_indices: NDArray[np.intp]) -> Self:
        """Return a database of these samples, in this order, with the same items."""

    def iterate_sequences(self, sample_index: int) -> Iterator[list[list[int]]]:
        """Yield the sequences of one sample, as lists of itemsets of item indices."""

    def create_search_factory(
        self, query: Query, class_indices: Sequence[NDArray[np.intp]] | None = None
    ) -> ProjectionFactory:
        """Prepare a search of all samples as one class, or of the samples of each class.

        The projections apply the query's `max_gap`, time bounds and `excluded_items`. They
        implement the closure tests if `query.checks_closure`.
        """

    def create_containment_factory(
        self, query: Query, item_indices: ArrayLike | None = None
    ) -> ProjectionFactory:
        """Prepare containment tests under the query's `max_gap` and time bounds.

        If `item_indices` is given, the tested patterns must have no other items.
        """

    def get_times(
        self,
        sample_indices: NDArray[np.intp],
        sequence_indices: NDArray[np.int64],
        positions: NDArray[np.int64],
    ) -> NDArray[np.int64]:
        """Return the ticks of the itemsets at `positions`, if the database has times."""
