"""Biased matrix factorisation by variational Bayes: alternating least squares whose penalties set themselves.

Ratings arrive standardised. A user or item has theta = (bias, factors), drawn from N(W'x, P^-1), where x holds its
features. Its ratings enter as G = sum(v v' + diag(s)) and h = sum(v (y - bias)) over the other side's v = (1, factors)
and variances s. Then theta = solve(tau G + P, tau h + P W'x), with variances 1 / diagonal(tau G + P).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recsys_spark.kernels import noise, svd
from recsys_spark.kernels.batched import ROWS_PER_RUN, Batch, runs, solve_systems
from recsys_spark.kernels.blocks import Array, Blocks, Csr, Fit, LocalBlocks, Sums

FEWEST_RATINGS_TO_SAMPLE = 4_000_000
SAMPLED_RATINGS, SAMPLED_ITEMS, SAMPLED_SWEEPS = 700_000, 1000, 12
SAMPLED_PRECISION = 30.0  # at most: a sample would shrink away tastes that all the ratings can bear out
SETTLED = 0.025  # how far a sweep moves the predictions, in standard deviations of the ratings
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

    @property
    def variances(self) -> Array:
        return np.diag(self.covariance).astype(np.float32)

    @property
    def covariance(self) -> Array:
        return np.linalg.inv(self.precision)

    def no_tighter_than(self, precision: float) -> "Prior":
        values, vectors = np.linalg.eigh(self.precision)
        return Prior(self.weights, (vectors * np.minimum(values, precision)) @ vectors.T)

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
    return np.column_stack([np.ones(len(counts)), np.log(np.maximum(counts / fewest, 1)), vectors]).astype(np.float32)


def regressors(theta: Array) -> Array:
    """The table of (1, factors, bias) that `normal_equations` gathers from."""
    return np.column_stack([np.ones(len(theta), np.float32), theta[:, 1:], theta[:, 0]]).astype(np.float32)


def normal_equations(batches: list[Batch], table: Array, variances: Array) -> Array:
    """For each row, G with h as a further column, and sum((y - bias)^2) in the far corner."""
    size = table.shape[1]
    equations = np.empty((len(variances), size, size), np.float32)
    for batch in batches:
        gathered = table.take(batch.columns, axis=0)
        np.subtract(batch.values, gathered[:, :, -1], out=gathered[:, :, -1])
        np.matmul(gathered.transpose(0, 2, 1), gathered, out=equations[batch.rows])
    equations.reshape(len(equations), -1)[:, size + 1 : -1 : size + 1] += variances
    return equations


def residuals(users: Array, items: Array, block: Csr) -> Array:
    """Each rating less its prediction. A row of `items` is a theta, and one of `users` starts with its own."""
    table, left = regressors(items), []
    own = np.column_stack([users[:, : items.shape[1]], np.ones(len(users))]).astype(np.float32)[:, :, None]
    for rows, batches in runs(block):
        left += [
            (each.values - (table.take(each.columns, 0) @ own[rows][each.rows])[:, :, 0]).ravel() for each in batches
        ]
    return np.concatenate(left)


def posterior(systems: Array, features: Array, prior: Prior, tau: float) -> tuple[Array, Array]:
    """Means and variances of theta from (G, h) laid out as `solve_systems` takes them, which it overwrites."""
    size = len(systems)
    systems *= np.float32(tau)
    systems[:, :size] += prior.precision.astype(np.float32)[:, :, None]
    systems[:, size] += (prior.weights @ prior.precision).T.astype(np.float32) @ features.T
    variances = 1 / systems[np.arange(size), np.arange(size)].T
    return solve_systems(systems), variances


@dataclass(frozen=True)
class ItemSide:
    """All that is needed to solve any user from their ratings."""

    theta: Array
    variances: Array
    to_user_features: Array  # each item's part in a user's SVD features
    user_prior: Prior
    tau: float
    fewest_user_ratings: int

    def posteriors(self, block: Csr) -> tuple[Array, Array, Array]:
        """Each user's theta and its variances, and the moments of them all."""
        table, rated, counts = regressors(self.theta), block.sparse(len(self.theta)), block.counts
        spread = rated @ np.ascontiguousarray(self.variances[:, 1:], np.float32)
        vectors = rated @ self.to_user_features.astype(np.float32) / np.sqrt(counts, dtype=np.float32)[:, None]
        features = _features(counts, self.fewest_user_ratings, vectors)
        theta, variances = np.empty((2, len(counts), self.theta.shape[1]), np.float32)
        for rows, batches in runs(block):
            systems = np.ascontiguousarray(normal_equations(batches, table, spread[rows])[:, :-1].transpose(1, 2, 0))
            theta[rows], variances[rows] = posterior(systems, features[rows], self.user_prior, self.tau)
        return theta, variances, _moments(features, theta, variances)

    def solve_users(self, block: Csr) -> Array:
        return np.hstack(self.posteriors(block)[:2])

    def sweep(self, block: Csr) -> Sums:
        """Solves the block's users, and returns the upper triangle of each item's equations."""
        theta, variances, moments = self.posteriors(block)
        items, by_item = block.transposed(len(self.theta)).by_length()
        table, spread = regressors(theta), by_item.sparse(len(theta)) @ np.ascontiguousarray(variances[:, 1:])
        upper = np.flatnonzero(np.triu(np.ones((table.shape[1],) * 2)))
        per_item, place = np.empty((len(items), len(upper)), np.float32), np.argsort(np.argsort(items))
        for rows, batches in runs(by_item):
            equations = normal_equations(batches, table, spread[rows])
            per_item[place[rows]] = equations.reshape(len(equations), -1).take(upper, axis=1)
        return Sums(np.sort(items), per_item, np.append(moments, block.counts @ variances[:, 0]))


