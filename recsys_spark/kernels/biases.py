"""Regularised biases by alternating sweeps, with strengths that can set themselves (empirical Bayes).

Ratings arrive standardised, so every constant here suits any rating scale.
"""

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from recsys_spark.kernels.blocks import Array, Blocks, Csr, Fit, Sums

MAX_SWEEPS = 100
CONVERGED = 1e-3  # root mean square move of the item biases in a sweep, in standard deviations of the ratings
STARTING_STRENGTH = 4.0
# One imagined observation of each variance keeps the strengths finite on tiny or constant data.
IMAGINED_NOISE, IMAGINED_BIAS_VARIANCE = 0.7, 0.1
SLOPE_RIDGE = 20.0


@dataclass(frozen=True)
class BiasBlock:
    """Sweeps need only who rated what, and each user's total."""

    starts: Array
    items: Array
    totals: Array


def pack(ratings: Csr) -> BiasBlock:
    return BiasBlock(ratings.starts, ratings.columns, ratings.sums(ratings.values))


@dataclass(frozen=True)
class Prior:
    """Biases shrink toward `level + slope * log(count)`."""

    strength: float
    level: float = 0.0
    slope: float = 0.0
    fewest: int = 1  # the line is not followed below so many ratings

    def target(self, counts: Array) -> Array:
        return self.level + self.slope * np.log(np.maximum(counts, self.fewest))

    def solve(self, residuals: Array, counts: Array) -> Array:
        return (residuals + self.strength * self.target(counts)) / (self.strength + counts)

    def moments(self, residuals: Array, counts: Array) -> Array:
        """The sums that `updated` needs; those of separate blocks add up."""
        weight, x, mean = counts / (counts + self.strength), np.log(counts), residuals / counts
        spread = np.sum((weight * (mean - self.target(counts))) ** 2)
        return np.array([weight.sum(), weight @ x, weight @ x**2, weight @ mean, weight @ (x * mean), spread])

    def updated(self, moments: Array, noise: float) -> "Prior":
        freedom, x, xx, y, xy, spread = moments
        level, slope = np.linalg.solve([[freedom, x], [x, xx + SLOPE_RIDGE]], [y, xy])
        return Prior(float(noise * (freedom + 1) / (spread + IMAGINED_BIAS_VARIANCE)), float(level), float(slope))


def _user_residuals(item_biases: Array, block: BiasBlock) -> Array:
    return block.totals - np.add.reduceat(item_biases.take(block.items), block.starts[:-1])


def solve_users(item_biases: Array, prior: Prior, block: BiasBlock) -> Array:
    return prior.solve(_user_residuals(item_biases, block), np.diff(block.starts))[:, None]


def _sweep(item_biases: Array, prior: Prior, block: BiasBlock) -> Sums:
    counts, residuals = np.diff(block.starts), _user_residuals(item_biases, block)
    biases = prior.solve(residuals, counts)
    per_item = np.bincount(block.items, np.repeat(biases, counts), len(item_biases))
    explained = biases @ (2 * residuals - counts * biases)
    return Sums(np.arange(len(per_item)), per_item[:, None], np.append(prior.moments(residuals, counts), explained))


def fit(
    blocks: Blocks[BiasBlock],
    *,
    item_counts: Array,
    item_totals: Array,
    fewest_user_ratings: int,
    reg_user: float | None,
    reg_item: float | None,
    sweeps: int | None,
) -> Fit[BiasBlock]:
    """From zero, each sweep solves items and then users. A strength of None is learned, with its target."""
    users = Prior(STARTING_STRENGTH if reg_user is None else reg_user)
    items = Prior(STARTING_STRENGTH if reg_item is None else reg_item)
    ratings = int(item_counts.sum())
    biases = items.solve(item_totals, item_counts)
    done, noise = 1, IMAGINED_NOISE
    # The last half sweep is left to `solve_users`.
    while done < (sweeps or MAX_SWEEPS):
        per_item, overall = blocks.total(partial(_sweep, biases, users))
        residuals = item_totals - per_item[:, 0]
        user_moments, item_moments = overall[:-1], items.moments(residuals, item_counts)
        # Standardised ratings have a sum of squares equal to their number.
        squared_error = ratings - biases @ (2 * item_totals - item_counts * biases) - overall[-1]
        freedom = max(ratings - user_moments[0] - item_moments[0], 0.0)
        noise = (max(squared_error, 0.0) + IMAGINED_NOISE) / (freedom + 1)
        if reg_user is None:
            users = users.updated(user_moments, noise)
        if reg_item is None:
            items = items.updated(item_moments, noise)
        before, biases = biases, items.solve(residuals, item_counts)
        done += 1
        if sweeps is None and np.sqrt(item_counts @ (biases - before) ** 2 / ratings) < CONVERGED:
            break
    return Fit(
        items=biases[:, None],
        solve_users=partial(solve_users, biases, users),
        # An unknown id is most like the rarest known ones; the line is not followed beyond them.
        unknown_user=users.target(np.array([fewest_user_ratings])),
        unknown_item=items.target(item_counts.min(keepdims=True)),
        details={"reg_user": users.strength, "reg_item": items.strength, "sweeps": done},
        state={"user_prior": asdict(users) | {"fewest": fewest_user_ratings}, "noise": float(noise)},
    )
