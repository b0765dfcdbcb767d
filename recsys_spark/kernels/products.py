"""The largest entries in each row of a product of two sparse matrices. Complex ones go by their real part."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr, stacked

DENSE_BYTES, SORTED_TERMS = 1 << 22, 1 << 17  # held at once
COLUMNS_PER_TERM = 30  # a dense row costs as much for so many columns as sorting does for one term
GROUP, COLUMN_BITS = 32, 27


def largest(matrix: Csr, count: int, by: Array) -> tuple[Array, Array]:
    """For each row, the positions of its `count` entries that are largest `by`, and which of those are real."""
    width = max(count, int(matrix.counts.max(initial=0)))
    padded, is_entry = np.zeros((len(matrix.counts), width), np.float32), np.arange(width) < matrix.counts[:, None]
    padded[is_entry] = -by
    best = np.argpartition(padded, count - 1, axis=1)[:, :count]
    is_real = np.take_along_axis(padded, best, axis=1) < 0
    return (matrix.starts[:-1, None] + best) * is_real, is_real


def _peaks(dense: Array, count: int) -> Csr:
    """The entries that reach the `count`th highest among the maxima of groups of columns. No lower one can win."""
    grouped = dense.reshape(len(dense), GROUP, -1)
    maxima = np.ascontiguousarray(grouped.view(np.float32).max(axis=1).view(dense.dtype).real)
    lowest = np.maximum(np.partition(maxima, -count)[:, -count, None] * np.float32(0.999), np.float32(1e-30))
    rows, groups = np.divmod(np.flatnonzero(maxima >= lowest), maxima.shape[1])
    values = grouped[rows, :, groups]
    found, members = np.divmod(np.flatnonzero(values.real >= lowest[rows]), GROUP)
    columns = (members * maxima.shape[1] + groups[found]).astype(np.int32)
    return Csr.from_counts(np.bincount(rows[found], minlength=len(dense)), columns, values[found, members])


def _added_densely(terms: Csr, held: Array, count: int, head: Array) -> Csr:
    dense, whole = terms.sparse(held.shape[1], terms.values).toarray(out=held[: len(head)]), head.shape[1]
    head[:], dense[:, :whole] = dense[:, :whole], 0
    return _peaks(dense, count)


def _added_by_sorting(terms: Csr, head: Array) -> Csr:
    whole, bits = head.shape[1], len(terms.columns).bit_length()
    head[:] = replace(terms, columns=np.minimum(terms.columns, whole)).sparse(whole + 1, terms.values).toarray()[:, :-1]
    others = np.flatnonzero(terms.columns >= whole)
    keys = (terms.owners().take(others).astype(np.int64) << COLUMN_BITS | terms.columns.take(others)) << bits | others
    keys.sort()
    values, cells = terms.values.take(keys & (1 << bits) - 1), keys >> bits
    is_first = np.diff(cells, prepend=-1) != 0
    sums, cells, again = values[is_first], cells[is_first], np.flatnonzero(~is_first)
    np.add.at(sums, again - np.arange(1, len(again) + 1), values.take(again))
    starts = np.searchsorted(cells, np.arange(len(head) + 1) << COLUMN_BITS)
    return Csr(starts, (cells & (1 << COLUMN_BITS) - 1).astype(np.int32), sums)


def pruned_product(left: Csr, right: Any, count: int, whole: int = 0) -> tuple[Array, Csr]:
    """The first `whole` columns of `left @ right`, and of the others at least each row's `count` largest.

    Either way of adding up the terms is two or three times as quick as SciPy's own product.
    """
    rows, width = len(left.counts), max(right.shape[1] // GROUP + 1, count) * GROUP
    head, parts = np.empty((rows, whole), left.values.dtype), []
    terms_per_row = np.sum(right.indptr[left.columns + 1] - right.indptr[left.columns]) / rows + 1
    is_dense = width < COLUMNS_PER_TERM * terms_per_row
    step = math.ceil(DENSE_BYTES / head.itemsize / width if is_dense else SORTED_TERMS / terms_per_row)
    held = np.empty((min(step, rows) * is_dense, width), head.dtype)
    for first in range(0, rows, step):
        starts, own = left.starts[first : first + step + 1], head[first : first + step]
        taken = right[left.columns[starts[0] : starts[-1]]]
        values = np.repeat(left.values[starts[0] : starts[-1]], np.diff(taken.indptr))
        terms = Csr(taken.indptr[starts - starts[0]], taken.indices, np.multiply(values, taken.data, out=values))
        parts.append(_added_densely(terms, held, count, own) if is_dense else _added_by_sorting(terms, own))
    return head, stacked(parts)
