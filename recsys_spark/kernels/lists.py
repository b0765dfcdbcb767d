"""One block of users in, their top-N lists out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr
from recsys_spark.kernels.candidates import COMMON, NAMES, OWN, SHARED, ItemIndex, is_among
from recsys_spark.kernels.signals import Signals
from recsys_spark.kernels.top_n import top_items

ENTRIES_AT_ONCE = 30_000
RECENT_ITEMS = 20  # among which a reason is sought, for an item that is no neighbour of the user's
YARDSTICKS = {"popularity": "popularity", "trending": "trend"}


@dataclass(frozen=True)
class Lists:
    """Flat, one entry a recommendation."""

    users: Array
    ranks: Array
    items: Array
    scores: Array
    products: Array  # of the user's factors and the item's
    because: Array  # an item of the user's own, or -1


def _best(scores: Array, items: Array, top: int) -> tuple[Array, Array]:
    """Each row's highest scores and their items, with -1 where there are too few. The lower number wins a tie."""
    if scores.shape[1] < top:
        scores, items = (
            np.pad(each, ((0, 0), (0, top - each.shape[1])), constant_values=v)
            for each, v in ((scores, -np.inf), (items, -1))
        )
    row, column = np.nonzero(scores >= np.partition(scores, -top, axis=1)[:, -top, None])
    order, sizes = np.lexsort((items[row, column], -scores[row, column], row)), np.bincount(row)
    winners = column[order][(np.cumsum(sizes) - sizes)[:, None] + np.arange(top)]
    scores, items = (np.take_along_axis(each, winners, axis=1) for each in (scores, items))
    return scores, np.where(np.isneginf(scores), -1, items)


