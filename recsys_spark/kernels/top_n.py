"""The items with the highest predicted rating, exactly, without scoring every pair.

Items are visited from the most promising down, in growing chunks. A user drops out as soon as an upper bound on
everything unvisited is below their Nth best score.
"""

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr

CELLS = 1 << 18  # scores held at once
FIRST_CHUNK, LARGEST_CHUNK = 256, 8192


def _highest_from_here(values: Array) -> Array:
    return np.maximum.accumulate(values[::-1])[::-1]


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


def top_items(items: Array, allowed: Array, users: Array, barred: Csr, top: int) -> tuple[Array, Array]:
    """Each user's best offsets from the mean and their item numbers, with -1 where the candidates ran out.

    A row of `items` or `users` is a bias and then any factors. The lower item number wins a tie.
    """
    lengths, reach = (np.linalg.norm(each[:, 1:], axis=1) for each in (items, users))
    numbers = np.flatnonzero(allowed)
    numbers = numbers[np.argsort(-(items[:, 0] + lengths)[numbers], kind="stable")]
    position = np.full(len(items), -1)
    position[numbers] = np.arange(len(numbers))
    highest_bias, longest = _highest_from_here(items[numbers, 0]), _highest_from_here(lengths[numbers])
    best, best_items = np.full((len(users), top), -np.inf), np.full((len(users), top), -1)
    seen_user, seen_at = barred.owners(), position[barred.columns]
    active, start, width = np.arange(len(users)), 0, max(FIRST_CHUNK, 2 * top)
    while start < len(numbers):
        bound = users[active, 0] + highest_bias[start] + reach[active] * longest[start]
        active = active[best[active, -1] <= bound + 1e-9 * np.abs(bound)]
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
            scores = users[rows, 1:] @ items[numbers[chunk], 1:].T + items[numbers[chunk], 0] + users[rows, :1]
            rated = slice(*np.searchsorted(seen_place, [first, first + step]))
            scores[seen_place[rated] - first, seen_column[rated]] = -np.inf
            best[rows], best_items[rows] = _admit(best[rows], best_items[rows], scores, numbers[chunk])
        start, width = chunk.stop, max(width, min(2 * width, LARGEST_CHUNK))
    return best, best_items