def solve_items(features: Array, prior: Prior, tau: float, items: slice, triangles: Array) -> Array:
    """For each item: theta, its variances, and the expected squared error of its ratings."""
    size = len(prior.precision)
    row, column = np.triu_indices(size + 1)
    twice_off_diagonal = np.where(row == column, 1, 2).astype(np.float32)
    result = np.empty((len(triangles), 2 * size + 1), np.float32)
    for first in range(0, len(triangles), ROWS_PER_RUN):
        rows = slice(first, first + ROWS_PER_RUN)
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


@dataclass(frozen=True)
class _Sweeps:
    """A fit between two sweeps."""

    side: ItemSide
    item_prior: Prior
    item_features: Array
    ratings: int

    def swept(self, blocks: Blocks[Csr], *, hold: bool = False) -> "_Sweeps":
        side, size = self.side, self.side.theta.shape[1]
        solved, overall = blocks.total(side.sweep, partial(solve_items, self.item_features, self.item_prior, side.tau))
        theta, variances = solved[:, :size], solved[:, size:-1]
        users = side.user_prior.updated(
            overall[:-1].reshape(len(side.user_prior.weights) + size, -1), hold_precision=hold
        )
        items = self.item_prior.updated(_moments(self.item_features, theta, variances), hold_precision=hold)
        squared_error = max(float(solved[:, -1].sum(dtype=np.float64) + overall[-1]), 0.0)
        tau = side.tau if hold else (self.ratings + 1) / (squared_error + 1 / STARTING_TAU)
        return replace(
            self, side=replace(side, theta=theta, variances=variances, user_prior=users, tau=tau), item_prior=items
        )

    def moved_from(self, before: "_Sweeps", item_counts: Array) -> float:
        """The root mean square change in the prediction for a typical user, over the ratings."""
        prior, change = self.side.user_prior, self.side.theta - before.side.theta
        squares = prior.covariance + np.outer(prior.weights[0], prior.weights[0])
        moved = change[:, 0] ** 2 + np.sum(change[:, 1:] @ squares[1:, 1:] * change[:, 1:], axis=1)
        return float(np.sqrt(item_counts @ moved / self.ratings))

    def from_scratch(self, blocks: Blocks[Csr], sweeps: int, prints: Array, most_precision: float = 0.0) -> "_Sweeps":
        theta = self.side.theta.copy()
        theta[:, 1:] = STARTING_SPREAD * noise.unit_noise(prints, theta.shape[1] - 1, stream=1)
        state = replace(self, side=replace(self.side, theta=theta))
        for sweep in range(sweeps):
            state = state.swept(blocks, hold=sweep < HELD_SWEEPS)
            if most_precision:
                users, items = (
                    each.no_tighter_than(most_precision) for each in (state.side.user_prior, state.item_prior)
                )
                state = replace(state, side=replace(state.side, user_prior=users), item_prior=items)
        return state

    def from_sample(self, blocks: Blocks[Csr], item_counts: Array, sweeps: int, prints: Array) -> "_Sweeps":
        """Finds the tastes in some users' ratings of the most rated items. Other items start at the prior."""
        is_head = item_counts >= np.sort(item_counts)[-SAMPLED_ITEMS:][0]
        head = np.flatnonzero(is_head)
        share = SAMPLED_RATINGS / item_counts[is_head].sum()
        numbers = np.cumsum(is_head) - 1
        own = {name: getattr(self.side, name)[head] for name in ("theta", "variances", "to_user_features")}
        start = replace(self, side=replace(self.side, **own), item_features=self.item_features[head])

        def sample(block: Csr) -> Csr:
            chosen = block.take(np.flatnonzero(noise.user_draws(block, item_counts) < share))
            chosen = chosen.where(is_head[chosen.columns])
            return replace(chosen, columns=numbers[chosen.columns].astype(np.int32))

        def fit_sample(_task: int, ratings: Csr) -> _Sweeps:
            local = LocalBlocks([ratings.by_length()[1]], len(head))
            return replace(start, ratings=len(ratings.columns)).from_scratch(
                local, sweeps, prints[head], SAMPLED_PRECISION
            )

        (found,) = blocks.gather(sample, fit_sample)
        theta = (self.item_features @ found.item_prior.weights).astype(np.float32)
        variances = np.tile(found.item_prior.variances, (len(theta), 1))
        theta[head], variances[head] = found.side.theta, found.side.variances
        side = replace(found.side, theta=theta, variances=variances, to_user_features=self.side.to_user_features)
        return replace(self, side=side, item_prior=found.item_prior)