@dataclass(frozen=True)
class Lister:
    signals: Signals
    weights: dict[str, float]
    allowed: Array
    vectors: Array  # each item's bias and factors in the rating model
    sd: float
    top: int

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex.of(self.signals, self.allowed)

    @cached_property
    def directions(self) -> Array:
        taste = self.signals.taste
        return taste / np.maximum(np.linalg.norm(taste, axis=1, keepdims=True), 1e-9)

    @cached_property
    def weighted(self) -> tuple[Array, Array]:
        """By place in the index: the part of the score that is the same for everyone, and the factors."""
        common = self.index.common @ np.array([self.weights[name] for name in COMMON], np.float32)
        return common, (self.vectors[self.index.numbers, 1:] * (self.weights["liking"] / self.sd)).astype(np.float32)

    def lists(self, order: str, users: Array, histories: Csr, barred: Csr) -> Iterator[Lists]:
        """`order` is relevance, rating or a yardstick. `users` holds each one's bias and factors."""
        step = max(1, ENTRIES_AT_ONCE // self.top)
        for first in range(0, len(users), step):
            rows = np.arange(first, min(first + step, len(users)))
            own, shut = histories.take(rows), barred.take(rows)
            if order == "rating":
                scores, items = top_items(self.vectors, self.allowed, users[rows], shut, self.top)
            elif order == "relevance":
                scores, items = self._by_relevance(users[rows], own, shut)
            else:
                scores, items = self._by_one_signal(YARDSTICKS[order], shut)
            row, rank = np.nonzero(items >= 0)
            listed, who = items[row, rank], rows[row]
            because = np.full(len(row), -1) if order in YARDSTICKS else self._because(own, items)[row, rank]
            products = np.einsum("ij,ij->i", users[who, 1:], self.vectors[listed, 1:])
            yield Lists(who, (rank + 1).astype(np.int32), listed, scores[row, rank], products, because)

    def _by_one_signal(self, name: str, barred: Csr) -> tuple[Array, Array]:
        """The same order for everyone. The more rated item wins a tie."""
        index, values = self.index, self.index.common[:, COMMON.index(name)]
        order = np.lexsort((index.numbers, -index.common[:, 0], -values))
        ranks = np.full(len(self.allowed), len(self.allowed))
        ranks[index.numbers[order]] = np.arange(len(order))
        # The kth open rank is k, plus the number of barred ranks that have at most k open ones before them.
        keys = np.unique(barred.owners().astype(np.int64) << 32 | ranks[barred.columns])
        firsts = np.searchsorted(keys, np.arange(len(barred.counts), dtype=np.int64) << 32)
        opens = keys - (np.arange(len(keys)) - firsts[keys >> 32])
        wanted = np.arange(len(barred.counts), dtype=np.int64)[:, None] << 32 | np.arange(self.top)
        found = np.minimum(
            np.searchsorted(opens, wanted, side="right") - firsts[:, None] + np.arange(self.top), len(order)
        )
        return np.append(values[order], [-np.inf])[found], np.append(index.numbers[order], [-1])[found]

    def _by_relevance(self, users: Array, histories: Csr, barred: Csr) -> tuple[Array, Array]:
        """Someone with no history gets what is trending."""
        index, weights = self.index, np.array([self.weights[name] for name in NAMES[len(COMMON) :]], np.float32)
        scores, items = np.empty((len(users), self.top)), np.empty((len(users), self.top), np.int64)
        cold, warm = np.flatnonzero(histories.counts == 0), np.flatnonzero(histories.counts)
        if len(cold):
            scores[cold], items[cold] = self._by_one_signal("trend", barred.take(cold))
        common, factors = self.weighted
        for chunk in index.candidates(histories.take(warm), barred.take(warm), self.top):
            total, rows = common[chunk.places], warm[chunk.users]
            for weight, signal in zip(weights, chunk.personal, strict=True):
                total += weight * signal
            if factors.shape[1]:  # the part of the predicted rating that is this user's own
                tastes, shared = users[rows, 1:].astype(np.float32), total.shape[1] - OWN
                total[:, :shared] += tastes @ factors[:shared].T
                total[:, shared:] += (factors[chunk.places[:, shared:]] @ tastes[:, :, None])[:, :, 0]
            total[~chunk.is_open] = -np.inf
            scores[rows], items[rows] = _best(total, index.numbers[chunk.places], self.top)
        return scores, items

    def _because(self, histories: Csr, items: Array) -> Array:
        """For each user's `items`, their own that is its nearest neighbour, or else the recent one most like it."""
        because, is_open = np.full(items.shape, -1), (items >= 0) & (histories.counts > 0)[:, None]
        for nearest in (slice(0, 10), slice(10, None)):  # most are settled by the first few
            tried = self.signals.neighbours[items[is_open], nearest]
            is_own = is_among(np.nonzero(is_open)[0][:, None], tried, histories.owners(), histories.columns)
            because[is_open] = np.where(is_own.any(axis=1), tried[np.arange(len(tried)), is_own.argmax(axis=1)], -1)
            is_open &= because < 0
        users = np.flatnonzero(is_open.any(axis=1))[:, None]
        recent = histories.columns[histories.starts[users] + np.arange(RECENT_ITEMS) % histories.counts[users]]
        alike = self.directions[items[users[:, 0]]] @ self.directions[recent].transpose(0, 2, 1)
        because[is_open] = np.take_along_axis(recent, alike.argmax(axis=2), axis=1)[is_open[users[:, 0]]]
        return because

    def similar(self, items: Array) -> tuple[Array, Array]:
        """Each item's nearest neighbours, and after them the promising items most like it in taste, which score 0."""
        near = self.signals.neighbours[items]
        pool = self.index.numbers[: SHARED + self.top + near.shape[1]]
        alike = self.directions[items] @ self.directions[pool].T - 2
        alike[is_among(np.arange(len(items))[:, None], pool, *_entries(np.column_stack([near, items])))] = -np.inf
        alike[self.signals.counts[items] == 0] = alike[:, self.signals.counts[pool] == 0] = -np.inf
        scores = np.where((near >= 0) & self.allowed[near], self.signals.similarities[items], -np.inf)
        scores, found = _best(
            np.hstack([scores, alike]), np.hstack([near, np.broadcast_to(pool, alike.shape)]), self.top
        )
        return np.maximum(scores, 0), found


def _entries(matrix: Array) -> tuple[Array, Array]:
    rows, columns = np.nonzero(matrix >= 0)
    return rows, matrix[rows, columns]
