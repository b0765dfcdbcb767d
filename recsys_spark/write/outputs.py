"""Writes outputs so that a failure leaves the old one whole, and never at the cost of an input or a stranger's file."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame

from recsys_spark.engine import scratch
from recsys_spark.engine.backend import Backend
from recsys_spark.engine.filesystems.base import INCOMPLETE, Files
from recsys_spark.engine.frames import sorted_by
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import table_formats
from recsys_spark.read.formats import parquet, sql
from recsys_spark.read.paths import list_files
from recsys_spark.read.table import Reading
from recsys_spark.settings import OutputOptions
from recsys_spark.write.csv import Csv

MANIFEST = "manifest.json"
# What Spark, Sail and we put in a folder of Parquet.
_PART = (
    r"_temporary/.*|\.?(part-\d+[\w.-]*\.parquet|_SUCCESS|\.partial-\w+)(\.crc)?"
    r"|[A-Za-z0-9]{16}_\d+(\.\w+)?\.parquet(#\d+)?|_(committed|started)_\d+"
)
CONTENTS = {"table": _PART, "model": rf"\.?(manifest\.json|\.partial-\w+)(\.crc)?|\w+(-[0-9a-f]{{8}})?/({_PART})"}
SEPARATORS = {".csv": ",", ".tsv": "\t"}
_OTHER_FORMATS = re.compile(
    r".*\.(csv|tsv|txt|dat|jsonl?|ndjson|xlsx?|gz|bz2|zst|zip|orc|avro|feather|arrow|pkl|pickle|db|sqlite|html?)"
)


def read_back(scope: Scope, folder: str) -> DataFrame:
    """A Parquet folder that we wrote."""
    files = scope.backend.files(scope.backend.uri(folder))
    entries = files.children(folder) if files.entry(folder) else []
    paths = [entry.path for entry in entries if entry.name.endswith(".parquet") and re.fullmatch(_PART, entry.name)]
    if len(found := parquet.tables(scope, files, paths, folder, Reading())) != 1:
        raise InputError(f"the table {folder} is missing, or its files differ in their columns.")
    return found[0].frame


def refuse_misleading_name(path: str, written: str) -> None:
    if sql.is_sql(path) or (_OTHER_FORMATS.fullmatch(path.lower()) and not os.path.isdir(path)):
        raise InputError(f"cannot write {path} as its name says. {written}")


def refuse_missing_bucket(files: Files, path: str) -> None:
    if not files.renames_folders and (bucket := re.match(r"\w+://[^/]+", path)):
        try:
            files.entry(path)
            is_there = files.entry(bucket[0]) is not None
        except OSError as error:
            raise InputError(f"cannot write to {bucket[0]}: {error}") from error
        if not is_there:
            raise InputError(f"the bucket {bucket[0]} does not exist.")


def refuse_overlap(backend: Backend, output: str, inputs: Iterable[str | None]) -> None:
    def place(path: str) -> str:
        files = backend.files(path)
        return files.physical(files.resolve(path)).rstrip("/") + "/"

    target = place(output)
    for named in filter(None, inputs):
        by_path = table_formats.BY_PATH.fullmatch(named)
        if sql.is_sql(source := by_path[2] if by_path else named):
            continue
        files = backend.files(source)
        is_pattern = files.entry(files.resolve(source)) is None
        paths = [backend.uri(each.path) for each in list_files(files, source).entries] if is_pattern else [source]
        if any(place(path).startswith(target) for path in paths):
            raise InputError(f"the output {output} is, or contains, the input {source}. Choose another --out.")
        if target.startswith(place(source)):
            raise InputError(f"the output {output} is inside the input {source}, and would be read as part of it.")


@dataclass(frozen=True)
class Output:
    """A place that has been checked, before any work, as safe to write."""

    scope: Scope
    files: Files
    path: str
    overwrite: bool
    kind: Literal["table", "model", "text", "page"]
    options: OutputOptions

    @property
    def is_file(self) -> bool:
        return self.kind not in CONTENTS

    @property
    def csv(self) -> Csv:
        return Csv(SEPARATORS[self.path[-4:].lower()], self.options.raw_csv)

    @staticmethod
    def claim(
        scope: Scope,
        path: str,
        kind: Literal["table", "model", "text", "page"] = "table",
        *,
        overwrite: bool,
        inputs: Iterable[str | None] = (),
        options: OutputOptions | None = None,
    ) -> "Output":
        if kind == "table" and path[-4:].lower() in SEPARATORS and not sql.is_sql(path):
            kind = "text"
        elif kind == "table":
            refuse_misleading_name(
                path, "NAME.csv and NAME.tsv are single files, and a plain NAME is a Parquet folder."
            )
        elif kind == "model":
            refuse_misleading_name(path, "A model is a folder: give it a plain name.")
        files = scope.backend.files(path)
        refuse_missing_bucket(files, files.resolve(path))
        refuse_overlap(scope.backend, path, inputs)
        output = Output(scope, files, files.resolve(path), overwrite, kind, options or OutputOptions())
        output._recover()
        output._check()
        return output

    def _sibling(self, kind: str) -> str:
        folder, name = posixpath.split(self.path)
        return f"{folder}/.{name}.{kind}-"

    def _recover(self) -> None:
        """Tidies up after a killed write."""
        folder = posixpath.dirname(self.path)
        parent = self.files.entry(folder)
        if parent and not parent.is_folder:
            raise InputError(f"cannot write {self.path}: {folder} is a file.")
        for entry in self.files.children(folder) if parent else []:
            for kind in ("old", "new"):
                owner = entry.path.removeprefix(self._sibling(kind))
                if owner == entry.path:
                    continue
                if kind == "old" and self.files.entry(self.path) is None:
                    self.files.rename(entry.path, self.path)
                elif scratch.is_abandoned(owner):
                    self.files.delete(entry.path)

    def _check(self) -> None:
        entry = self.files.entry(self.path)
        if entry is None:
            return
        if entry.is_folder == self.is_file:
            there, wanted = ("folder", "file") if entry.is_folder else ("file", "folder")
            raise InputError(f"{self.path} is a {there}, but this output is a {wanted}. Choose another name.")
        names = [child.name for child in self.files.children(self.path)] if entry.is_folder else None
        is_vacant = names is not None and (not names or INCOMPLETE in names)
        if self.kind == "table" and not (is_vacant or self.files.renames_folders):
            raise InputError(
                f"{self.path} already exists, and an object store cannot replace a folder safely.\n"
                "Write to a new name, to NAME.csv, or to a table, as in --out 'table:delta.`PATH`'."
            )
        if not (self.overwrite or is_vacant):
            raise InputError(f"{self.path} already exists. Add --overwrite to replace it.")
        for held in self.files.walk(self.path) if entry.is_folder else ():
            name = held.path.removeprefix(f"{self.path}/")
            is_stray = (
                self.kind == "model"
                and "/" in name
                and MANIFEST not in (names or ())
                and not name.startswith(("users", "items"))
            )
            if held.is_link or is_stray or not re.fullmatch(CONTENTS[self.kind], name):
                raise InputError(f"{self.path} holds {name}, which is no part of a {self.kind}, so it is not replaced.")

    def refuse_unless_it_has(self, names: list[str]) -> None:
        """For an output that the user did not ask to overwrite: only an earlier one like it may be replaced."""
        entry = self.files.entry(self.path)
        parts = (
            [each.path for each in self.files.walk(self.path) if each.name.endswith(".parquet")]
            if entry and entry.is_folder
            else []
        )
        for path in [self.path] if entry and self.is_file else parts[:1]:
            with self.files.open(path) as file:
                found = (
                    file.readline(1000).decode(errors="replace").strip().split(self.csv.separator)
                    if self.is_file
                    else pq.read_schema(file).names
                )
            if found != names:
                raise InputError(f"{self.path} already exists, and holds something else. Choose another name.")

    def _keep_access(self, new: str) -> None:
        """What was private stays so."""
        if self.files.entry(self.path):
            self.files.copy_access(self.path, new)
            if not self.is_file and (old := next(self.files.walk(self.path), None)):
                for file in self.files.walk(new):
                    self.files.copy_access(old.path, file.path)

    def _tables_in_use(self) -> set[str]:
        with suppress(FileNotFoundError, ValueError):
            return set(
                json.loads(self.files.read_text(f"{self.path}/{MANIFEST}"))
                .get("tables", {"u": "users", "i": "items"})
                .values()
            )
        return set()

    @contextmanager
    def _in_place(self) -> Iterator[str]:
        """On an object store a model switches by its manifest, and a new folder cannot be read until it is whole."""
        if self.kind == "model":
            before = self._tables_in_use()  # which stay, for readers who have the old manifest
            yield self.path
            kept = before | self._tables_in_use()
            stale = [entry for entry in self.files.children(self.path) if entry.is_folder and entry.name not in kept]
        else:
            self.files.write_text(marker := f"{self.path}/{INCOMPLETE}", "This folder is still being written.")
            for entry in self.files.children(self.path):
                if entry.path != marker:
                    self.files.delete(entry.path)
            yield self.path
            stale = [entry for entry in self.files.children(self.path) if entry.path == marker]
        for entry in stale:
            self.files.delete(entry.path)

    def replacing(self) -> AbstractContextManager[str]:
        """Yields a name to write to. What is written there becomes the output only if all goes well."""
        return self._beside() if self.is_file or self.files.renames_folders else self._in_place()

    @contextmanager
    def _beside(self) -> Iterator[str]:
        suffix = scratch.new_tag()
        new, old = self._sibling("new") + suffix, self._sibling("old") + suffix
        try:
            yield new
            self._check()
            self._keep_access(new)
            if self.is_file:
                self.files.replace(new, self.path)
                return
            self.files.sync(new)
            if self.files.entry(self.path) is None:
                self.files.rename(new, self.path)
            elif not self.files.exchange(new, self.path):
                self.files.rename(self.path, old)
                try:
                    self.files.rename(new, self.path)
                except BaseException:
                    self.files.rename(old, self.path)
                    raise
                self.files.delete(old)
        finally:
            self.files.delete(new)

    def write(self, frame: DataFrame, order: Sequence[Column] = (), without: Collection[str] = ()) -> None:
        """Only a single file has an `order`, which may need columns that it is written `without`."""
        if self.is_file:
            fields = [field for field in frame.schema if field.name not in without]
            self.write_csv([field.name for field in fields], frame, self.csv.line(fields), order)
            return
        with self.replacing() as path:
            self.scope.backend.write_parquet(self.scope, frame, path)

    def write_csv(self, names: list[str], frame: DataFrame, line: Column, order: Sequence[Column]) -> None:
        with self.replacing() as path:
            self.scope.backend.write_lines(
                self.csv.header(frame, names), sorted_by(frame, [line.alias("line")], order), path
            )

    def write_text(self, text: str) -> None:
        with self.replacing() as path, self.files.create(path) as file:
            file.write(text.encode())
