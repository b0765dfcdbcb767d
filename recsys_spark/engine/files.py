"""File systems as the driver sees them: local disk, and URIs through Arrow."""

import ctypes
import os
import posixpath
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, cast

from pyarrow import fs


@dataclass(frozen=True)
class Entry:
    path: str
    is_folder: bool
    size: int
    modified: float
    is_link: bool = False

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Files(ABC):
    @abstractmethod
    def resolve(self, path: str) -> str:
        """One spelling for every way of naming `path`, which need not exist."""

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def children(self, path: str) -> list[Entry]: ...

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def create(self, path: str) -> BinaryIO:
        """Opens a file for writing, making its folders."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Moves a file or folder to a name that is free."""

    @abstractmethod
    def replace(self, source: str, target: str) -> None:
        """Moves a file over another in one step."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Removes a file, or a folder with all that it holds, if it is there."""

    def physical(self, path: str) -> str:
        """`path` with any link or mount followed, so that two names for one place compare equal."""
        return self.resolve(path)

    def exchange(self, first: str, second: str) -> bool:
        """Swaps two folders in one step, or returns False where that cannot be done."""
        return False

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """Excludes other processes where the file system can, in a way that ends with the process."""
        yield

    def sync(self, folder: str) -> None:  # noqa: B027
        """Makes sure that a folder's files outlast a power cut, where closing them does not."""

    def copy_access(self, source: str, target: str) -> None:  # noqa: B027
        """Gives `target` the permissions and group of `source`, where there are such things."""

    def walk(self, path: str) -> Iterator[Entry]:
        for child in self.children(path):
            yield from self.walk(child.path) if child.is_folder and not child.is_link else [child]

    def read_text(self, path: str) -> str:
        with self.open(path) as file:
            return file.read().decode()

    def write_text(self, path: str, text: str) -> None:
        """A reader sees the old text or the new, and never a part."""
        partial = posixpath.join(posixpath.dirname(path), f".partial-{uuid.uuid4().hex}")
        try:
            with self.create(partial) as file:
                file.write(text.encode())
            self.replace(partial, path)
        except BaseException:
            self.delete(partial)
            raise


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
        paths = [posixpath.join(path, name) for name in sorted(os.listdir(path))]
        entries = (self.entry(each) or (os.path.islink(each) and Entry(each, False, 0, 0, True)) for each in paths)
        return [entry for entry in entries if entry]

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
