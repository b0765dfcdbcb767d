"""Python objects that live on executors, one pickle a row, and the few ways of working on them."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from recsys_spark.engine.frames import to_arrow
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.tasks import Batches

T = TypeVar("T")
U = TypeVar("U")
Keyed = Iterable[tuple[int, U]]


def _rows(batches: Batches) -> Iterator[tuple[int, bytes]]:
    for batch in batches:
        for key, pickled in zip(batch.column(0), batch.column(1), strict=True):
            yield key.as_py(), pickled.as_buffer()


def _by_key(batches: Batches) -> Iterator[tuple[int, Iterator[Any]]]:
    """Not in the order of arrival, so that a task that is run again gives the same bytes."""
    groups = defaultdict(list)
    for key, pickled in _rows(batches):
        groups[key].append(pickled)
    for key in list(groups):
        yield key, map(pickle.loads, sorted(groups.pop(key), key=zlib.crc32))


@dataclass(frozen=True)
class PartitionedObjects(Generic[T]):
    frame: DataFrame

    @staticmethod
    def make(scope: Scope, frame: DataFrame, produce: Callable[[Batches], Keyed[U]]) -> "PartitionedObjects[U]":
        """Runs `produce` on each partition of `frame`."""
        serialize = scope.backend.serializer(scope)

        def task(batches: Batches) -> Batches:
            for key, value in produce(batches):
                yield pa.record_batch([pa.array([key], pa.int32()), pa.array([serialize(value)])], ["key", "pickled"])

        return PartitionedObjects(scope.backend.map_batches(frame, task, "key int, pickled binary"))

    def map(self, scope: Scope, change: Callable[[T], Keyed[U]]) -> "PartitionedObjects[U]":
        return self.map_partitions(scope, lambda objects: chain.from_iterable(map(change, objects)))

    def map_partitions(
        self, scope: Scope, change: Callable[[Iterator[T]], Keyed[U]], tasks: int | None = None
    ) -> "PartitionedObjects[U]":
        """In no more than `tasks` tasks."""
        frame = self.frame if tasks is None else scope.backend.coalesce(self.frame, tasks)
        return PartitionedObjects.make(
            scope, frame, lambda batches: change(pickle.loads(each) for _, each in _rows(batches))
        )

    def union(self, other: "PartitionedObjects[U]") -> "PartitionedObjects[T | U]":
        return PartitionedObjects(self.frame.unionByName(other.frame))

    def combine(self, scope: Scope, keys: int, join: Callable[[int, Iterator[T]], U]) -> "PartitionedObjects[U]":
        """Brings the objects of each key together, and joins them into one."""

        def produce(batches: Batches) -> Keyed[U]:
            return ((key, join(key, objects)) for key, objects in _by_key(batches))

        return PartitionedObjects.make(scope, scope.backend.shuffle(self.frame, keys), produce)

    def combine_to_frame(
        self, scope: Scope, keys: int, rows: Callable[[Iterator[T]], Iterable[pa.RecordBatch]], schema: StructType
    ) -> DataFrame:
        """Brings the objects of each key together, and turns them into rows."""

        def task(batches: Batches) -> Batches:
            return (batch for _, objects in _by_key(batches) for batch in rows(objects))

        return scope.backend.map_batches(scope.backend.shuffle(self.frame, keys), task, schema)

    def cached(self, scope: Scope) -> "PartitionedObjects[T]":
        return PartitionedObjects(scope.backend.cache_objects(scope, self.frame))

    def collect(self) -> list[tuple[int, T]]:
        rows = sorted(_rows(iter(to_arrow(self.frame).to_batches())), key=lambda row: row[0])
        return [(key, pickle.loads(pickled)) for key, pickled in rows]

    def to_frame(self, scope: Scope, unpack: Callable[[T], Iterable[pa.RecordBatch]], schema: StructType) -> DataFrame:
        def task(batches: Batches) -> Batches:
            for _, pickled in _rows(batches):
                yield from unpack(pickle.loads(pickled))

        return scope.backend.map_batches(self.frame, task, schema)


def run_tasks(scope: Scope, count: int, task: Callable[[int], T]) -> list[T]:
    """The results of `task` for each number below `count`, computed on executors."""

    def produce(batches: Batches) -> Keyed[T]:
        return ((number, task(number)) for batch in batches for number in batch.column(0).to_pylist())

    return [
        result for _, result in PartitionedObjects.make(scope, scope.spark.range(0, count, 1, count), produce).collect()
    ]
