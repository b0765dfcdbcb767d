"""Any file system that Spark can reach, through Hadoop in the driver's JVM."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO, cast

from pyspark import SparkContext
from pyspark.sql import SparkSession

from recsys_spark.engine.filesystems.base import Entry, Files
from recsys_spark.engine.filesystems.disk import LocalFiles

BUFFER = 1 << 20


class _Reader(io.RawIOBase):
    def __init__(self, jvm: Any, stream: Any, size: int) -> None:
        self._jvm, self._stream, self._size, self._at = jvm, stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self._size - self._at))
        if count:
            self._stream.seek(self._at)
            buffer[:count] = self._jvm.org.apache.commons.io.IOUtils.toByteArray(self._stream, count)
            self._at += count
        return count

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class HadoopFiles(Files):
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._jvm = cast(Any, spark._jvm)
        self._hadoop = self._jvm.org.apache.hadoop.fs
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._system = self._hadoop.Path(path).getFileSystem(self._conf)

    def _on_local_disk(self, path: str) -> str | None:
        """Where an existing path really is, if a mount leads to this machine's disk."""
        uri = self._system.resolvePath(self._hadoop.Path(path)).toUri()
        return str(uri.getPath()) if uri.getScheme() == "file" else None

    @staticmethod
    def _entry(path: str, status: Any) -> Entry:
        return Entry(path, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)

    def resolve(self, path: str) -> str:
        return str(self._system.makeQualified(self._hadoop.Path(path)).toString())

    def physical(self, path: str) -> str:
        if self.entry(path) is None:
            parent, _, name = path.rpartition("/")
            return f"{self.physical(parent)}/{name}" if parent.count("/") > 2 else path
        local = self._on_local_disk(path)
        return LocalFiles().resolve(local) if local else self._system.resolvePath(self._hadoop.Path(path)).toString()

    def entry(self, path: str) -> Entry | None:
        where = self._hadoop.Path(path)
        return self._entry(path, self._system.getFileStatus(where)) if self._system.exists(where) else None

    def children(self, path: str) -> list[Entry]:
        statuses = self._system.listStatus(self._hadoop.Path(path))
        entries = (self._entry(f"{path}/{status.getPath().getName()}", status) for status in statuses)
        return sorted(entries, key=lambda entry: entry.path)

    def open(self, path: str) -> BinaryIO:
        entry = self.entry(path)
        if entry is None:
            raise FileNotFoundError(path)
        return io.BufferedReader(_Reader(self._jvm, self._system.open(self._hadoop.Path(path)), entry.size), BUFFER)

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, io.BufferedWriter(_Writer(self._system.create(self._hadoop.Path(path), True)), BUFFER))

    def copy_access(self, source: str, target: str) -> None:
        permission = self._system.getFileStatus(self._hadoop.Path(source)).getPermission()
        self._system.setPermission(self._hadoop.Path(target), permission)

    def rename(self, source: str, target: str) -> None:
        # Hadoop would put the source inside a folder that is already there, and call that success.
        if self.entry(target) or not self._system.rename(self._hadoop.Path(source), self._hadoop.Path(target)):
            raise OSError(f"could not rename {source} to {target}")

    def replace(self, source: str, target: str) -> None:
        if local := self._on_local_disk(source):
            LocalFiles().replace(local, local.rpartition("/")[0] + "/" + target.rpartition("/")[2])
            return
        old, new = self._hadoop.Path(source), self._hadoop.Path(target)
        if self._system.resolvePath(old).toUri().getScheme() in ("hdfs", "webhdfs", "swebhdfs"):
            self.rename_over(source, target)
        else:  # an object store has no rename, but puts a whole object at once
            self._hadoop.FileUtil.copy(self._system, old, self._system, new, True, True, self._conf)

    def rename_over(self, source: str, target: str) -> None:
        """The rename that HDFS does atomically."""
        rename = getattr(self._hadoop, "Options$Rename")
        overwrite = cast(Any, SparkContext._gateway).new_array(rename, 1)
        overwrite[0] = rename.OVERWRITE
        context = self._hadoop.FileContext.getFileContext(self._system.getUri(), self._conf)
        context.rename(self._hadoop.Path(source), self._hadoop.Path(target), overwrite)

    def delete(self, path: str) -> None:
        self._system.delete(self._hadoop.Path(path), True)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        local = self._on_local_disk(folder)
        with LocalFiles().lock(local) if local else nullcontext():
            yield
