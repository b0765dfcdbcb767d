"""Biased matrix factorisation by variational Bayes: alternating least squares whose penalties set themselves.

Ratings arrive standardised. A user or item has theta = (bias, factors), drawn from N(W'x, P^-1), where x holds its
features. Its ratings enter as G = sum(v v' + diag(s)) and h = sum(v (y - bias)) over the other side's v = (1, factors)
and variances s. Then theta = solve(tau G + P, tau h + P W'x), with variances 1 / diagonal(tau G + P).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_spark.kernels import noise, svd
from recsys_spark.kernels.batched import ROWS_PER_BATCH, Batch, BatchedBlock, gathered_sums, padded, solve_systems
from recsys_spark.kernels.blocks import Array, Blocks, Fit, Sums

SVD_RANK = 16
IDS_PER_FEATURE = 4  # tiny data gets fewer features: with as many as ids they would only memorise
STARTING_SPREAD, STARTING_PRECISION, STARTING_TAU = 0.1, 8.0, 1.3
HELD_SWEEPS = 2
FEATURE_RIDGE = 10.0


@dataclass(frozen=True)
class Prior:
    weights: Array
    precision: Array

    @staticmethod
    def starting(features: int, size: int) -> "Prior":
        return Prior(np.zeros((features, size)), STARTING_PRECISION * np.eye(size))

    def updated(self, moments: Array, *, hold_precision: bool) -> "Prior":
        """From the sum of z z' over ids, z = (x, theta), with the variances added to theta's diagonal."""
        width = len(self.weights)
        xx, xt, tt = moments[:width, :width], moments[:width, width:], moments[width:, width:]
        weights = np.linalg.solve(xx + np.diag([0.0] + [FEATURE_RIDGE] * (width - 1)), xt)
        if hold_precision:
            return Prior(weights, self.precision)
        # One imagined id at the starting prior keeps tiny data from collapsing the covariance.
        scatter = tt - weights.T @ xt + np.eye(len(tt)) / STARTING_PRECISION
        return Prior(weights, np.linalg.inv(scatter / (xx[0, 0] + 1)))


def _moments(features: Array, theta: Array, variances: Array) -> Array:
    joined = np.hstack([features, theta], dtype=np.float64)
    return joined.T @ joined + np.diag(np.append(np.zeros(features.shape[1]), variances.sum(0, dtype=np.float64)))


def _features(counts: Array, fewest: int, vectors: Array) -> Array:
    return np.column_stack([np.ones(len(counts)), np.log(counts / fewest), vectors]).astype(np.float32)


def regressors(theta: Array) -> Array:
    """The padded table of (1, factors, bias) that `normal_equations` gathers from."""
    table = padded(np.hstack([theta, theta[:, :1]]))
    table[:-1, 0] = 1
    return table


def normal_equations(batch: Batch, table: Array, variances: Array) -> Array:
    """For each row, G with h as a further column, and sum((y - bias)^2) in the far corner."""
    gathered = table.take(batch.columns, axis=0)
    np.subtract(batch.values, gathered[:, :, -1], out=gathered[:, :, -1])
    equations = gathered.transpose(0, 2, 1) @ gathered
    size = table.shape[1]
    equations.reshape(len(equations), -1)[:, size + 1 : -1 : size + 1] += variances
    return equations


def posterior(systems: Array, features: Array, prior: Prior, tau: float) -> tuple[Array, Array]:
    """Means and variances of theta from (G, h) laid out as `solve_systems` takes them, which it overwrites."""
    size = len(systems)
    systems *= np.float32(tau)
    systems[:, :size] += prior.precision.astype(np.float32)[:, :, None]
    systems[:, size] += (prior.weights @ prior.precision).T.astype(np.float32) @ features.T
    variances = 1 / systems[np.arange(size), np.arange(size)].T
    return solve_systems(systems), variances


def _runs(batches: list[Batch]) -> Iterator[list[Batch]]:
    """Groups batches of long rows, so that each solve has enough systems to be worth its overhead."""
    run: list[Batch] = []
    rows = 0
    for batch in batches:
        run.append(batch)
        rows += len(batch.rows)
        if rows >= ROWS_PER_BATCH // 2:
            yield run
            run, rows = [], 0
    if run:
        yield run


@dataclass(frozen=True)
class ItemSide:
    """All that is needed to solve any user from their ratings."""

    regressors: Array
    summed: Array  # each item's factor variances, then its part in a user's SVD features
    user_prior: Prior
    tau: float
    fewest_user_ratings: int

    def posteriors(self, block: BatchedBlock) -> tuple[Array, Array, Array]:
        rank = self.regressors.shape[1] - 2
        theta, variances = np.empty((2, len(block.counts), rank + 1), np.float32)
        moments = np.zeros((len(self.user_prior.weights) + rank + 1,) * 2)
        for run in _runs(block.by_user):
            rows = np.concatenate([batch.rows for batch in run])
            sums = [gathered_sums(batch, self.summed) for batch in run]
            equations = [normal_equations(b, self.regressors, s[:, :rank]) for b, s in zip(run, sums, strict=True)]
            counts = block.counts[rows]
            vectors = np.concatenate(sums)[:, rank:] / np.sqrt(counts)[:, None]
            features = _features(counts, self.fewest_user_ratings, vectors)
            systems = np.ascontiguousarray(np.concatenate(equations)[:, :-1].transpose(1, 2, 0))
            theta[rows], variances[rows] = solved = posterior(systems, features, self.user_prior, self.tau)
            moments += _moments(features, *solved)
        return theta, variances, moments

    def solve_users(self, block: BatchedBlock) -> Array:
        return self.posteriors(block)[0]

    def sweep(self, block: BatchedBlock) -> Sums:
        """Solves the block's users, and returns the upper triangle of each item's equations."""
        theta, variances, moments = self.posteriors(block)
        table, factor_variances = regressors(theta), padded(variances[:, 1:])
        size = table.shape[1]
        upper = np.flatnonzero(np.triu(np.ones((size, size))))
        per_item = np.empty((len(block.items), len(upper)), np.float32)
        for batch in block.by_item:
            equations = normal_equations(batch, table, gathered_sums(batch, factor_variances))
            per_item[batch.rows] = equations.reshape(len(equations), -1).take(upper, axis=1)
        return Sums(block.items, per_item, np.append(moments, block.counts @ variances[:, 0]))


def solve_items(features: Array, prior: Prior, tau: float, items: slice, triangles: Array) -> Array:
    """For each item: theta, its variances, and the expected squared error of its ratings."""
    size = len(prior.precision)
    row, column = np.triu_indices(size + 1)
    twice_off_diagonal = np.where(row == column, 1, 2).astype(np.float32)
    result = np.empty((len(triangles), 2 * size + 1), np.float32)
    for first in range(0, len(triangles), ROWS_PER_BATCH):
        rows = slice(first, first + ROWS_PER_BATCH)
        packed = np.ascontiguousarray(triangles[rows].T)
        equations = np.zeros((size + 1, size + 1, packed.shape[1]), np.float32)
        equations[row, column] = packed
        theta, variances = posterior(equations[:size], features[items][rows], prior, tau)
        signed = np.vstack([theta.T, -np.ones(len(theta), np.float32)])
        error = twice_off_diagonal @ (packed * signed[row] * signed[column])
        error += np.sum(packed[row == column][:size] * variances.T, axis=0)
        result[rows] = np.column_stack([theta, variances, error])
    return result


def sums_width(rank: int) -> int:
    """How many numbers a sweep adds up for each item."""
    return (rank + 2) * (rank + 3) // 2


def fit(
    blocks: Blocks[BatchedBlock],
    *,
    item_counts: Array,
    user_count: int,
    fewest_user_ratings: int,
    rank: int,
    sweeps: int,
    seed: int,
) -> Fit[BatchedBlock]:
    prints = noise.fingerprints(blocks, item_counts, seed)
    svd_rank = max(1, min(SVD_RANK, min(user_count, len(item_counts)) // IDS_PER_FEATURE))
    start = noise.unit_noise(prints, svd_rank + svd.SPARE_COLUMNS, stream=0)
    vectors, singular_values = svd.item_vectors(blocks, item_counts, start, svd_rank)
    damped = vectors * item_counts[:, None] ** -0.25
    to_user_features = damped * np.sqrt(user_count) / singular_values
    item_features = _features(item_counts, item_counts.min(), damped / np.sqrt(np.mean(damped**2, axis=0)))

    size, width = rank + 1, item_features.shape[1]
    theta, variances = np.zeros((2, len(item_counts), size), np.float32)
    theta[:, 1:] = STARTING_SPREAD * noise.unit_noise(prints, rank, stream=1)
    users = items = Prior.starting(width, size)
    tau = STARTING_TAU

    def item_side() -> ItemSide:
        summed = padded(np.hstack([variances[:, 1:], to_user_features]))
        return ItemSide(regressors(theta), summed, users, tau, fewest_user_ratings)

    for sweep in range(sweeps):
        solved, overall = blocks.total(item_side().sweep, partial(solve_items, item_features, items, tau))
        theta, variances = solved[:, :size], solved[:, size:-1]
        hold = sweep < HELD_SWEEPS
        users = users.updated(overall[:-1].reshape(width + size, -1), hold_precision=hold)
        items = items.updated(_moments(item_features, theta, variances), hold_precision=hold)
        if not hold:
            squared_error = max(float(solved[:, -1].sum(dtype=np.float64) + overall[-1]), 0.0)
            tau = float(item_counts.sum() + 1) / (squared_error + 1 / STARTING_TAU)

    return Fit(
        items=theta,
        solve_users=item_side().solve_users,
        unknown_user=users.weights[0],
        unknown_item=items.weights[0],
        details={"noise_precision": tau, "sweeps": sweeps},
        picks=vectors,
    )
