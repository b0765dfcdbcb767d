"""The items with the highest predicted rating, exactly, without scoring every pair.

Items are visited from the most promising down, in growing chunks. A user drops out as soon as an upper bound on
everything unvisited is below their Nth best score.
"""

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr

CELLS = 1 << 19  # scores held at once
FIRST_CHUNK, LARGEST_CHUNK = 256, 8192


def _highest_from_here(values: Array) -> Array:
    return np.maximum.accumulate(values[::-1])[::-1]


def _admit(best: Array, best_items: Array, rows: Array, scores: Array, items: Array) -> None:
    """Merges some entries into their users' lists so far."""
    top, (changed, rows) = best.shape[1], np.unique(rows, return_inverse=True)
    owners = np.concatenate([np.repeat(np.arange(len(changed)), top), rows])
    values = np.concatenate([best[changed].ravel(), scores])
    items = np.concatenate([best_items[changed].ravel(), items])
    order, sizes = np.lexsort((items, -values, owners)), np.bincount(owners)
    winners = order[(np.cumsum(sizes) - sizes)[:, None] + np.arange(top)]
    best[changed], best_items[changed] = values[winners], items[winners]


def _whitened(items: Array, users: Array) -> tuple[Array, Array, Array]:
    """Item biases for the mean user, and both sides' factors where users vary alike in every direction.

    The products are the same, but lengths bound them far more tightly.
    """
    centred = users[:, 1:] - (mean := users[:, 1:].mean(axis=0))
    variances, axes = np.linalg.eigh(centred.T @ centred / len(users))
    spread = np.sqrt(np.maximum(variances, 1e-6 * variances.max(initial=0) + 1e-30))
    return items[:, 0] + items[:, 1:] @ mean, items[:, 1:] @ (axes * spread), centred @ (axes / spread)


def top_items(items: Array, allowed: Array, users: Array, barred: Csr, top: int) -> tuple[Array, Array]:
    """Each user's best offsets from the mean and their item numbers, with -1 where the candidates ran out.

    A row of `items` or `users` is a bias and then any factors. The lower item number wins a tie.
    """
    biases, factors, tastes = _whitened(items, users)
    lengths, reach, numbers = np.linalg.norm(factors, axis=1), np.linalg.norm(tastes, axis=1), np.flatnonzero(allowed)
    numbers = numbers[np.argsort(-(biases + np.median(reach) * lengths)[numbers], kind="stable")]
    position = np.full(len(items), -1)
    position[numbers] = np.arange(len(numbers))
    highest_bias, longest = _highest_from_here(biases[numbers]), _highest_from_here(lengths[numbers])
    # Single precision screens the items, allowing for its rounding, and double precision scores those that pass.
    left = np.column_stack([np.ones(len(users)), tastes]).astype("f4")
    right = np.column_stack([biases, factors])[numbers].astype("f4")
    slack = 1e-5 * (np.abs(biases).max() + reach * lengths.max()) + 1e-12 * np.abs(users[:, 0])
    best, best_items = np.full((len(users), top), -np.inf), np.full((len(users), top), -1)
    seen_user, seen_at = barred.owners(), position[barred.columns]
    active, start, width = np.arange(len(users)), 0, max(FIRST_CHUNK, 2 * top)
    while start < len(numbers):
        bar = best[:, -1] - users[:, 0] - slack
        if not len(active := active[bar[active] <= highest_bias[start] + reach[active] * longest[start]]):
            break
        place = np.full(len(users), -1)
        place[active] = np.arange(len(active))
        here = (seen_at >= start) & (seen_at < start + width) & (place[seen_user] >= 0)
        seen_place, seen_column, step = place[seen_user[here]], seen_at[here] - start, max(1, CELLS // width)
        for first in range(0, len(active), step):
            rows, rated = active[first : first + step], slice(*np.searchsorted(seen_place, [first, first + step]))
            rough, lowest = left[rows] @ right[start : start + width].T, bar[rows]
            rough[seen_place[rated] - first, seen_column[rated]] = -np.inf
            if rough.shape[1] > top and np.isneginf(lowest).any():
                lowest = np.maximum(lowest, np.partition(rough, -top, axis=1)[:, -top] - 2 * slack[rows])
            lowest = np.maximum(lowest, np.finfo("f4").min).astype("f4")
            row, column = np.divmod(np.flatnonzero(rough >= lowest[:, None]), rough.shape[1])
            own, found = users[rows[row]], numbers[start + column]
            exact = np.einsum("ij,ij->i", own[:, 1:], items[found, 1:]) + items[found, 0] + own[:, 0]
            _admit(best, best_items, rows[row], exact, found)
        start, width = start + width, max(width, min(2 * width, LARGEST_CHUNK))
    return best, best_items
