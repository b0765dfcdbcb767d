"""Each user's candidates, with the signals that the ranker weighs.

Everyone's candidates are the most promising items overall, and then their own best by neighbours among the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys_spark.kernels import signals
from recsys_spark.kernels.blocks import Array, Csr, stable_order
from recsys_spark.kernels.products import largest, pruned_product
from recsys_spark.kernels.signals import TASTE_RANKS, Signals

COMMON = ("popularity", "short trend", "trend", "long trend", "liking")
PERSONAL = ("broad taste", "taste", "neighbours", "recent neighbours")
NAMES = (*COMMON, *PERSONAL, *(f"log {name}" for name in PERSONAL))
SHARED, OWN = 1024, 100  # how many candidates of each kind
FEWEST_SHARED, SHARED_PER_RATING = 256, 16  # a short history seldom lifts an item from further down
RECENT_HALF_LIFE = 5  # in a user's own items
RECENT_WEIGHT = 4  # in choosing a user's own candidates
CELLS = 1 << 18
STRIDE = 2_654_435_761  # odd, and above any item's number


@dataclass(frozen=True)
class Candidates:
    """For some users, a row each."""

    users: Array
    places: Array  # in the index
    is_open: Array
    personal: list[Array]


def _relative(values: Array, is_open: Array) -> Array:
    """Over the mean of the user's 20 largest, so that long histories and short ones compare."""
    values = np.maximum(values, 0, out=values) * is_open
    best = np.sort(values)[:, -20:].mean(axis=1, keepdims=True)
    return values / np.where(best > 1e-6, best, np.float32(np.inf))


@dataclass(frozen=True)
class ItemIndex:
    """The items that may be listed, most promising first."""

    numbers: Array
    place: Array  # of each item number, or -1
    common: Array
    to_taste: Array  # by item number
    from_taste: Array
    neighbours: Any  # a sparse matrix, from item numbers to places

    @staticmethod
    def of(known: Signals, allowed: Array) -> "ItemIndex":
        weight = (np.maximum(known.counts, 1)[:, None] ** 0.25).astype(np.float32)
        common = np.column_stack([np.log(np.maximum(known.counts, 0.3)), np.log(0.3 + known.trends), known.liking])
        numbers = np.flatnonzero(allowed)
        promise = [*common[numbers, :4].T, np.linalg.norm(known.taste * weight, axis=1)[numbers].round(5)]
        ranks = [np.argsort(np.lexsort((-known.counts[numbers], -each))) for each in promise]
        numbers = numbers[np.argsort(np.min(ranks, axis=0), kind="stable")]
        place = np.full(len(allowed) + 1, -1, np.int32)  # the last is that of item -1
        place[numbers] = np.arange(len(numbers))
        targets = place[known.neighbours]
        links = Csr.from_counts((targets >= 0).sum(axis=1), targets[targets >= 0], known.similarities[targets >= 0])
        return ItemIndex(
            numbers,
            place,
            common[numbers].astype(np.float32),
            known.taste / weight,
            (known.taste * weight)[numbers],
            links.sparse(len(numbers), links.values),
        )

    def candidates(self, histories: Csr, barred: Csr, top: int, fewest: int = FEWEST_SHARED) -> Iterator[Candidates]:
        """Each user gets at least `top` that are not `barred`, if there are so many."""
        wanted = np.clip(SHARED_PER_RATING * histories.counts, fewest, SHARED)
        widths = 1 << np.ceil(np.log2(np.maximum(wanted, barred.counts + top + wanted / 2))).astype(int)
        order = stable_order(histories.counts)
        for width in np.unique(widths).tolist():
            users, step = order[widths[order] == width], max(1, CELLS // width)
            for chunk in (users[first : first + step] for first in range(0, len(users), step)):
                yield self._candidates(chunk, histories.take(chunk), barred.take(chunk), min(width, len(self.numbers)))

    def _candidates(self, users: Array, histories: Csr, barred: Csr, width: int) -> Candidates:
        # Two sums are the parts of one complex product: one that favours recent items, and that with the plain sum.
        recent, count = signals.capped(histories), len(self.to_taste)
        weights = (1 + (RECENT_WEIGHT + 1j) * 0.5 ** (signals.places(recent) / RECENT_HALF_LIFE)).astype(np.complex64)
        shared, found = pruned_product(replace(recent, values=weights), self.neighbours, OWN, width)
        entries, is_real = largest(found, OWN, found.values.real)
        near = np.hstack([shared, np.append(found.values, np.complex64(0))[entries] * is_real])
        own = np.append(found.columns, np.int64(0))[entries] * is_real
        rows, shut = barred.owners(), self.place[barred.columns]
        is_open = np.ones(near.shape, bool)
        is_open[:, width:] = is_real & ~is_among(
            np.arange(len(users))[:, None], own, rows[shut >= width], shut[shut >= width]
        )
        is_open[rows[(shut >= 0) & (shut < width)], shut[(shut >= 0) & (shut < width)]] = False

        tastes, of_own, personal = histories.sparse(count) @ self.to_taste, self.from_taste[own], []
        for rank in TASTE_RANKS:
            far = (of_own[:, :, :rank] @ tastes[:, :rank, None])[:, :, 0]
            personal.append(np.hstack([tastes[:, :rank] @ self.from_taste[:width, :rank].T, far]))
        personal = [
            _relative(each, is_open) for each in (*personal, near.real - RECENT_WEIGHT * near.imag, near.imag.copy())
        ]
        places = np.hstack([np.broadcast_to(np.arange(width, dtype=np.int32), (len(users), width)), own])
        return Candidates(users, places, is_open, personal + [np.log(each + np.float32(0.05)) for each in personal])


def is_among(rows: Array, columns: Array, among_rows: Array, among_columns: Array) -> Array:
    """Whether each (row, column) is one of some others."""
    keys, wanted = among_rows.astype(np.int64) * STRIDE + among_columns, rows.astype(np.int64) * STRIDE + columns
    # A table of low bits rules out most, far sooner than a search would.
    is_taken = np.zeros(1 << (8 * len(keys)).bit_length(), bool)
    is_taken[keys & len(is_taken) - 1] = True
    found, keys = is_taken[wanted & len(is_taken) - 1], np.append(np.sort(keys), np.iinfo(np.int64).max)
    found[found] = keys[np.searchsorted(keys, wanted[found])] == wanted[found]
    return found
