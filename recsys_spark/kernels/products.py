"""The largest entries in each row of a product of two sparse matrices. Complex ones go by their real part."""

from typing import Any

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr, stacked

DENSE_BYTES = 1 << 22  # held at once
COLUMNS_PER_TERM = 40  # a dense row costs as much for so many columns as SciPy's product does for one term
GROUP = 32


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


def pruned_product(left: Csr, right: Any, count: int, whole: int = 0) -> tuple[Array, Csr]:
    """The first `whole` columns of `left @ right`, and of the others at least each row's `count` largest.

    Where rows have many terms, adding them into dense rows is several times quicker than SciPy's product.
    """
    rows, width = len(left.starts) - 1, max(right.shape[1] // GROUP + 1, count) * GROUP
    head = np.zeros((rows, whole + 1), left.values.dtype)
    if COLUMNS_PER_TERM * np.sum(right.indptr[left.columns + 1] - right.indptr[left.columns]) < rows * width:
        product = left.sparse(right.shape[0], left.values) @ right
        found = Csr(product.indptr, product.indices, product.data)
        head[found.owners(), np.minimum(found.columns, whole)] = found.values
        return head[:, :whole], found.where(found.columns >= whole)
    step, parts = max(1, DENSE_BYTES // head.itemsize // width), []
    held = np.empty((step, width), head.dtype)
    for first in range(0, rows, step):
        starts = left.starts[first : first + step + 1]
        terms = right[left.columns[starts[0] : starts[-1]]]
        values = np.repeat(left.values[starts[0] : starts[-1]], np.diff(terms.indptr))
        values *= terms.data
        by_row = Csr(terms.indptr[starts - starts[0]], terms.indices, values)
        dense = by_row.sparse(width, values).toarray(out=held[: len(starts) - 1])
        head[first : first + step, :whole], dense[:, :whole] = dense[:, :whole], 0
        parts.append(_peaks(dense, count))
    return head[:, :whole], stacked(parts)
