"""What a run was given, as its record has it."""

import hashlib
from dataclasses import asdict
from typing import Any

from recsys_spark.engine import jvm
from recsys_spark.errors import InputError
from recsys_spark.nightly.store import RunStore
from recsys_spark.read.formats import sql
from recsys_spark.read.paths import list_files
from recsys_spark.read.sources import Input
from recsys_spark.version import __version__
from recsys_spark.workflows.job import Job


def recorded_settings(job: Job) -> dict[str, Any]:
    settings = asdict(job.settings)
    settings["models"] = {job.settings.nightly.model: settings["models"][job.settings.nightly.model]}
    # Spark properties and Connect URLs are where keys and tokens go.
    settings["engine"]["conf"] = sorted(settings["engine"]["conf"])
    settings["engine"]["remote"] = settings["engine"]["remote"] and settings["engine"]["remote"].partition(";")[0]
    settings["input"]["query"] = settings["input"]["query"] and sql.without_secrets(settings["input"]["query"])
    return settings


def fingerprint_of(job: Job, store: RunStore, sources: list[Input | None]) -> str | None:
    """Of all that decides a verdict. A table cannot say whether it has changed, so then it is the application's."""
    backend, given = job.scope.backend, [each for each in sources if each is not None]
    try:
        listed: object = [list_files(backend.files(each), each).entries for each in job.inputs if not sql.is_sql(each)]
    except InputError:
        listed = None
    if listed is None or not all(isinstance(each, str) and not sql.is_sql(each) for each in given):
        if not (jvm.submitted() and all(isinstance(each, str) for each in given)):
            return None
        listed = backend.spark.conf.get("spark.app.id")  # which YARN keeps when it tries again
    facts = listed, given, recorded_settings(job), store.live(or_none=True), __version__
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
