"""One block of users in, their top-N lists out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recsys_spark.kernels.blocks import Array, Csr
from recsys_spark.kernels.top_n import Candidates, top_items

LIST_ENTRIES_AT_ONCE = 200_000


@dataclass(frozen=True)
class Lists:
    """Flat, one entry a recommendation."""

    users: Array
    ranks: Array
    items: Array
    scores: Array


@dataclass(frozen=True)
class Ranker:
    top: int
    general: Candidates  # by popularity, or by predicted rating
    personal: Candidates | None  # by what each user tends to pick
    to_taste: Array | None

    @staticmethod
    def of(
        vectors: Array, support: Array, picks: Array | None, allowed: Array, *, sd: float, top: int, by_rating: bool
    ) -> "Ranker":
        top = max(1, min(top, int(allowed.sum())))
        general = Candidates.of(vectors, None if by_rating else (support / support.sum())[:, None], allowed, sd)
        if picks is None or by_rating:
            return Ranker(top, general, None, None)
        weight = np.maximum(support, 1)[:, None] ** 0.25
        return Ranker(
            top, general, Candidates.of(vectors, picks * weight, allowed, sd), (picks / weight).astype(np.float32)
        )

    def lists(self, users: Array, known: Array, histories: Csr) -> Iterator[Lists]:
        """`users` holds each one's bias and factors. No history may be empty, but -1 stands for no item."""
        step = max(1, LIST_ENTRIES_AT_ONCE // self.top)
        for first in range(0, len(users), step):
            rows = np.arange(first, min(first + step, len(users)))
            seen = _without_repeats(histories.take(rows))
            is_personal = np.zeros(len(rows), bool)
            if self.personal is not None and self.to_taste is not None:
                tastes = (seen.where(seen.columns >= 0).sparse(len(self.to_taste)) @ self.to_taste).astype(np.float64)
                is_personal = known[rows] & tastes.any(axis=1)
                chosen = np.flatnonzero(is_personal)
                yield self._rank(self.personal, users, rows[chosen], tastes[chosen], seen.take(chosen))
            rest = np.flatnonzero(~is_personal)
            yield self._rank(self.general, users, rows[rest], np.ones((len(rest), 1)), seen.take(rest))

    def _rank(self, candidates: Candidates, users: Array, rows: Array, tastes: Array, seen: Csr) -> Lists:
        scores, items = top_items(candidates, users[rows], tastes, seen, self.top)
        row, place = np.nonzero(items >= 0)
        return Lists(rows[row], (place + 1).astype(np.int32), items[row, place], scores[row, place])


def _without_repeats(histories: Csr) -> Csr:
    pairs = (histories.owners().astype(np.int64) << 32) | (histories.columns + 1)
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    columns = (pairs & 0xFFFFFFFF).astype(np.int32) - 1
    return Csr.from_counts(np.bincount(pairs >> 32), columns, np.zeros(len(pairs), np.int8))
