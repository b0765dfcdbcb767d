"""Sparse rows padded into batches of like length, so that one NumPy call serves many rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr, group, stable_order

ENTRIES_PER_BATCH = 16_384  # what is gathered for a batch stays in the processor's cache
ROWS_PER_BATCH = 1024
PADDING = -1  # so every table that is gathered from ends in a row of zeros


@dataclass(frozen=True)
class Batch:
    rows: Array
    columns: Array
    values: Array


def padded(table: Array) -> Array:
    """`table` as float32, with the row of zeros that padding points at."""
    result = np.zeros((len(table) + 1, table.shape[1]), np.float32)
    result[:-1] = table
    return result


def batches_of(matrix: Csr) -> Iterator[Batch]:
    counts = matrix.counts
    order = stable_order(counts)
    lengths = counts[order]
    first = 0
    while first < len(order):
        similar = int(np.searchsorted(lengths, lengths[first] * 9 // 8, side="right"))
        room = min(ROWS_PER_BATCH, max(1, ENTRIES_PER_BATCH // int(lengths[first])))
        rows = order[first : min(similar, first + room)]
        offsets = np.arange(counts[rows[-1]])
        real = offsets < counts[rows, None]
        entries = (matrix.starts[rows, None] + offsets) * real
        yield Batch(rows, np.where(real, matrix.columns[entries], np.int32(PADDING)), matrix.values[entries] * real)
        first += len(rows)


@dataclass(frozen=True)
class BatchedBlock:
    """A block's ratings twice over: by user, and by the items that the block touches."""

    counts: Array
    by_user: list[Batch]
    items: Array
    by_item: list[Batch]


def pack(ratings: Csr) -> BatchedBlock:
    transposed = group(ratings.columns, ratings.owners(), ratings.values)
    touched = np.flatnonzero(transposed.counts)
    transposed = Csr.from_counts(transposed.counts[touched], transposed.columns, transposed.values)
    return BatchedBlock(ratings.counts, list(batches_of(ratings)), touched, list(batches_of(transposed)))


def gathered_sums(batch: Batch, table: Array) -> Array:
    """For each row of the batch, the sum of the table rows that it names."""
    ones = np.ones(batch.columns.shape[1], np.float32)
    return ones @ table.take(batch.columns, axis=0)


def multiply(batches: list[Batch], table: Array) -> Array:
    """The 0/1 matrix of rated pairs times a padded table."""
    product = np.empty((sum(len(batch.rows) for batch in batches), table.shape[1]), np.float32)
    for batch in batches:
        product[batch.rows] = gathered_sums(batch, table)
    return product


def solve_systems(systems: Array) -> Array:
    """Solves n positive definite systems, laid out (size, size + 1, n) with the right-hand side last.

    Reads the upper triangles only, and overwrites them. With the batch as the last axis, this Cholesky is about
    three times as quick as `numpy.linalg.solve` on matrices this small.
    """
    size = len(systems)
    for j in range(size):
        row = systems[j, j:]
        floor = row[0] * 1e-6  # rounding must not turn a pivot negative
        row -= np.einsum("kn,kin->in", systems[:j, j], systems[:j, j:])
        np.maximum(row[0], floor, out=row[0])
        row /= np.sqrt(row[0])
    solution = systems[:, size]
    for j in reversed(range(size)):
        solution[j] -= np.einsum("kn,kn->n", systems[j, j + 1 : size], solution[j + 1 :])
        solution[j] /= systems[j, j]
    return solution.T
