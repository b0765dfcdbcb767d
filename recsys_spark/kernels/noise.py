"""Random starting values that follow an item's ratings, not its id, so relabelling ids changes nothing."""

from functools import partial

import numpy as np

from recsys_spark.kernels.batched import PADDING, Batch, BatchedBlock
from recsys_spark.kernels.blocks import Array, Blocks, Sums


def _mix(numbers: Array) -> Array:
    """The SplitMix64 finaliser."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def _digest(batches: list[Batch], others: Array, rows: int) -> Array:
    """Sums of 20-bit hashes: whole numbers, so the order of adding cannot matter."""
    digests = np.empty(rows, np.int64)
    for batch in batches:
        hashes = _mix((others.take(batch.columns) << 16) + np.rint(batch.values * 61.7).astype(np.int64))
        digests[batch.rows] = (hashes >> np.uint64(44)).sum(axis=1, where=batch.columns != PADDING)
    return digests


def _fingerprint_block(item_counts: Array, block: BatchedBlock) -> Sums:
    users = _digest(block.by_user, item_counts, len(block.counts))
    return Sums(block.items, _digest(block.by_item, users, len(block.items))[:, None], np.zeros(0))


def fingerprints(blocks: Blocks[BatchedBlock], item_counts: Array, seed: int) -> Array:
    digests, _ = blocks.total(partial(_fingerprint_block, item_counts.astype(np.int64)))
    return _mix(digests[:, 0]) ^ _mix(np.array([seed]))


def unit_noise(prints: Array, width: int, stream: int) -> Array:
    """`width` uniform numbers of mean 0 and variance 1 for each fingerprint."""
    noise = np.empty((len(prints), width), np.float32)
    for column in range(width):
        uniform = _mix(prints + np.uint64((stream << 32) + column)) / 2.0**64
        noise[:, column] = (uniform - 0.5) * np.sqrt(12)
    return noise
