"""Plain text on this machine's disk, turned into scratch Parquet by Arrow in a quarter of the time that Spark takes."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type

from recsys_spark.engine.parcels import run_tasks
from recsys_spark.engine.storage import ROW, numbered
from recsys_spark.engine.workspace import Workspace
from recsys_spark.io.formats.plain import GAPS, Plain
from recsys_spark.io.formats.text import BOM, MAX_LINE, TextFile
from recsys_spark.io.table import Table

BYTES_A_PIECE = 16 << 20
BYTES_A_CHUNK = MAX_LINE // 2  # a line is finished with as many again at most, so none that is too long gets through


class _NotPlain(Exception):
    pass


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
                file.readline(BYTES_A_CHUNK + 1)
            while (at := file.tell()) < self.end and (chunk := file.read(min(BYTES_A_CHUNK, self.end - at))):
                chunk += b"" if chunk.endswith(b"\n") else file.readline(BYTES_A_CHUNK)
                if not chunk.endswith(b"\n") and file.read(1):
                    raise _NotPlain
                for text in [BOM, *not_data] if at == 0 else ():
                    chunk = chunk.lstrip(b"\r\n").removeprefix(text.encode())
                if any(text.encode() in chunk for text in not_data):  # files that were joined end to end
                    raise _NotPlain
                yield chunk


def _pieces(files: Sequence[TextFile]) -> Iterator[_Piece]:
    for file in files:
        if file.gzipped:
            yield _Piece(file.path, True, 0, sys.maxsize)
        else:
            for start in range(0, os.path.getsize(file.path), BYTES_A_PIECE):
                yield _Piece(file.path, False, start, start + BYTES_A_PIECE)


def _parse(chunk: bytes, plain: Plain, schema: pa.Schema) -> pa.Table:
    text = pa.array([chunk]).cast(pa.string())
    if not pc.match_substring_regex(text, rf"^(?:(?:{plain.pattern})?\r?(?:\n|\z))*\z")[0].as_py():
        raise _NotPlain
    if not chunk.strip(b"\r\n"):
        return schema.empty_table()
    separator = plain.dialect.syntax.separator
    if len(separator.encode()) > 1:  # Arrow takes one byte, and no plain cell has a tab
        chunk, separator = chunk.replace(separator.encode(), b"\t"), "\t"
    names = [str(index) for index in range(len(plain.dialect.names))]
    return pyarrow.csv.read_csv(
        pa.py_buffer(chunk),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=schema, include_columns=schema.names, null_values=GAPS),
    )


def converted(work: Workspace, files: Sequence[TextFile], plain: Plain, table: Table, *, ordered: bool) -> Table | None:
    """`table` with typed cells, or None if any line is not plain."""
    pieces, folder = list(_pieces(files)), work.local_path()
    tasks = min(work.engine.cores, len(pieces))
    schema = pa.schema({str(index): to_arrow_type(kind) for index, kind in plain.types.items()})
    repetitive = [field.name for field in schema if field.type != pa.int64()]
    os.mkdir(folder)

    def convert(task: int) -> bool:
        share = pieces[task * len(pieces) // tasks : (task + 1) * len(pieces) // tasks]
        path = f"{folder}/{task:05}.parquet"
        tables = (_parse(chunk, plain, schema) for piece in share for chunk in piece.chunks(plain.dialect.not_data))
        written = schema.append(pa.field(ROW, pa.int64())) if ordered else schema
        with pq.ParquetWriter(path, written, use_dictionary=repetitive, write_statistics=False) as writer:
            try:
                for rows in numbered(tables, task << 40) if ordered else tables:
                    writer.write_table(rows)
            except (_NotPlain, pa.ArrowInvalid, EOFError, gzip.BadGzipFile, zlib.error):
                return False  # the general way will say what is wrong, if anything is
        return True

    if not all(run_tasks(work, tasks, convert)):
        return None
    frame = work.spark.read.parquet(work.engine.uri(folder))
    cells = Table.of_frame(frame, table.label, table.format)
    return replace(
        plain.typed(table),
        frame=frame,
        cell=lambda index: F.col(str(index)),
        text=cells.text,
        fault=cells.fault,
        quick_to_reread=True,
    )
