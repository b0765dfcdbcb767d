"""Plain text that tasks can open themselves, so that its lines need not pass through the engine."""

import gzip
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recsys_spark.engine.objects import run_tasks
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.storage import ROW, numbered
from recsys_spark.read.formats.plain import NOT_PLAIN_ERRORS, Plain
from recsys_spark.read.formats.text import BOM, MAX_LINE, TextFile
from recsys_spark.read.table import NOT_PLAIN, Table

BYTES_PER_PIECE, BYTES_PER_TASK = 16 << 20, 128 << 20
BYTES_PER_CHUNK = MAX_LINE // 2  # a line is finished with as many again at most, so none that is too long gets through


@dataclass(frozen=True)
class _Piece:
    """The lines of a file that start in a range of its bytes."""

    path: str
    gzipped: bool
    start: int
    end: int

    def chunks(self, not_data: Sequence[str]) -> Iterator[bytes]:
        with gzip.open(self.path) if self.gzipped else open(self.path, "rb") as file:
            if self.start:
                file.seek(self.start - 1)
                file.readline(BYTES_PER_CHUNK + 1)
            while (at := file.tell()) < self.end and (chunk := file.read(min(BYTES_PER_CHUNK, self.end - at))):
                chunk += b"" if chunk.endswith(b"\n") else file.readline(BYTES_PER_CHUNK)
                if not chunk.endswith(b"\n") and file.read(1):
                    raise pa.ArrowInvalid(NOT_PLAIN)
                for text in [BOM, *not_data] if at == 0 else ():
                    chunk = chunk.lstrip(b"\r\n").removeprefix(text.encode())
                if any(text.encode() in chunk for text in not_data):  # files that were joined end to end
                    raise pa.ArrowInvalid(NOT_PLAIN)
                yield chunk


def _pieces(files: Sequence[TextFile]) -> Iterator[_Piece]:
    for file in files:
        if file.gzipped:
            yield _Piece(file.path, True, 0, sys.maxsize)
        else:
            for start in range(0, os.path.getsize(file.path), BYTES_PER_PIECE):
                yield _Piece(file.path, False, start, start + BYTES_PER_PIECE)


def streamed(scope: Scope, files: Sequence[TextFile], plain: Plain, table: Table) -> Table:
    """For executors that see the files, but not the driver's scratch."""
    pieces = list(_pieces(files))
    tasks = min(
        len(pieces), max(scope.backend.cores, sum(os.path.getsize(file.path) for file in files) // BYTES_PER_TASK)
    )

    def chunks(batch: pa.RecordBatch) -> Iterator[bytes]:
        return (
            chunk for number in batch.column(0).to_pylist() for chunk in pieces[number].chunks(plain.dialect.not_data)
        )

    return plain.in_tasks(scope, scope.spark.range(0, len(pieces), 1, tasks), chunks, table)


def converted(scope: Scope, files: Sequence[TextFile], plain: Plain, table: Table, *, ordered: bool) -> Table | None:
    """`table` from scratch Parquet, or None if any line is not plain."""
    pieces, folder = list(_pieces(files)), scope.local_path()
    tasks = min(scope.backend.cores, len(pieces))
    schema = plain.schema
    repetitive = [field.name for field in schema if field.type != pa.int64()]
    os.mkdir(folder)

    def convert(task: int) -> bool:
        share = pieces[task * len(pieces) // tasks : (task + 1) * len(pieces) // tasks]
        path = f"{folder}/{task:05}.parquet"
        tables = (plain.parse(chunk) for piece in share for chunk in piece.chunks(plain.dialect.not_data))
        written = schema.append(pa.field(ROW, pa.int64())) if ordered else schema
        with pq.ParquetWriter(path, written, use_dictionary=repetitive, write_statistics=False) as writer:
            try:
                for rows in numbered(tables, task << 40) if ordered else tables:
                    writer.write_table(rows)
            except NOT_PLAIN_ERRORS:
                return False
        return True

    if not all(run_tasks(scope, tasks, convert)):
        return None
    return replace(plain.table(scope.spark.read.parquet(scope.backend.uri(folder)), table), quick_to_reread=True)
