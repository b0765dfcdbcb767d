"""One machine. Tasks see the driver's disk, so an object stays in a mapped file and only its name is passed on."""

import mmap
import os
import pickle
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine import jvm
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.cluster import ClusterBackend
from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.filesystems.disk import LocalFiles
from recsys_spark.engine.resources import Resources

T = TypeVar("T")
ALIGNMENT = 64


def _load(path: str, index_at: int) -> Any:
    """Arrays are mapped, read-only, and not copied."""
    with open(path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    *buffers, body = (mapped[start:end] for start, end in pickle.loads(mapped[index_at:]))
    return pickle.loads(body, buffers=buffers)


@dataclass(frozen=True)
class _Pointer:
    """Unpickles as the object in the file."""

    path: str
    index_at: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.path, self.index_at)


def _pickle_to_file(folder: str, value: object) -> bytes:
    path, spans = f"{folder}/{uuid.uuid4().hex}", []
    with open(path, "wb") as file:

        def write(data: bytes | memoryview) -> None:
            start = file.seek(-file.tell() % ALIGNMENT, os.SEEK_CUR)
            spans.append((start, start + file.write(data)))

        write(cloudpickle.dumps(value, protocol=5, buffer_callback=lambda buffer: write(buffer.raw())))
        pointer = _Pointer(path, file.tell())
        pickle.dump(spans, file)
    return pickle.dumps(pointer)


class OneMachine(Backend):
    ratings_per_block = 14_000_000  # a block never goes into the heap

    @property
    def local_scratch(self) -> str | None:  # type: ignore[override]
        chosen = self.settings.scratch
        return LocalFiles().resolve(chosen) if chosen and isinstance(self.files(chosen), LocalFiles) else None

    def shared_path(self, owner: Resources) -> str:
        return owner.local_path()

    def shares_disk(self, files: Files) -> bool:
        return isinstance(files, LocalFiles)

    def serializer(self, owner: Resources) -> Callable[[object], bytes]:
        os.mkdir(folder := owner.local_path())
        return partial(_pickle_to_file, folder)

    def broadcast(self, owner: Resources, value: T, *, transient: bool = False) -> Callable[[], T]:
        pickled, held = self.serializer(owner)(value), cast(list[T], [])

        def get() -> T:
            if not held:  # so that a task keeps what it works out from the value
                held.append(pickle.loads(pickled))
            return held[0]

        return get

    def distribute(self, owner: Resources, table: pa.Table) -> DataFrame:
        return self.upload(owner, [table])

    def shuffle(self, objects: DataFrame, keys: int) -> DataFrame:
        return self._assign_to_tasks(objects)

    def coalesce(self, objects: DataFrame, tasks: int) -> DataFrame:
        return objects  # they already have one task a core

    def cache_objects(self, owner: Resources, objects: DataFrame) -> DataFrame:
        return self._assign_to_tasks(objects)

    def _assign_to_tasks(self, objects: DataFrame) -> DataFrame:
        """Collects the pointers, and shares them out by key among one task a core."""
        rows = sorted((row.key, row.pickled.hex()) for row in objects.collect())
        keys = sorted({key for key, _ in rows})
        tasks = max(1, min(self.cores, len(keys)))
        shares = [",".join(f"{key}:{pointer}" for key, pointer in rows if key in keys[n::tasks]) for n in range(tasks)]
        share = F.get(F.array(*map(F.lit, shares)), F.col("id").cast("int"))
        listed = self.spark.range(0, tasks if rows else 0, 1, tasks).select(F.explode(F.split(share, ",")).alias("row"))
        key, pointer = (F.get(F.split("row", ":"), side) for side in (0, 1))
        return listed.select(key.cast("int").alias("key"), F.unhex(pointer).alias("pickled"))


class LocalBackend(OneMachine, ClusterBackend):
    """Spark in local mode."""

    @cached_property
    def broadcast_bytes(self) -> int:  # type: ignore[override]
        """There is one copy of a broadcast table, and the heap is known."""
        return min(int(jvm.gateway().java.lang.Runtime.getRuntime().maxMemory()) // 14, 1 << 30)

    def checkpoint(self, owner: Resources, frame: DataFrame) -> DataFrame:
        return self._held(owner, frame.localCheckpoint())
