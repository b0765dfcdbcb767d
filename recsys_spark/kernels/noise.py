"""Random starting values that follow an item's ratings, not its id, so relabelling ids changes nothing."""

from functools import partial

import numpy as np

from recsys_spark.kernels.blocks import Array, Blocks, Csr, Sums


def mix(numbers: Array) -> Array:
    """The SplitMix64 finaliser."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def _digests(rows: Csr, others: Array) -> Array:
    """Sums of 20-bit hashes: whole numbers, so the order of adding cannot matter."""
    hashes = mix((others.take(rows.columns) << 16) + np.rint(rows.values * 61.7).astype(np.int64)) >> np.uint64(44)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])[rows.starts]).astype(np.int64)


def user_draws(block: Csr, item_counts: Array) -> Array:
    """A number from 0 to 1 for each user, which depends on their ratings alone."""
    return (
        mix(block.sums(item_counts.take(block.columns) * (np.rint(block.values * 61.7) + 1000)).astype(np.int64))
        / 2.0**64
    )


def _fingerprint_block(item_counts: Array, block: Csr) -> Sums:
    digests = _digests(block.transposed(len(item_counts)), _digests(block, item_counts))
    return Sums(np.arange(len(item_counts)), digests[:, None], np.zeros(0))


def fingerprints(blocks: Blocks[Csr], item_counts: Array, seed: int) -> Array:
    digests, _ = blocks.total(partial(_fingerprint_block, item_counts.astype(np.int64)))
    return mix(digests[:, 0]) ^ mix(np.array([seed]))


def unit_noise(prints: Array, width: int, stream: int) -> Array:
    """`width` uniform numbers of mean 0 and variance 1 for each fingerprint."""
    noise = np.empty((len(prints), width), np.float32)
    for column in range(width):
        uniform = mix(prints + np.uint64((stream << 32) + column)) / 2.0**64
        noise[:, column] = (uniform - 0.5) * np.sqrt(12)
    return noise
