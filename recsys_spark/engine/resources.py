"""What a piece of work has to free when it ends."""

import shutil
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

from pyspark.sql import DataFrame

from recsys_spark.engine import scratch


class Resources:
    def __init__(self, scratch_parent: str | None = None) -> None:
        self.cached: list[DataFrame] = []
        self._cleanup, self._parent = ExitStack(), scratch_parent
        self._folder: str | None = None

    def on_close(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)

    def local_path(self) -> str:
        """A new name on the driver's disk."""
        if self._folder is None:
            self._folder = folder = scratch.new_folder(self._parent or tempfile.gettempdir())
            self.on_close(lambda: shutil.rmtree(folder, ignore_errors=True))
        return f"{self._folder}/{uuid.uuid4().hex}"

    def uncache(self) -> None:
        """Frees the engine's memory. Frames still work afterwards, by computing again."""
        while self.cached:
            with suppress(Exception):  # the session may have ended first
                self.cached.pop().unpersist()

    def close(self) -> None:
        self.uncache()
        with suppress(Exception):
            self._cleanup.close()
        self._folder = None
