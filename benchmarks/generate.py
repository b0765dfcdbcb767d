"""Seeded, long-tailed synthetic ratings with real structure for the models to find."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

TASTES = 8
RATINGS_PER_CHUNK = 1_000_000


@dataclass(frozen=True)
class Size:
    ratings: int
    users: int
    items: int


SIZES = {
    "100k": Size(100_000, 650, 9_000),
    "2.5M": Size(2_500_000, 16_200, 20_000),
    "25M": Size(25_000_000, 162_000, 59_000),
    "100M": Size(100_000_000, 648_000, 59_000),
}


def chunks(size: Size, seed: int = 0) -> Iterator[pa.Table]:
    """About `size.ratings` distinct pairs, one user after another, as MovieLens has them."""
    rng = np.random.default_rng(seed)
    popularity = np.cumsum(1 / (np.arange(size.items) + 30.0) ** 1.15)
    popularity /= popularity[-1]
    item_ids = rng.permutation(size.items) + 1
    item_bias = rng.normal(0, 0.4, size.items)
    item_taste = rng.normal(0, 0.4, (size.items, TASTES)).astype(np.float32)
    activity = rng.lognormal(0, 1.1, size.users)
    wanted = np.clip(np.rint(activity * size.ratings / activity.sum()), 1, size.items // 4).astype(int)
    users_a_chunk = max(1, size.users * RATINGS_PER_CHUNK // size.ratings)
    for first in range(0, size.users, users_a_chunk):
        counts = wanted[first : first + users_a_chunk]
        user, item = _distinct_pairs(counts, popularity, rng)
        user_taste = rng.normal(0, 0.4, (len(counts), TASTES)).astype(np.float32)
        liking = 3.5 + rng.normal(0, 0.4, len(counts))[user] + item_bias[item]
        liking += np.einsum("ij,ij->i", user_taste[user], item_taste[item]) + rng.normal(0, 0.7, len(user))
        yield pa.table(
            {
                "userId": user + first + 1,
                "movieId": item_ids[item],
                "rating": np.clip(np.rint(liking * 2) / 2, 0.5, 5.0),
                "timestamp": rng.integers(1_000_000_000, 1_700_000_000, len(user)),
            }
        )


def _distinct_pairs(
    counts: np.ndarray, popularity: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws items by popularity, and draws again for those that a user got twice."""
    items = len(popularity)
    pairs, short = np.empty(0, np.int64), counts
    while short.sum() > counts.sum() // 2000:
        user = np.repeat(np.arange(len(counts)), short)
        pairs = np.sort(np.concatenate([pairs, user * items + np.searchsorted(popularity, rng.random(len(user)))]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        short = counts - np.bincount(pairs // items, minlength=len(counts))
    return pairs // items, pairs % items
