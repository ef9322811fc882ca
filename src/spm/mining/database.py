"""The samples to mine."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from spm._validation.errors import InputError, Parameter
from spm._validation.frames import convert_to_pandas, is_pandas
from spm._validation.labels import align_if_indexed, join_by_id
from spm._validation.matrix import check_matrix
from spm._validation.parameters import check_real
from spm.mining._arguments import check_bound
from spm.mining._encoding.items import argsort_items, is_missing_item, to_python_item
from spm.mining._encoding.protocol import EncodedDatabase
from spm.mining._encoding.ranks import RankMatrix
from spm.mining._encoding.tokens import TokenStream, encode_sequences
from spm.mining._times import TimeBound, TimeScale

type Itemsets = tuple[tuple[Hashable, ...], ...]

_CONSTRUCTOR_ADVICE = (
    "Build a database with SequenceDatabase.from_expression, from_sequences or from_events."
)


class SequenceDatabase:
    """Samples, each with one or more sequences of itemsets.

    Build one with `from_expression`, `from_sequences`, `from_events` or `spm.read_spmf`.

    Attributes
    ----------
    items : tuple
        The distinct items: genes in column order, other items in ascending order.
    sample_ids : list or None
        The id of each sample, if the input had ids. Results and labels follow this order.
    """

    def __init__(
        self,
        data: EncodedDatabase,
        items: Iterable[Hashable],
        sample_ids: Sequence[Hashable] | None,
        time_scale: TimeScale | None = None,
    ) -> None:
        if not isinstance(data, RankMatrix | TokenStream):
            raise ValueError(_CONSTRUCTOR_ADVICE)
        if not data.n_samples:
            raise ValueError("There are no samples. A database needs at least one.")
        self._data: EncodedDatabase = data
        self._time_scale = time_scale
        self.items, self.sample_ids = tuple(items), sample_ids

    @classmethod
    def from_expression(
        cls, X: Any, gap: float = 0.0, group_size: int | None = None
    ) -> SequenceDatabase:
        """Order each sample's genes by ascending value.

        Parameters
        ----------
        X : array, data frame or AnnData, samples x genes
            The items are the column names, or else the column indices. A NaN removes that gene
            from that sample.
        gap : float
            Genes whose values differ by at most `gap` may share an itemset.
        group_size : int, optional
            Split the columns into consecutive groups of this size. No pattern spans two groups.
        """
        matrix = check_matrix(X)
        gap = check_real("gap", gap, minimum=0)
        if not matrix.values.size:
            raise ValueError(f"X has no samples or no genes: its shape is {matrix.values.shape}.")
        data = RankMatrix.encode(matrix.values, gap, check_bound("group_size", group_size))
        return cls(data, matrix.items, matrix.samples)

    @classmethod
    def from_sequences(
        cls, sequences: Iterable[Iterable[Any]], sample_ids: Iterable[Hashable] | None = None
    ) -> SequenceDatabase:
        """Build a database from lists of items or itemsets.

        Parameters
        ----------
        sequences : list of lists, or a pandas, polars or Arrow column of lists
            Within a sequence, a set, list or tuple is an itemset, and any other value is one item.
        sample_ids : list, optional
            One id per sequence; by default the index of a pandas Series. Sequences with equal ids
            form one sample. Samples are in the order in which their ids first appear.
        """
        index = getattr(sequences, "index", None) if is_pandas(sequences, "Series") else None
        sequences = convert_to_pandas(sequences)
        if is_pandas(sequences, "DataFrame"):
            raise InputError(
                t"{Parameter('sequences')} must be a list or one column. For a data frame, use "
                t"SequenceDatabase.from_events or from_expression."
            )
        tokens, items = encode_sequences(sequences, "sequence")
        order = argsort_items(items)
        data = TokenStream.from_raw_tokens(tokens, order)
        items = [items[item_index] for item_index in order]
        if index is not None and sample_ids is None:
            if not index.is_unique:
                raise ValueError(
                    "The index of the Series repeats. If equal ids are one sample, pass "
                    "sample_ids=sequences.index; if not, pass sequences.tolist()."
                )
            sample_ids = index
        elif index is not None and is_pandas(sample_ids, "Series"):
            sample_ids = join_by_id(sample_ids, index.tolist(), len(index), "sample_ids")
        if sample_ids is None:
            return cls(data, items, None)
        sample_indices, distinct_ids = _factorize_sample_ids(sample_ids, data.n_samples)
        if len(distinct_ids) < len(sample_indices):
            sequence_order = sample_indices.argsort(kind="stable")
            data = data.take_samples(sequence_order, sample_indices[sequence_order])
        return cls(data, items, distinct_ids)

    @classmethod
    def from_events(
        cls,
        frame: Any,
        sample: Hashable | list[Hashable] = "sample",
        time: Hashable | list[Hashable] | None = "time",
        item: Hashable = "item",
        *,
        session_timeout: TimeBound | None = None,
        collapse_repeats: bool = False,
    ) -> SequenceDatabase:
        """Build a database from a table with one event per row.

        Samples are sorted by id, and their events by time. Equal times form an itemset.

        Parameters
        ----------
        frame : data frame
            A pandas, polars or Arrow table, such as the result of `spm.read_events`. If it has no
            column with a default name, a known header such as "case_id" is used instead.
        sample : column name, or list of names
            The sample id. Several columns give tuples as ids. Rows without an id are dropped, and
            counted in a warning.
        time : column name, list of names, or None
            Numbers, dates, durations, ordered categories, or text that spells numbers or dates.
            Several columns are the parts of a date. None uses the order of the rows.
        item : column name
            The item. A list, tuple or set, or text such as ``{C,D}``, is an itemset.
        session_timeout : number, timedelta or str, optional
            A longer pause starts a new sequence of the same sample, and no pattern spans two
            sequences. A number for numeric times; a duration such as "30min" for dates.
        collapse_repeats : bool
            Whether to drop each itemset that equals the previous one of its sequence.
        """
        from spm.mining._events.encoding import build_stream, encode_events  # imports pandas

        events = encode_events(frame, sample, time, item)
        del frame  # a temporary frame is freed before the events are sorted
        stream = build_stream(events, session_timeout, collapse_repeats)
        return cls(
            stream, events.item_names.tolist(), events.sample_ids.tolist(), events.time_scale
        )

    def __len__(self) -> int:
        return self._data.n_samples

    def __repr__(self) -> str:
        return f"<SequenceDatabase of {len(self):,} samples and {len(self.items):,} items>"

    def sequences(self, i: int) -> Iterator[Itemsets]:
        """Iterate lazily over the sequences of one sample. Each is a tuple of itemsets.

        Parameters
        ----------
        i : int
            The index of the sample.
        """
        if not hasattr(i, "__index__") or not -len(self) <= i < len(self):
            raise InputError(t"{Parameter('i', i)} must be a sample index, 0 to {len(self) - 1}.")
        return (
            tuple(tuple(self.items[item] for item in itemset) for itemset in sequence)
            for sequence in self._data.iterate_sequences(operator.index(i) % len(self))
        )

    def take(self, rows: Any) -> SequenceDatabase:
        """Return a database of some of the samples, with the same items.

        Parameters
        ----------
        rows : array of int, Boolean mask or slice
            The samples to select. A mask that is a pandas Series is aligned by sample id.
        """
        if is_pandas(rows, "Series") and rows.dtype.kind == "b":
            rows = align_if_indexed(rows, self.sample_ids)
        selector = rows if isinstance(rows, slice) else np.atleast_1d(convert_to_pandas(rows))
        try:
            indices = np.arange(len(self))[selector].reshape(-1)
        except IndexError as error:
            message = t"{Parameter('rows')} must be sample indices or a mask: {error}."
            raise InputError(message) from None
        if not len(indices):
            raise InputError(t"{Parameter('rows')} selects no sample. A database needs one.")
        ids = self.sample_ids and [self.sample_ids[index] for index in indices.tolist()]
        return SequenceDatabase(self._data.take_samples(indices), self.items, ids, self._time_scale)

    def _find_items(self, items: Sequence[Hashable]) -> NDArray[np.int64]:
        """Return the index of each of `items` in `self.items`, or -1."""
        if items is self.items:
            return np.arange(len(items), dtype=np.int64)
        index_by_item = dict(zip(self.items, range(len(self.items)), strict=True))
        return np.array([index_by_item.get(item, -1) for item in items], np.int64)

    @property
    def shape(self) -> tuple[int]:
        """The number of samples. scikit-learn uses it, and indexing, to split folds."""
        return (len(self),)

    def __getitem__(self, rows: Any) -> SequenceDatabase:
        return self.take(rows[0] if isinstance(rows, tuple) and rows[-1] is ... else rows)

    __iter__ = None  # otherwise Python would iterate through __getitem__

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "a SequenceDatabase holds only an order, no values. Pass the expression matrix itself, "
            "or convert sequences to columns with PatternFeatures."
        )


def _factorize_sample_ids(
    sample_ids: Any, n_sequences: int
) -> tuple[NDArray[np.intp], list[Hashable]]:
    """Return each sequence's sample index, and the distinct ids in order of first appearance."""
    ids = convert_to_pandas(sample_ids)
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    ids = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else []
    parameter = Parameter("sample_ids")
    if len(ids) != n_sequences:
        raise InputError(t"{parameter} must list one id for each of the {n_sequences} sequences.")
    try:
        index_by_id = {sample_id: index for index, sample_id in enumerate(dict.fromkeys(ids))}
    except TypeError as error:
        raise InputError(t"{parameter} must be hashable: {error}.") from None
    distinct_ids = list(map(to_python_item, index_by_id))
    if any(map(is_missing_item, distinct_ids)):
        raise InputError(t"{parameter} has missing values. Every sequence requires an id.")
    return np.fromiter(map(index_by_id.__getitem__, ids), np.intp, n_sequences), distinct_ids


def get_encoded_data(db: Any) -> EncodedDatabase:
    """Validate the `db` parameter of a public function, and return its encoding."""
    if not isinstance(db, SequenceDatabase):
        raise InputError(
            t"{Parameter('db')} must be a SequenceDatabase, not a {type(db).__name__}. "
            t"{_CONSTRUCTOR_ADVICE}"
        )
    return db._data
