"""The saved format: `users/` and `items/` in Parquet, then `manifest.json`."""

import json
import math
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import __version__
from recsys_spark.engine import storage
from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources
from recsys_spark.engine.files import Files
from recsys_spark.engine.workspace import Engine, Workspace
from recsys_spark.errors import InputError, NewerFormat
from recsys_spark.io.cells import ids
from recsys_spark.io.formats import parquet
from recsys_spark.io.outputs import MANIFEST
from recsys_spark.io.runs import Root
from recsys_spark.models.model import Model, Parameters
from recsys_spark.schema import BIAS, FACTORS, ITEM, SUPPORT, USER

FORMAT, FORMAT_VERSION = "recsys-spark model", 1
_FOLDERS = {USER: "users", ITEM: "items"}


def describe(model: Model) -> dict[str, Any]:
    sides = {
        _FOLDERS[side.role]: {"count": side.count, "id_bytes": side.id_bytes, "unknown": list(side.unknown)}
        for side in (model.user_side, model.item_side)
    }
    return {
        "model": model.name,
        "settings": model.settings,
        "mean": model.mean,
        "sd": model.sd,
        "scale": list(model.scale),
        "ratings": model.rating_count,
        "details": model.details,
        **sides,
    }


def write_model(model: Model, folder: str) -> None:
    for side in (model.user_side, model.item_side):
        storage.write_parquet(model.work, side.table, f"{folder}/{_FOLDERS[side.role]}")
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__, **describe(model)}
    files = model.work.engine.files(model.work.engine.uri(folder))
    files.write_text(f"{folder}/{MANIFEST}", json.dumps(manifest, indent=2, allow_nan=False) + "\n")


def model_folder(engine: Engine, path: str) -> str:
    """`path`, or its live run's model if it is a nightly root."""
    root = Root.at(engine.files(path), path)
    return engine.uri(f"{root.folder(root.require_live())}/model") if root.exists() else path


def read_model(work: Workspace, path: str) -> Model:
    path = model_folder(work.engine, path)
    files = work.engine.files(path)
    folder = files.resolve(path)
    if files.entry(f"{folder}/{MANIFEST}") is None:
        why = f"is not a whole saved model: it has no {MANIFEST}" if files.entry(folder) else "does not exist"
        raise InputError(f"{path} {why}.")
    try:
        manifest = json.loads(files.read_text(f"{folder}/{MANIFEST}"))
        if manifest["format"] == FORMAT and manifest["format_version"] > FORMAT_VERSION:
            raise NewerFormat(
                f"{path} has format version {manifest['format_version']}, which is newer than the version "
                f"{FORMAT_VERSION} that this release reads. Upgrade recsys-spark."
            )
        mean, sd, low, high = _finite([manifest["mean"], manifest["sd"], *manifest["scale"]])
        users, items = (_read_side(work, files, folder, role, manifest[name]) for role, name in _FOLDERS.items())
        users, items = _checked(users, items)
        if users.rank != items.rank:
            raise ValueError("its users and items differ in rank")
        name, settings = str(manifest["model"]), dict(manifest["settings"])
        return Model(
            work, name, settings, mean, sd, (low, high), manifest["ratings"], users, items, manifest["details"]
        )
    except (KeyError, TypeError, ValueError, *ENGINE_ERRORS) as error:
        if is_lack_of_resources(error) or isinstance(error, NewerFormat):
            raise
        known = isinstance(error, ValueError) and not isinstance(error, json.JSONDecodeError | UnicodeError)
        why = str(error).rstrip(".") if known else f"its {MANIFEST} or a table cannot be read"
        raise InputError(f"the model in {path} is damaged: {why}. Train it again, or roll back.") from error


def _finite(values: list[float]) -> tuple[float, ...]:
    if not all(map(math.isfinite, values)):
        raise ValueError(f"its {MANIFEST} has a number that is not finite")
    return tuple(map(float, values))


def _read_side(work: Workspace, files: Files, model: str, role: str, entry: dict[str, Any]) -> Parameters:
    frame = parquet.folder_frame(work, files, f"{model}/{_FOLDERS[role]}")
    id_type = frame.schema[role].dataType
    frame = frame.withColumn(role, ids.as_id(F.col(role), id_type))
    return Parameters(
        role, frame, int(entry["count"]), int(entry["id_bytes"]), id_type, _finite(entry["unknown"]), False
    )


def _checked(*sides: Parameters) -> list[Parameters]:
    def counts(side: Parameters) -> DataFrame:
        whole = F.col(side.role).isNotNull() & (F.col(SUPPORT) > 0) & (F.abs(F.col(BIAS)) < math.inf)
        if side.rank:
            whole &= (F.size(FACTORS) == side.rank) & (F.abs(F.array_max(FACTORS)) < math.inf)
        name, count = F.lit(_FOLDERS[side.role]).alias("name"), F.lit(side.count).cast("long").alias("count")
        floats = ids.any_whole_float(side.frame, side.role).alias("floats")
        return side.frame.agg(
            name, count, F.count("*").alias("rows"), F.count(F.when(whole, True)).alias("good"), floats
        )

    found = {row.name: row for row in storage.union([counts(side) for side in sides]).collect()}
    for name, count, rows, good, _ in found.values():
        if not rows == good == count:
            raise ValueError(f"it should have {count:,} {name}, but has {good:,} whole rows of {rows:,}")
    return [replace(side, has_floats=found[_FOLDERS[side.role]].floats) for side in sides]
