"""What the ranker knows about each item: how much it is rated, how lately, how well, and with which others.

A history's entries are ENTRY records, latest first. B is the 0/1 matrix of rated pairs, and n counts ratings.
"""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from recsys_spark.kernels import noise, svd
from recsys_spark.kernels.blocks import Array, Blocks, Csr, Sums, stable_order
from recsys_spark.kernels.products import largest, pruned_product

# `age` is the share of all ratings that are newer, so the unit of time does not matter, nor does one wild date.
ENTRY = np.dtype([("age", "f4"), ("rating", "f4")])
HALF_LIVES = (0.003, 0.02, 0.15)
TASTE_RANKS = (16, 64)
MOST_TASTE_ITEMS = 100_000
NEIGHBOURS, ITEMS_PER_USER, USERS_PER_ITEM = 100, 200, 500  # these caps keep the work linear in the ratings
MOST_NEIGHBOUR_RATINGS = 50_000_000
LIKING_DAMPING = 5.0
ITEMS_AT_ONCE = 256


@dataclass(frozen=True)
class Signals:
    """A row an item."""

    counts: Array
    trends: Array  # the sum of 0.5^(age / half-life)
    liking: Array  # its damped bias, in standard deviations
    taste: Array  # its row of Z, the right singular vectors of diag(n_u^-1/2) B diag(n_i^-1/4)
    neighbours: Array  # item numbers, most alike first, and then -1
    similarities: Array  # of A'A, where A = diag(n_u^-1/2) B diag(n_i^-1/2)

    def renumbered(self, numbers: Array, count: int) -> "Signals":
        """With item k as item `numbers[k]` of `count`. The others have no ratings."""
        moved = {}
        for each in fields(self):
            own = getattr(self, each.name)
            moved[each.name] = np.full((count, *own.shape[1:]), -(each.name == "neighbours"), own.dtype)
            moved[each.name][numbers] = np.append(numbers, np.int64(-1))[own] if each.name == "neighbours" else own
        return Signals(**moved)


def user_draws(histories: Csr) -> Array:
    """A hash for each user, which depends on their items alone."""
    totals = np.concatenate([[0], np.cumsum(histories.columns.astype(np.int64) ** 2)])
    return noise.mix(np.diff(totals[histories.starts]))


def pair_draws(histories: Csr) -> Array:
    """A number from 0 to 1 for each entry."""
    return noise.mix(np.repeat(user_draws(histories), histories.counts) + histories.columns.astype(np.uint64)) / 2.0**64


def once_each(histories: Csr) -> Csr:
    """Of an item that a history has more than once, only the entry with the highest value."""
    pairs = histories.owners().astype(np.int64) << 32 | histories.columns
    if np.diff(np.sort(pairs)).all():
        return histories
    order, is_kept = np.lexsort((-histories.values, pairs)), np.empty(len(pairs), bool)
    is_kept[order] = np.diff(pairs[order], prepend=-1) != 0
    return histories.where(is_kept)


def latest_first(histories: Csr, seconds: Array) -> Array:
    """The order that sorts each history. Equal times go by a hash."""
    by_time = np.argsort(pair_draws(histories) * 1e-3 - seconds)
    return by_time[stable_order(histories.owners()[by_time])]


def places(histories: Csr) -> Array:
    """How far into its history each entry is."""
    return np.arange(len(histories.columns)) - np.repeat(histories.starts[:-1], histories.counts)


def capped(histories: Csr) -> Csr:
    return histories.where(places(histories) < ITEMS_PER_USER)


def _tally(item_count: int, block: Csr) -> Sums:
    ages, ratings = block.values["age"], block.values["rating"]
    own = np.bincount(block.owners(), ratings, len(block.counts)) / (block.counts + LIKING_DAMPING)
    weights = [None, places(block) < ITEMS_PER_USER, ratings - np.repeat(own, block.counts)]
    weights += [np.exp2(np.maximum(ages / np.float32(-half_life), -100)) for half_life in HALF_LIVES]
    return Sums(
        np.arange(item_count),
        np.column_stack([np.bincount(block.columns, each, item_count) for each in weights]),
        np.zeros(0),
    )


def _sample(share: float, block: Csr) -> Csr:
    chosen = capped(block.take(np.flatnonzero(user_draws(block) / 2.0**64 < share)) if share < 1 else block)
    return replace(chosen, values=np.zeros(len(chosen.columns), np.int8))


def _neighbours(item_count: int, tasks: int, task: int, histories: Csr) -> tuple[Array, Array]:
    """Those of every `tasks`th item. A much rated item is judged by a sample of its users."""
    counts = np.bincount(histories.columns, minlength=item_count)
    share, scale = np.minimum(USERS_PER_ITEM / np.maximum(counts, 1), 1), np.maximum(counts, 1) ** -0.5
    asked = histories.where((histories.columns % tasks == task) & (pair_draws(histories) < share[histories.columns]))
    weights = (scale / share)[asked.columns] / np.repeat(histories.counts, asked.counts)
    by_item = replace(asked, values=weights.astype(np.float32)).transposed(item_count)
    left = by_item.take(np.arange(task, item_count, tasks))
    right = histories.sparse(item_count, scale.astype(np.float32)[histories.columns])
    numbers = np.full((len(left.counts), NEIGHBOURS), -1, np.int32)
    values, order = np.zeros(numbers.shape, np.float32), stable_order(left.counts)
    for rows in (order[first : first + ITEMS_AT_ONCE] for first in range(0, len(order), ITEMS_AT_ONCE)):
        found = pruned_product(left.take(rows), right, NEIGHBOURS + 1)[1]
        if not len(found.columns):
            continue
        # The last bits differ with the order of adding, so they give way to the item's number.
        bits = found.values.view(np.int32) & -0x1000 | ~found.columns & 0xFFF
        entries, is_real = largest(found, NEIGHBOURS + 1, bits.view(np.float32))
        is_real &= found.columns[entries] != (rows * tasks + task)[:, None]
        best = np.argsort(-bits[entries] * is_real, axis=1)[:, :NEIGHBOURS]
        entries, is_real = (np.take_along_axis(each, best, axis=1) for each in (entries, is_real))
        numbers[rows], values[rows] = np.where(is_real, found.columns[entries], -1), found.values[entries] * is_real
    return numbers, values


def signals_of(blocks: Blocks[Csr], item_count: int, tasks: int = 1) -> Signals:
    counts, capped_counts, offsets, *trends = blocks.total(partial(_tally, item_count))[0].T
    head = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_TASTE_ITEMS, np.count_nonzero(counts))])
    taste, rank = np.zeros((item_count, TASTE_RANKS[-1]), np.float32), min(TASTE_RANKS[-1], max(1, len(head) // 4))
    start = noise.unit_noise(noise.mix(head), rank + svd.SPARE_COLUMNS, stream=0)
    vectors = svd.item_vectors(blocks, counts, start, rank, among=head)[0]
    taste[head, : vectors.shape[1]] = vectors

    neighbours = np.empty((item_count, NEIGHBOURS), np.int32)
    similarities = np.empty((item_count, NEIGHBOURS), np.float32)
    sample = partial(_sample, MOST_NEIGHBOUR_RATINGS / capped_counts.sum())
    for task, found in enumerate(blocks.gather(sample, partial(_neighbours, item_count, tasks), tasks)):
        neighbours[task::tasks], similarities[task::tasks] = found
    liking = (offsets / (counts + LIKING_DAMPING)).astype(np.float32)
    return Signals(
        counts.astype(np.int64), np.column_stack(trends).astype(np.float32), liking, taste, neighbours, similarities
    )
