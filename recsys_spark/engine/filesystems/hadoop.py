"""Any file system that Spark can reach, through Hadoop in the driver's JVM."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, wraps
from typing import Any, BinaryIO, ParamSpec, TypeVar, cast
from urllib.parse import urlsplit

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from recsys_spark.engine.failures import root_cause
from recsys_spark.engine.filesystems.base import Entry, Files
from recsys_spark.engine.filesystems.disk import LocalFiles

P = ParamSpec("P")
T = TypeVar("T")

BUFFER = 1 << 14
_WITH_RENAME = ("file", "hdfs", "webhdfs", "swebhdfs")
_STATUS = re.compile(r"\{path=(.*?); isDirectory=(\w+)(?:; length=(\d+))?.*?; modification_time=(\d+)", re.DOTALL)
_KINDS = {
    "FileNotFoundException": FileNotFoundError,
    "AccessControlException": PermissionError,
    "AccessDeniedException": PermissionError,
}


def _raising_os_errors(call: Callable[P, T]) -> Callable[P, T]:
    @wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Py4JJavaError as error:
            raise _KINDS.get(error.java_exception.getClass().getSimpleName(), OSError)(root_cause(error)) from error

    return translated


class _Reader(io.RawIOBase):
    def __init__(self, files: "HadoopFiles", path: str, stream: Any) -> None:
        self._files, self._path, self._stream, self._at = files, path, stream, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (self._files.size(self._path) if whence == io.SEEK_END else self._at * whence)
        return self._at

    @_raising_os_errors
    def readinto(self, buffer: Any) -> int:
        if self._at and self._at >= self._files.size(self._path):
            return 0
        if self._at:
            self._stream.seek(self._at)
        # Py4J decodes a byte array one byte at a time, but a string all at once.
        held = self._files.new_buffer()
        self._files.copy_some(self._stream, held, 0, len(buffer))
        data = held.toString("ISO-8859-1").encode("latin-1")
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    @_raising_os_errors
    def write(self, data: Any) -> int:
        self._stream.write(bytes(data))
        return len(data)

    @_raising_os_errors
    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class HadoopFiles(Files):
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._jvm = jvm = cast(Any, spark._jvm)
        self._hadoop, self._conf = jvm.org.apache.hadoop.fs, spark._jsparkSession.sessionState().newHadoopConf()
        self._new_path, self.new_buffer = self._hadoop.Path, jvm.java.io.ByteArrayOutputStream
        self.copy_some = jvm.org.apache.commons.io.IOUtils.copyLarge
        self._given, self._system = path, self._path(path).getFileSystem(self._conf)
        self._listed: dict[str, int] = {}

    def _path(self, path: str) -> Any:
        """Hadoop takes s3a://bucket, with no slash, for a relative path."""
        return self._new_path(f"{path}/" if re.fullmatch(r"\w+://[^/]*", path) else path)

    def _real_uri(self, path: str) -> Any:
        """Where the nearest folder that exists is, with any mount followed."""
        where = self._path(self.resolve(path))
        while not where.isRoot() and not self._system.exists(where):
            where = where.getParent()
        return self._system.resolvePath(where).toUri()

    @cached_property
    def renames_folders(self) -> bool:  # type: ignore[override]
        scheme = urlsplit(self.resolve(self._given)).scheme
        return (self._real_uri(self._given).getScheme() if scheme == "viewfs" else scheme) in _WITH_RENAME

    def _on_local_disk(self, path: str) -> str | None:
        """Where an existing path really is, if a mount leads to this machine's disk."""
        uri = self._real_uri(path) if self.renames_folders else None
        return str(uri.getPath()) if uri and uri.getScheme() == "file" else None

    def resolve(self, path: str) -> str:
        return str(self._system.makeQualified(self._path(path)).toString()).rstrip("/")

    def physical(self, path: str) -> str:
        if not path.startswith("viewfs:"):
            return path
        if self.entry(path) is None:
            parent, _, name = path.rpartition("/")
            return f"{self.physical(parent)}/{name}" if parent.count("/") > 2 else path
        local = self._on_local_disk(path)
        return LocalFiles().resolve(local) if local else self._system.resolvePath(self._path(path)).toString()

    @_raising_os_errors
    def entry(self, path: str) -> Entry | None:
        if not self._system.exists(where := self._path(path)):
            return None
        status = self._system.getFileStatus(where)
        return Entry(path, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)

    def size(self, path: str) -> int:
        if path not in self._listed:
            self._listed[path] = self._system.getFileStatus(self._path(path)).getLen()
        return self._listed[path]

    @_raising_os_errors
    def children(self, path: str) -> list[Entry]:
        if not self._system.exists(where := self._path(path)):
            return []
        # As one string, since each call through Py4J is slow.
        as_text = self._jvm.org.apache.commons.lang3.ArrayUtils.toString
        statuses = _STATUS.findall(as_text(listed := self._system.listStatus(where)))
        if len(statuses) != len(listed) or not all("/" in status[0] for status in statuses):  # as a mount prints them
            statuses = [
                (each.getPath().toString(), str(each.isDirectory()).lower(), each.getLen(), each.getModificationTime())
                for each in listed
            ]
        entries = [
            Entry(f"{path}/{own.rpartition('/')[2]}", kind == "true", int(size or 0), int(time) / 1000)
            for own, kind, size, time in statuses
        ]
        self._listed |= {entry.path: entry.size for entry in entries}
        return sorted(entries, key=lambda entry: entry.path)

    @_raising_os_errors
    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(_Reader(self, path, self._system.open(self._path(path))), BUFFER)

    def read_text(self, path: str) -> str:
        self._listed.pop(path, None)  # it may have been replaced
        return super().read_text(path)

    @_raising_os_errors
    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, io.BufferedWriter(_Writer(self._system.create(self._path(path), True)), 1 << 20))

    @_raising_os_errors
    def concatenate(self, path: str, start: str, parts: Sequence[str]) -> None:
        """Closing is what publishes an object, so after a failure the stream is never closed."""
        target = self._system.create(self._path(path), True)
        target.write(start.encode())
        for part in parts:
            source = self._system.open(self._path(part))
            self._jvm.org.apache.hadoop.io.IOUtils.copyBytes(source, target, 1 << 20, False)
            source.close()
        target.close()

    @_raising_os_errors
    def copy_access(self, source: str, target: str) -> None:
        if self.renames_folders:
            self._system.setPermission(
                self._path(target), self._system.getFileStatus(self._path(source)).getPermission()
            )

    @_raising_os_errors
    def rename(self, source: str, target: str) -> None:
        # Hadoop would put the source inside a folder that is already there, and call that success.
        if self.entry(target) or not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"could not rename {source} to {target}")

    @_raising_os_errors
    def replace(self, source: str, target: str) -> None:
        if local := self._on_local_disk(source):
            LocalFiles().replace(local, local.rpartition("/")[0] + "/" + target.rpartition("/")[2])
        elif self.renames_folders or source.startswith("abfs"):  # which empties a file as soon as it is created
            rename = getattr(self._hadoop, "Options$Rename")
            overwrite = cast(Any, SparkContext._gateway).new_array(rename, 1)
            overwrite[0] = rename.OVERWRITE
            context = self._hadoop.FileContext.getFileContext(self._system.getUri(), self._conf)
            context.rename(self._path(source), self._path(target), overwrite)
        else:  # S3 and GCS put a whole object at once
            self.concatenate(target, "", [source])
            self.delete(source)

    @_raising_os_errors
    def delete(self, path: str) -> None:
        if not self._system.delete(where := self._path(path), True) and self._system.exists(where):
            raise OSError(f"could not delete {path}")

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        local = self._on_local_disk(folder)
        with LocalFiles().lock(local) if local else nullcontext():
            yield
