"""Folders whose files are not simply their rows: Delta, Iceberg and Hudi tables, and a stream's output."""

import json
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from pyspark.sql import DataFrame

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.filesystems.base import Entry, Files
from recsys_spark.errors import InputError

_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
STREAM_LOG = "_spark_metadata"
BY_PATH = re.compile(r"table:(delta|iceberg|hudi)\.`(.+)`")


def _iceberg_versions(files: Files, folder: str) -> list[Entry]:
    return [entry for entry in files.children(f"{folder}/metadata") if entry.name.endswith(".metadata.json")]


def format_of(files: Files, folder: str, names: Sequence[str] | None = None) -> str | None:
    """`names` are those in the folder, if it has been listed."""

    def has(name: str) -> bool:
        return files.entry(f"{folder}/{name}") is not None if names is None else name in names

    found = next((kind for log, kind in _LOGS.items() if has(log)), None)
    return found or ("iceberg" if has("metadata") and _iceberg_versions(files, folder) else None)


def ancestors(path: str) -> list[str]:
    parent = posixpath.dirname(path)
    return [] if parent in (path, "/") or parent.endswith(":") else [parent, *ancestors(parent)]


def refuse_part_of_table(files: Files, folder: str, names: Sequence[str] | None = None) -> None:
    with suppress(PermissionError):
        if kind := format_of(files, folder, names):
            raise InputError(
                f"{folder} is a {kind.capitalize()} table, whose files include deleted rows. Give just its path."
            )


def read(backend: Backend, kind: str, path: str) -> DataFrame:
    backend.check_format(kind)
    files = backend.files(path)
    place = files.resolve(path)
    if kind == "iceberg" and files.entry(f"{place}/metadata/version-hint.text") is None:  # a catalog wrote it
        versions = _iceberg_versions(files, place)
        place = (
            max(versions, key=lambda entry: (int(re.sub(r"\D*(\d*).*", r"0\1", entry.name)), entry.modified)).path
            if versions
            else place
        )
    return backend.spark.read.format(kind).load(backend.uri(place))


def committed_names(files: Files, folder: str) -> set[str]:
    """The files that a streaming query has committed to its output folder."""
    logs = [
        entry.path for entry in files.children(f"{folder}/{STREAM_LOG}") if re.fullmatch(r"\d+(\.compact)?", entry.name)
    ]
    lines = (line for log in logs for line in files.read_text(log).splitlines()[1:])
    return {unquote(posixpath.basename(json.loads(line)["path"])) for line in lines}