def fit(
    blocks: Blocks[Csr],
    *,
    item_counts: Array,
    attributes: Array,
    user_count: int,
    fewest_user_ratings: int,
    rank: int,
    sweeps: int,
    seed: int,
) -> Fit[Csr]:
    """`attributes` has a row for each item, and after those a row for each that has no ratings."""
    prints = noise.fingerprints(blocks, item_counts, seed)
    svd_rank = max(1, min(SVD_RANK, min(user_count, len(item_counts)) // IDS_PER_FEATURE))
    start = noise.unit_noise(prints, svd_rank + svd.SPARE_COLUMNS, stream=0)
    vectors, singular_values = svd.item_vectors(blocks, item_counts, start, svd_rank)
    damped = vectors * item_counts[:, None] ** -0.25
    unrated = (0, len(attributes) - len(item_counts))
    tastes = np.pad(damped / np.sqrt(np.mean(damped**2, axis=0)), (unrated, (0, 0)))
    features = _features(np.pad(item_counts, unrated), item_counts.min(), np.hstack([tastes, attributes]))

    zeros, scales = np.zeros((len(item_counts), rank + 1), np.float32), np.sqrt(user_count) / singular_values
    user_prior, item_prior = (Prior.starting(width, rank + 1) for width in (2 + len(scales), features.shape[1]))
    side = ItemSide(zeros, zeros, (damped * scales).astype(np.float32), user_prior, STARTING_TAU, fewest_user_ratings)
    state, done = _Sweeps(side, item_prior, features[: len(item_counts)], int(item_counts.sum())), sweeps
    if state.ratings < FEWEST_RATINGS_TO_SAMPLE:
        state = state.from_scratch(blocks, sweeps, prints)
    else:
        state = state.from_sample(blocks, item_counts, min(sweeps, SAMPLED_SWEEPS), prints)
        for done in range(1, sweeps + 1):
            before, state = state, state.swept(blocks)
            if done > 1 and state.moved_from(before, item_counts) < SETTLED:
                break
    side, user_prior, item_prior = state.side, state.side.user_prior, state.item_prior
    expected = features[len(item_counts) :] @ item_prior.weights
    return Fit(
        items=np.block([[side.theta, side.variances], [expected, np.tile(item_prior.variances, (len(expected), 1))]]),
        solve_users=side.solve_users,
        unknown_user=user_prior.weights[0],
        unknown_item=item_prior.weights[0],  # whose attributes are taken to be the usual ones
        details={"noise_precision": side.tau, "sweeps": done},
        state={
            "user_prior": {"weights": user_prior.weights.tolist(), "precision": user_prior.precision.tolist()},
            "item_covariance": item_prior.covariance.tolist(),
            "pick_scales": scales.tolist(),
            "fewest_user_ratings": fewest_user_ratings,
        },
        picks=np.pad(vectors, (unrated, (0, 0))),
    )
