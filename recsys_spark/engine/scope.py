"""A backend, together with what has been materialised in it, so that all of that can be freed."""

import weakref
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.resources import Resources

T = TypeVar("T")


class Scope(Resources):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend.local_scratch)
        self.backend = backend
        self._children: list[Scope] = []
        self._is_dropped = False

    @property
    def spark(self) -> SparkSession:
        return self.backend.spark

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def child(self) -> "Scope":
        """A scope that can be closed early, and closes with this one at the latest."""
        for earlier in [each for each in self._children if each._is_dropped]:
            earlier.uncache()
        child = Scope(self.backend)
        self._children.append(child)
        child.on_close(lambda: self._children.remove(child))
        return child

    def uncache_when_dropped(self, owner: object) -> None:
        """A finaliser may run in the middle of a call to the engine, so it only leaves word for the next `child`."""
        weakref.finalize(owner, setattr, self, "_is_dropped", True)

    def uncache(self) -> None:
        for child in self._children:
            child.uncache()
        super().uncache()

    def close(self) -> None:
        for child in self._children[::-1]:
            child.close()
        super().close()

    def cache(self, frame: DataFrame) -> DataFrame:
        return self.backend.cache(self, frame)

    def checkpoint(self, frame: DataFrame) -> DataFrame:
        return self.backend.checkpoint(self, frame)

    def broadcast(self, value: T, *, transient: bool = False) -> Callable[[], T]:
        return self.backend.broadcast(self, value, transient=transient)

    def upload(self, tables: Iterable[pa.Table]) -> DataFrame:
        return self.backend.upload(self, tables)

    def shared_path(self) -> str | None:
        return self.backend.shared_path(self)
