"""Reads a saved model: Parquet tables, and `manifest.json`."""

import json
import math
from dataclasses import replace
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources
from recsys_spark.engine.frames import union
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError, NewerFormat
from recsys_spark.fitting.learned import Learned
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import IdFacts
from recsys_spark.models import MODELS
from recsys_spark.models.factors import LearnedFactors
from recsys_spark.models.mean import Implicit
from recsys_spark.models.model import FORMAT, FORMAT_VERSION, IMPLICIT, SIGNALS, Model
from recsys_spark.read import ids
from recsys_spark.records import from_json
from recsys_spark.results import ModelSummary
from recsys_spark.schema import IDS, ITEM, SUPPORT, USER
from recsys_spark.write.outputs import MANIFEST, read_back

_TABLES = {USER: "users", ITEM: "items"}


def read_model(scope: Scope, path: str, *, with_ranker: bool = True) -> Model:
    files = scope.backend.files(path)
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
        return _checked(_model(scope, folder, manifest, with_ranker))
    except (KeyError, TypeError, FileNotFoundError, ValueError, *ENGINE_ERRORS) as error:
        if is_lack_of_resources(error) or isinstance(error, NewerFormat):
            raise
        known = isinstance(error, ValueError) and not isinstance(error, json.JSONDecodeError | UnicodeError)
        why = str(error).rstrip(".") if known else f"its {MANIFEST} or a table cannot be read"
        raise InputError(f"the model in {path} is damaged: {why}. Train it again, or roll back.") from error


def _model(scope: Scope, folder: str, manifest: dict[str, Any], with_ranker: bool) -> Model:
    saved = from_json(ModelSummary, manifest)
    sides, (low, high) = {USER: saved.users, ITEM: saved.items}, saved.scale
    if not all(map(math.isfinite, [saved.mean, saved.sd, low, high, *saved.users.unknown, *saved.items.unknown])):
        raise ValueError(f"its {MANIFEST} has a number that is not finite")
    if len(saved.users.unknown) != len(saved.items.unknown):
        raise ValueError("its users and items differ in rank")
    folders = manifest["tables"] if manifest["format_version"] > 1 else {name: name for name in _TABLES.values()}
    tables = {name: read_back(scope, f"{folder}/{own}") for name, own in folders.items() if name != SIGNALS}
    facts = {}
    for role, name in _TABLES.items():
        facts[role] = IdFacts(sides[role].count, sides[role].id_bytes, tables[name].schema[role].dataType, False)
        tables[name] = tables[name].withColumn(role, ids.as_id(F.col(role), facts[role].id_type))
    recipe = (MODELS | {IMPLICIT: Implicit}).get(saved.model)
    # A model that was defined outside this package is read as the class that has its terms.
    kind = recipe.learns if recipe else LearnedFactors if saved.users.unknown[1:] else Learned
    parts: dict[str, Any] = {
        "unknown_user": tuple(saved.users.unknown),
        "unknown_item": tuple(saved.items.unknown),
        **tables,
    }
    learned, ranker = kind(**parts, details=saved.details, state=manifest.get("state", {})), None
    if saved.ranker and with_ranker:
        with scope.backend.files(scope.backend.uri(folder)).open(f"{folder}/{folders[SIGNALS]}/part-0.parquet") as file:
            ranker = Ranker.from_table(pq.read_table(file), saved.ranker)
    return Model(
        scope, saved.model, saved.settings, saved.mean, saved.sd, (low, high), saved.ratings, learned, facts, ranker
    )


def _checked(model: Model) -> Model:
    def counts(role: str) -> DataFrame:
        table = model.learned.table(role)
        whole = F.count_if(F.col(role).isNotNull() & (F.col(SUPPORT) >= 0) & model.learned.is_whole(role))
        return table.agg(F.lit(role), F.count("*"), whole, ids.any_whole_float(table, role)).toDF(*"abcd")

    facts = dict(model.facts)
    for role, rows, whole, has_floats in union([counts(role) for role in IDS]).collect():
        if not rows == whole == facts[role].count:
            raise ValueError(
                f"it should have {facts[role].count:,} {_TABLES[role]}, but has {whole:,} whole rows of {rows:,}"
            )
        facts[role] = replace(facts[role], has_floats=has_floats)
    return replace(model, facts=facts)
