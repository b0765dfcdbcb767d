"""What the driver needs of any file system."""

import posixpath
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

T = TypeVar("T")
INCOMPLETE = "part-0-incomplete.parquet"  # is no Parquet, so that a folder cannot be read while it is there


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
    renames_folders = True  # in one step, which an object store cannot

    @abstractmethod
    def resolve(self, path: str) -> str:
        """One spelling for every way of naming `path`, which need not exist."""

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def children(self, path: str) -> list[Entry]:
        """By name. None for a folder that is not there, as an empty one on an object store is not."""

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

    def map(self, look: Callable[[str], T], paths: Sequence[str]) -> list[T]:
        """Looks at many files at once, since each look waits for a server."""
        with ThreadPoolExecutor(16) as threads:
            return list(threads.map(look, paths) if len(paths) > 16 else map(look, paths))

    def walk(self, path: str) -> Iterator[Entry]:
        for child in self.children(path):
            yield from self.walk(child.path) if child.is_folder and not child.is_link else [child]

    def concatenate(self, path: str, start: str, parts: Sequence[str]) -> None:
        with self.create(path) as file:
            file.write(start.encode())
            for part in parts:
                with self.open(part) as source:
                    shutil.copyfileobj(source, file, 1 << 20)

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
