"""Sparse rows of equal length as dense batches, so that one NumPy call serves many rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr

ENTRIES_PER_BATCH = 8192  # what is gathered for a batch stays in the processor's cache
ROWS_PER_RUN = 512  # enough systems to be worth the overhead of a solve


@dataclass(frozen=True)
class Batch:
    rows: slice  # within its run
    columns: Array
    values: Array


def runs(matrix: Csr) -> Iterator[tuple[slice, list[Batch]]]:
    """Runs of rows, each in batches that are views of the matrix. It is quick when the rows are sorted by length."""
    counts = matrix.counts
    for start in range(0, len(counts), ROWS_PER_RUN):
        own, batches = counts[start : start + ROWS_PER_RUN], []
        for first, last in pairwise([0, *(np.flatnonzero(np.diff(own)) + 1).tolist(), len(own)]):
            step = max(1, ENTRIES_PER_BATCH // int(own[first]))
            for row in range(first, last, step):
                end = min(row + step, last)
                entries, shape = slice(matrix.starts[start + row], matrix.starts[start + end]), (end - row, -1)
                batches.append(
                    Batch(
                        slice(row, end), matrix.columns[entries].reshape(shape), matrix.values[entries].reshape(shape)
                    )
                )
        yield slice(start, start + len(own)), batches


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
