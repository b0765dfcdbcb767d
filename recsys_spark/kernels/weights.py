"""How much to trust each signal: softmax regression of each user's held-back items on their candidates."""

from dataclasses import replace

import numpy as np

from recsys_spark.kernels import signals
from recsys_spark.kernels.blocks import Array, Blocks, Csr, LocalBlocks
from recsys_spark.kernels.candidates import NAMES, SHARED, ItemIndex, is_among

# Where the weights go back to when there are few users to learn from, in the order of NAMES.
PRIOR = np.array([0.0, 0.05, 0.25, 0.25, 1.0, 0.0, 0.0, 0.0, 0.4, 0.4, 0.2, 0.3, 0.1])
RIDGE = 1.0
LATEST_SHARE, HASHED_SHARE = 0.05, 0.1
MOST_USERS, MOST_RATINGS = 2500, 1_200_000
STEPS = 12


def softmax_regression(features: Array, is_open: Array, targets: Array) -> Array:
    """Newton's method. `features` is (users, signals, candidates), and each user's `targets` add up to one."""
    wanted = np.einsum("usc,uc->s", features, targets, dtype=np.float64)
    shut = np.where(is_open, np.float32(0), np.float32(-1e30))

    def at(weights: Array) -> tuple[float, Array]:
        scores = weights.astype(np.float32) @ features + shut
        highest = scores.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(scores - highest, -50))
        totals = shares.sum(axis=1, keepdims=True)
        loss = np.sum(np.log(totals) + highest, dtype=np.float64) - wanted @ weights
        return loss + RIDGE * np.sum((weights - PRIOR) ** 2) / 2, shares / totals

    weights, (loss, shares) = PRIOR, at(PRIOR)
    for _ in range(STEPS):
        curvature, expected = RIDGE * np.eye(len(PRIOR)), np.zeros(len(PRIOR))
        for own, share in zip(features, shares, strict=True):
            mean = (weighted := own * share).sum(axis=1)
            curvature += weighted @ own.T - np.outer(mean, mean)
            expected += mean
        step = np.linalg.solve(curvature, wanted - expected - RIDGE * (weights - PRIOR))
        while (tried := at(weights + step))[0] > loss and np.abs(step).max() > 1e-3:
            step /= 2
        weights, (loss, shares) = weights + step, tried
        if np.abs(step).max() < 0.01:
            break
    return weights


def _learn(ratings: Csr, by_time: bool) -> Array:
    present, numbers = np.unique(ratings.columns, return_inverse=True)
    ratings, item_count = replace(ratings, columns=numbers.astype(np.int32)), len(present)
    ratings = ratings.take(np.argsort(signals.user_draws(ratings)))  # the same for any blocks
    ages, is_liked = ratings.values["age"], (ratings.values["rating"] > 0) | (not ratings.values["rating"].any())
    is_held = ages < LATEST_SHARE
    if not (by_time and 0 < is_held.mean() < 0.5):
        is_held = signals.pair_draws(ratings) < HASHED_SHARE
    else:
        ratings = replace(ratings, values=ratings.values.copy())
        ratings.values["age"] = (ages - (youngest := ages[~is_held].min())) / max(1 - youngest, 1e-6)
    rest, targets = ratings.where(~is_held), ratings.where(is_held & is_liked)
    users = np.flatnonzero((rest.counts > 0) & (targets.counts > 0))[:MOST_USERS]
    if not len(users):
        return PRIOR
    known = signals.signals_of(LocalBlocks([rest], item_count), item_count)
    index, histories, targets = ItemIndex.of(known, known.counts > 0), rest.take(users), targets.take(users)
    parts: list[tuple[Array, ...]] = []
    for chunk in index.candidates(histories, histories, top=1, fewest=SHARED):  # one width, so that they stack
        own = targets.take(chunk.users)
        hits = (
            is_among(np.arange(len(chunk.users))[:, None], index.numbers[chunk.places], own.owners(), own.columns)
            & chunk.is_open
        )
        features = np.stack([*index.common.T[:, chunk.places], *chunk.personal], axis=1)
        if parts and features.shape[2] != parts[0][0].shape[2]:  # the few who have rated most of the shared candidates
            break
        taught = hits.any(axis=1)
        parts.append(
            (
                features[taught],
                chunk.is_open[taught],
                hits[taught] / hits[taught].sum(axis=1, keepdims=True, dtype=np.float32),
            )
        )
    return softmax_regression(*map(np.concatenate, zip(*parts, strict=True)))


def learn(blocks: Blocks[Csr], ratings: int, *, by_time: bool) -> dict[str, float]:
    """From a sample of users: signals from most of their ratings, and as targets the relevant ones among the rest."""

    def sample(block: Csr) -> Csr:
        return block.take(np.flatnonzero(signals.user_draws(block) / 2.0**64 < MOST_RATINGS / ratings))

    (weights,) = blocks.gather(sample, lambda _, chosen: _learn(chosen, by_time))
    return dict(zip(NAMES, weights.tolist(), strict=True))
