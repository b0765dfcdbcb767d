"""URIs through Arrow."""

import os
import posixpath
from typing import BinaryIO, cast
from urllib.parse import urlsplit

from pyarrow import fs

from recsys_spark.engine.filesystems.base import Entry, Files


class ArrowFiles(Files):
    """For URIs where there is no JVM to ask: on Sail, and over Spark Connect."""

    renames_folders = False

    def __init__(self, uri: str) -> None:
        scheme, place, *_ = urlsplit(uri)
        self._root = f"{scheme}://{place}"
        if scheme in ("s3", "s3a") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
            self._system, self._inner_root = fs.S3FileSystem(endpoint_override=endpoint, region=region), place
        else:  # Arrow's own name for the root may be a bucket, a container or nothing
            self._system, inner = fs.FileSystem.from_uri(f"{self._root.replace('s3a:', 's3:', 1)}/")
            self._inner_root = inner.rstrip("/")

    def _inner(self, path: str) -> str:
        return self._inner_root + path.removeprefix(self._root) or "/"

    def _entry(self, info: fs.FileInfo) -> Entry:
        is_folder = info.type == fs.FileType.Directory
        return Entry(
            self._root + info.path.removeprefix(self._inner_root), is_folder, info.size or 0, (info.mtime_ns or 0) / 1e9
        )

    def resolve(self, path: str) -> str:
        return self._root + posixpath.normpath(path.removeprefix(self._root) or "/").rstrip("/")

    def entry(self, path: str) -> Entry | None:
        info = self._system.get_file_info(self._inner(path))
        return None if info.type == fs.FileType.NotFound else self._entry(info)

    def children(self, path: str) -> list[Entry]:
        infos = self._system.get_file_info(fs.FileSelector(self._inner(path), allow_not_found=True))
        return sorted(map(self._entry, infos), key=lambda entry: entry.path)

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self._system.open_input_file(self._inner(path)))

    def create(self, path: str) -> BinaryIO:
        if self._system.type_name != "s3":
            self._system.create_dir(posixpath.dirname(self._inner(path)))
        return cast(BinaryIO, self._system.open_output_stream(self._inner(path), compression=None))

    def rename(self, source: str, target: str) -> None:
        self.replace(source, target)

    def replace(self, source: str, target: str) -> None:
        self._system.move(self._inner(source), self._inner(target))

    def delete(self, path: str) -> None:
        if entry := self.entry(path):
            (self._system.delete_dir if entry.is_folder else self._system.delete_file)(self._inner(path))
