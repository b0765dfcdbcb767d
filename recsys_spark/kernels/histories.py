"""From Arrow batches of ratings to each user's ratings packed together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.kernels.blocks import Array, Csr, group, merge, stable_order, stacked

ROWS_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class Histories:
    """Row k of `ratings` is by `users[k]`. Its columns are item numbers, with -1 for an unknown item."""

    users: pa.Array
    ratings: Csr


def chunks(batches: Iterable[pa.RecordBatch], rows: int = ROWS_PER_CHUNK) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += len(batch)
        if size >= rows:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if size:
        yield pa.Table.from_batches(held)


def distinct(ids: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The different ids in order of appearance, and which of them each is."""
    encoded = ids.dictionary_encode()
    return encoded.chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])


def positions(ids: pa.Array, among: pa.Array) -> Array:
    """Where each id is among others, or -1. An integer matches its own text."""
    if ids.type != among.type:
        ids, among = ids.cast(pa.large_string()), among.cast(pa.large_string())
    return np.asarray(pc.index_in(ids, value_set=among).fill_null(-1))


def by_block(users: pa.Array, blocks: int) -> Iterator[tuple[int, Array]]:
    """Each block's number, and the positions of the users that belong to it."""
    hashes = pd.util.hash_array(users.to_numpy(zero_copy_only=False), categorize=False)
    homes = (hashes % np.uint64(blocks)).astype(np.int32)
    members = np.split(stable_order(homes), np.cumsum(np.bincount(homes))[:-1])
    return ((block, rows) for block, rows in enumerate(members) if len(rows))


def pieces(
    batches: Iterable[pa.RecordBatch], item_ids: pa.Array, blocks: int, user_type: pa.DataType
) -> Iterator[tuple[int, Histories]]:
    """Groups (user, item, value) by user before the shuffle. Several values become a record."""
    for chunk in chunks(batches):
        users, owners = distinct(chunk.column(0))
        items, which = distinct(chunk.column(1))
        own = [column.to_numpy() for column in chunk.columns[2:]]
        values = np.asarray(np.rec.fromarrays(own, names=chunk.column_names[2:])) if own[1:] else own[0]
        ratings = group(owners, positions(items, item_ids).take(which), values)
        users = users.cast(user_type)
        for block, rows in by_block(users, blocks):
            yield block, Histories(users.take(rows), ratings.take(rows))


def joined(parts: Iterable[Histories]) -> Histories:
    """One row a user. The first part's users come first, in their order."""
    held = list(parts)
    users, owners = distinct(pa.chunked_array([part.users for part in held]))
    ratings = stacked(part.ratings for part in held)
    held.clear()
    return Histories(users, merge(owners, ratings))


def list_column(matrix: Array) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(offsets, np.ascontiguousarray(matrix, np.float32).ravel())


def matrix_of(lists: pa.ChunkedArray, fallback: Array) -> Array:
    """A column of equally long lists as a matrix, with `fallback` where one is NULL."""
    matrix = np.tile(np.asarray(fallback, np.float64), (len(lists), 1))
    present = np.asarray(lists.is_valid())
    if present.any():
        matrix[present] = np.asarray(pc.list_flatten(lists)).reshape(present.sum(), -1)
    return matrix
