"""Exact top-N lists without scoring every pair.

Items are visited from the most promising down, in growing chunks. A user drops out as soon as an upper bound on
everything unvisited is below their Nth best score, which on long-tailed data is within the first few chunks.
"""

from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr

STEEPNESS = 2.5
CELLS = 1 << 18  # scores held at once
FIRST_CHUNK, LARGEST_CHUNK = 256, 8192


def _highest_from_here(values: Array) -> Array:
    return np.maximum.accumulate(values[::-1])[::-1]


def _liking(offsets: Array, sd: float) -> Array:
    return 1 / (1 + np.exp(np.minimum(offsets * (-STEEPNESS / sd), 700)))


@dataclass(frozen=True)
class Candidates:
    """Items in visiting order. Item numbers ascend with the ids, so the lower number wins a tie."""

    numbers: Array
    position: Array  # of each item number in the visiting order, or -1
    vectors: Array  # (bias, factors)
    picks: Array | None  # None ranks by predicted rating
    sd: float
    highest_bias: Array
    longest_factors: Array
    longest_pick: Array

    @staticmethod
    def of(vectors: Array, picks: Array | None, allowed: Array, sd: float) -> "Candidates":
        factors = np.linalg.norm(vectors[:, 1:], axis=1)
        promise = vectors[:, 0] + factors if picks is None else np.linalg.norm(picks, axis=1)
        numbers = np.flatnonzero(allowed)
        numbers = numbers[np.argsort(-promise[numbers], kind="stable")]
        position = np.full(len(vectors) + 1, -1)  # the last is that of item -1
        position[numbers] = np.arange(len(numbers))
        return Candidates(
            numbers,
            position,
            vectors[numbers],
            None if picks is None else picks[numbers],
            sd,
            _highest_from_here(vectors[numbers, 0]),
            _highest_from_here(factors[numbers]),
            promise[numbers],
        )

    def scores(self, users: Array, tastes: Array, chunk: slice) -> Array:
        offsets = users[:, 1:] @ self.vectors[chunk, 1:].T
        offsets += self.vectors[chunk, 0]
        offsets += users[:, :1]
        if self.picks is None:
            return offsets
        return np.maximum(tastes @ self.picks[chunk].T, 0) * _liking(offsets, self.sd)

    def bound(self, users: Array, tastes: Array, start: int) -> Array:
        """No item from `start` on can score more than this."""
        reach = np.linalg.norm(users[:, 1:], axis=1) * self.longest_factors[start]
        offsets = users[:, 0] + self.highest_bias[start] + reach + 1e-9 * self.sd
        if self.picks is None:
            return offsets
        return np.linalg.norm(tastes, axis=1) * self.longest_pick[start] * _liking(offsets, self.sd) * (1 + 1e-9)


def _admit(best: Array, best_items: Array, scores: Array, numbers: Array) -> tuple[Array, Array]:
    """Merges a chunk's scores into each user's list so far."""
    top = best.shape[1]
    bar = best[:, -1]
    if scores.shape[1] > top and np.isneginf(bar).any():
        bar = np.maximum(bar, np.partition(scores, -top, axis=1)[:, -top])
    row, column = np.nonzero(scores >= np.maximum(bar, np.finfo(float).min)[:, None])
    owners = np.concatenate([np.repeat(np.arange(len(best)), top), row])
    values = np.concatenate([best.ravel(), scores[row, column]])
    items = np.concatenate([best_items.ravel(), numbers[column]])
    order = np.lexsort((items, -values, owners))
    sizes = np.bincount(owners)
    winners = order[(np.cumsum(sizes) - sizes)[:, None] + np.arange(top)]
    return values[winners], items[winners]


def top_items(candidates: Candidates, users: Array, tastes: Array, seen: Csr, top: int) -> tuple[Array, Array]:
    """Each user's best scores and their item numbers, with -1 where the candidates ran out."""
    best = np.full((len(users), top), -np.inf)
    best_items = np.full((len(users), top), -1)
    seen_user, seen_at = seen.owners(), candidates.position[seen.columns]
    active = np.arange(len(users))
    start, width = 0, max(FIRST_CHUNK, 2 * top)
    while start < len(candidates.numbers):
        active = active[best[active, -1] <= candidates.bound(users[active], tastes[active], start)]
        if not len(active):
            break
        chunk = slice(start, start + width)
        place = np.full(len(users), -1)
        place[active] = np.arange(len(active))
        here = (seen_at >= start) & (seen_at < chunk.stop)
        seen_place, seen_column = place[seen_user[here]], seen_at[here] - start
        seen_column, seen_place = seen_column[seen_place >= 0], seen_place[seen_place >= 0]
        step = max(1, CELLS // width)
        for first in range(0, len(active), step):
            rows = active[first : first + step]
            scores = candidates.scores(users[rows], tastes[rows], chunk)
            rated = slice(*np.searchsorted(seen_place, [first, first + step]))
            scores[seen_place[rated] - first, seen_column[rated]] = -np.inf
            best[rows], best_items[rows] = _admit(best[rows], best_items[rows], scores, candidates.numbers[chunk])
        start, width = chunk.stop, max(width, min(2 * width, LARGEST_CHUNK))
    return best, best_items
