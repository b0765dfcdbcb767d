"""Text files on the driver: a first look at each, and the slow way in for those that the engine would misread."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
from pyspark.sql import DataFrame

from recsys_spark.engine.filesystems.base import Files
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.storage import FILE, numbered
from recsys_spark.errors import InputError

MAX_LINE = 4_000_000
HEAD_LINES, HEAD_CHARACTERS = 300, 1 << 20
MOST_BYTES_SCANNED = 128 << 20
START_BYTES = 1 << 14
BOM = "\ufeff"


@dataclass(frozen=True)
class TextFile:
    files: Files
    path: str
    gzipped: bool
    encoding: str
    start: bytes = field(repr=False)  # enough for a first look, with no second trip to the store

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        try:
            with io.BufferedReader(_Resumed(self)) as raw:
                yield io.TextIOWrapper(gzip.GzipFile(fileobj=raw) if self.gzipped else raw, self.encoding, newline="")
        except UnicodeError as error:
            raise wrong_encoding(self.path, self.encoding) from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.path} is a truncated or corrupt gzip file: {error}.") from error

    def lines(self) -> Iterator[str]:
        """Each line with its ending."""
        with self.open() as file:
            while line := file.readline(MAX_LINE + 2):
                if len(line) > MAX_LINE + 1:
                    raise too_long(self.path)
                yield line


class _Resumed(io.RawIOBase):
    """A file's start from memory, and the rest only if it is asked for."""

    def __init__(self, file: TextFile) -> None:
        self._file, self._start = file, io.BytesIO(file.start)
        self._rest: BinaryIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (count := self._start.readinto(buffer)) or len(self._file.start) < START_BYTES:
            return count
        if self._rest is None:
            self._rest = io.BufferedReader(self._file.files.open(self._file.path), 1 << 18)  # type: ignore[type-var]
            self._rest.seek(START_BYTES)
        data = self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._rest:
            self._rest.close()


def too_long(path: str) -> InputError:
    return InputError(f"{path} has a line of over {MAX_LINE:,} characters, which is the limit.")


def wrong_encoding(path: str, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Name its encoding with --encoding: "
        "often cp1252 for a file from Excel on Windows, or utf-16 for its Unicode Text."
    )


def head(lines: Iterable[str]) -> list[str]:
    taken: list[str] = []
    size = 0
    for line in islice(lines, HEAD_LINES):
        taken.append(line)
        size += len(line)
        if size > HEAD_CHARACTERS and len(taken) > 10:
            break
    return taken


def refuse_long_lines(files: Iterable[TextFile]) -> None:
    """An engine holds a whole line in memory, and a small gzip file can unpack to an enormous one."""
    budget = MOST_BYTES_SCANNED
    for file in files:
        with file.open() as text:
            length = 0
            while budget > 0 and (chunk := bytes(text.buffer.read(1 << 20))):
                end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
                length, budget = len(chunk) - end + length * (end < 0), budget - len(chunk)
                if length > 4 * MAX_LINE:
                    raise too_long(file.path)


def stage(scope: Scope, records: Iterable[tuple[str, Iterable[str]]]) -> DataFrame:
    """Streams each file's records to the engine, as a frame like that of `read_lines`."""

    def tables() -> Iterator[pa.Table]:
        batch: list[str] = []
        names: list[str] = []
        size = 0
        for path, file_records in records:
            for record in file_records:
                batch.append(record)
                names.append(path)
                size += len(record) + 50
                if size > 16 << 20:
                    yield pa.table({"value": batch, FILE: names})
                    batch, names, size = [], [], 0
        yield pa.table({"value": pa.array(batch, pa.string()), FILE: pa.array(names, pa.string())})

    return scope.upload(numbered(tables()))
