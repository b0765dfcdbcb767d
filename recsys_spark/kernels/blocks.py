"""Packed blocks of ratings, and the one operation that every iterative fit is built on.

A block holds all the ratings of some users. A sweep solves each block's users from the item side and adds up what
the items need, so nothing about a user has to be kept between sweeps, or leave its executor.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
B = TypeVar("B")
T = TypeVar("T")
B_co = TypeVar("B_co", covariant=True)


@dataclass(frozen=True)
class Csr:
    """A sparse matrix: row r has `columns[starts[r]:starts[r + 1]]`, and `values` alike."""

    starts: Array
    columns: Array
    values: Array

    @staticmethod
    def from_counts(counts: Array, columns: Array, values: Array) -> "Csr":
        return Csr(np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]), columns, values)

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def owners(self) -> Array:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.counts)

    def sums(self, entries: Array) -> Array:
        """Adds up `entries` by row. No row may be empty."""
        return np.add.reduceat(entries, self.starts[:-1], dtype=np.float64)

    def take(self, rows: Array) -> "Csr":
        counts = self.starts[rows + 1] - self.starts[rows]
        ends = np.cumsum(counts)
        entries = np.repeat(self.starts[rows] - (ends - counts), counts)
        entries += np.arange(len(entries))
        return Csr.from_counts(counts, self.columns[entries], self.values[entries])

    def where(self, kept: Array) -> "Csr":
        """Only the `kept` entries. Rows may be left empty."""
        return Csr(np.concatenate([[0], np.cumsum(kept)])[self.starts], self.columns[kept], self.values[kept])

    def sparse(self, width: int, values: Array | None = None) -> Any:
        """As SciPy has it, with ones unless there are `values`."""
        from scipy.sparse import csr_array  # which is slow to import, and which the biases do without

        values = np.ones(len(self.columns), np.float32) if values is None else values
        return csr_array((values, self.columns, self.starts.astype(np.int32)), shape=(len(self.starts) - 1, width))

    def by_length(self) -> tuple[Array, "Csr"]:
        """The numbers of the rows that are not empty, shortest first, and those rows."""
        order = stable_order(self.counts)[np.count_nonzero(self.counts == 0) :]
        taken = self.sparse(int(self.columns.max(initial=0)) + 1, self.values)[order]
        return order, Csr(taken.indptr, taken.indices, taken.data)

    def transposed(self, width: int) -> "Csr":
        turned = self.sparse(width, self.values).tocsc()
        return Csr(turned.indptr, turned.indices, turned.data)


def stable_order(keys: Array) -> Array:
    """A stable argsort of 32-bit keys. Sorting key and position as one number is several times quicker."""
    packed = keys.astype(np.int64) << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def group(keys: Array, columns: Array, values: Array) -> Csr:
    """Row k gets the entries whose key is k."""
    order = slice(None) if (keys[1:] >= keys[:-1]).all() else stable_order(keys)
    return Csr.from_counts(np.bincount(keys), columns[order], values[order])


def merge(keys: Array, pieces: Csr) -> Csr:
    """Row k gets the entries of all the pieces whose key is k."""
    ordered = pieces if (keys[1:] >= keys[:-1]).all() else pieces.take(stable_order(keys))
    counts = np.bincount(keys, weights=pieces.counts).astype(np.int64)
    return Csr.from_counts(counts, ordered.columns, ordered.values)


class Sums(NamedTuple):
    """What one block adds to a sweep."""

    items: Array  # the item number of each row of `per_item`, ascending
    per_item: Array
    overall: Array

    def plus(self, other: "Sums") -> "Sums":
        """May overwrite these sums."""
        items, per_item = np.union1d(self.items, other.items), self.per_item
        if len(items) > len(self.items):
            per_item = np.zeros((len(items), per_item.shape[1]), per_item.dtype)
            per_item[np.searchsorted(items, self.items)] = self.per_item
        per_item[slice(None) if len(other.items) == len(items) else np.searchsorted(items, other.items)] += (
            other.per_item
        )
        return Sums(items, per_item, self.overall + other.overall)


Finish = Callable[[slice, Array], Array]


def unchanged(_items: slice, sums: Array) -> Array:
    return sums


class Blocks(Protocol[B_co]):
    def total(self, step: Callable[[B_co], Sums], finish: Finish = unchanged) -> tuple[Array, Array]:
        """Runs `step` on every block and adds up. `finish` turns a range of items' sums into their result."""

    def gather(self, sample: Callable[[B_co], Csr], use: Callable[[int, Csr], T], tasks: int = 1) -> list[T]:
        """Brings a sample of each block's rows together in each of some tasks, and runs `use` there."""


def stacked(parts: Iterable[Csr]) -> Csr:
    held = list(parts)
    return Csr.from_counts(
        *(np.concatenate([getattr(part, name) for part in held]) for name in ("counts", "columns", "values"))
    )


def add_up(parts: Iterable[Sums], items: slice, finish: Finish) -> tuple[Array, Array]:
    per_item: Array | None = None
    overall: Any = 0.0
    for part in parts:
        if per_item is None:
            per_item = np.zeros((items.stop - items.start, part.per_item.shape[1]), part.per_item.dtype)
        complete = len(part.items) == len(per_item)
        per_item[slice(None) if complete else part.items - items.start] += part.per_item
        overall = overall + part.overall
    assert per_item is not None
    return finish(items, per_item), overall


@dataclass(frozen=True)
class LocalBlocks(Generic[B]):
    """Blocks that are all in this process."""

    blocks: Sequence[B]
    item_count: int

    def total(self, step: Callable[[B], Sums], finish: Finish = unchanged) -> tuple[Array, Array]:
        return add_up(map(step, self.blocks), slice(0, self.item_count), finish)

    def gather(self, sample: Callable[[B], Csr], use: Callable[[int, Csr], T], tasks: int = 1) -> list[T]:
        ratings = stacked(map(sample, self.blocks))
        return [use(task, ratings) for task in range(tasks)]


@dataclass(frozen=True)
class Fit(Generic[B]):
    """What an iterative fit learned, in standard units. A row is a bias, any factors, and any variances of those."""

    items: Array
    solve_users: Callable[[B], Array]
    unknown_user: Array
    unknown_item: Array
    details: dict[str, float]
    state: dict[str, Any]  # what folding in needs
    picks: Array | None = None
