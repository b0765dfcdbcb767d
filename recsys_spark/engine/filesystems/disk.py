"""The driver's own disk."""

import ctypes
import os
import posixpath
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from recsys_spark.engine.filesystems.base import Entry, Files, T


class LocalFiles(Files):
    def resolve(self, path: str) -> str:
        return os.path.realpath(os.path.expanduser(path.removeprefix("file://").removeprefix("file:")))

    def entry(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(path, os.path.isdir(path), status.st_size, status.st_mtime, os.path.islink(path))

    def children(self, path: str) -> list[Entry]:
        paths = [posixpath.join(path, name) for name in (sorted(os.listdir(path)) if os.path.isdir(path) else [])]
        entries = (self.entry(each) or (os.path.islink(each) and Entry(each, False, 0, 0, True)) for each in paths)
        return [entry for entry in entries if entry]

    def map(self, look: Callable[[str], T], paths: Sequence[str]) -> list[T]:
        return list(map(look, paths))

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: str) -> BinaryIO:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return open(path, "wb")

    @staticmethod
    def _flush(path: str) -> None:
        with open(path, "rb") as file:
            os.fsync(file.fileno())

    def sync(self, folder: str) -> None:
        for entry in self.walk(folder):
            self._flush(entry.path)

    def copy_access(self, source: str, target: str) -> None:
        status = os.stat(source)
        with suppress(PermissionError):  # only a member may give a file to a group
            os.chown(target, -1, status.st_gid)
        shutil.copymode(source, target)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def replace(self, source: str, target: str) -> None:
        self._flush(source)
        os.replace(source, target)
        # Hadoop would check the new file against the old one's checksum.
        for path in (source, target):
            self.delete(os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.crc"))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)

    def exchange(self, first: str, second: str) -> bool:
        renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
        at_working_folder, rename_exchange = -100, 2
        names = (at_working_folder, os.fsencode(first), at_working_folder, os.fsencode(second))
        return renameat2 is not None and bool(renameat2(*names, rename_exchange) == 0)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network mounts have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
