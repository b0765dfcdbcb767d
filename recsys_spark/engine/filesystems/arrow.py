"""URIs through Arrow."""

import posixpath
from typing import BinaryIO, cast

from pyarrow import fs

from recsys_spark.engine.filesystems.base import Entry, Files


class ArrowFiles(Files):
    """For URIs where there is no JVM to ask: on Sail, and over Spark Connect."""

    def __init__(self, uri: str) -> None:
        self._system, inner = fs.FileSystem.from_uri(uri.rstrip("/"))
        self._prefix = uri.rstrip("/").removesuffix(inner)

    def _inner(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def _entry(self, info: fs.FileInfo) -> Entry:
        is_folder = info.type == fs.FileType.Directory
        return Entry(self._prefix + info.path, is_folder, info.size or 0, (info.mtime_ns or 0) / 1e9)

    def resolve(self, path: str) -> str:
        return self._prefix + posixpath.normpath(self._inner(path))

    def entry(self, path: str) -> Entry | None:
        info = self._system.get_file_info(self._inner(path))
        return None if info.type == fs.FileType.NotFound else self._entry(info)

    def children(self, path: str) -> list[Entry]:
        infos = self._system.get_file_info(fs.FileSelector(self._inner(path)))
        return sorted(map(self._entry, infos), key=lambda entry: entry.path)

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self._system.open_input_file(self._inner(path)))

    def create(self, path: str) -> BinaryIO:
        self._system.create_dir(posixpath.dirname(self._inner(path)))
        return cast(BinaryIO, self._system.open_output_stream(self._inner(path), compression=None))

    def rename(self, source: str, target: str) -> None:
        # Object stores move files only.
        for file in list(self.walk(source)):
            moved = target + file.path.removeprefix(source)
            self._system.create_dir(posixpath.dirname(self._inner(moved)))
            self.replace(file.path, moved)
        self.delete(source)

    def replace(self, source: str, target: str) -> None:
        self._system.move(self._inner(source), self._inner(target))

    def delete(self, path: str) -> None:
        if entry := self.entry(path):
            (self._system.delete_dir if entry.is_folder else self._system.delete_file)(self._inner(path))
