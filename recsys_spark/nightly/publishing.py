"""What a run has published: its copy in a table, putting an earlier one back, and looking a user up."""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import functions as F

from recsys_spark.errors import InputError
from recsys_spark.nightly.store import ROLLED_BACK, RunStore
from recsys_spark.progress import log
from recsys_spark.read import ids
from recsys_spark.results import Recommended
from recsys_spark.runs import Publication, RolledBack, Run
from recsys_spark.schema import BECAUSE, USER
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.recommend import one_user, rows_of
from recsys_spark.write.outputs import Output, read_back
from recsys_spark.write.tables import TableOutput


def claim(job: Job, store: RunStore, *, has_pairs: bool) -> tuple[Publication, Output | TableOutput] | None:
    """A table that an earlier run of this root wrote needs no --overwrite."""
    settings = job.settings
    if settings.nightly.publish is None:
        return None
    if not (settings.nightly.lists or has_pairs):
        raise InputError("--publish has nothing to write: give --pairs, or leave out --top 0.")
    publication = Publication(
        settings.nightly.publish, settings.output.table, "recommendations" if settings.nightly.lists else "scores"
    )
    is_ours = any(each.record and each.record.published_to == publication for each in store.history().runs)
    return publication, replace(job, overwrite=job.overwrite or is_ours).target(publication.target)


def copy(job: Job, store: RunStore, run: str, part: str, output: Output | TableOutput) -> None:
    log.info("Copying the %s to their table", part)
    output.write(read_back(job.scope, f"{store.folder(run)}/{part}"))


def roll_back(store: RunStore, to: str | None, job_for: Callable[[str, tuple[str, ...]], Job]) -> RolledBack:
    """Makes `to`, or else the good run before the live one, live. An engine is started only for a table."""
    with store.files.lock(store.path):
        live, chosen = store.live(or_none=True), store.whole_run(to)
        before = store.record(live) if live else None
        if publication := (before or chosen).published_to:
            _restore(store, chosen, publication, before or chosen, job_for)
        store.write_record(replace(chosen, status="published"))
        store.switch(chosen.run)
        if before and before.run > chosen.run:
            store.write_record(replace(before, status=ROLLED_BACK))
        return RolledBack(chosen.run, live)


def _restore(
    store: RunStore, chosen: Run, publication: Publication, writer: Run, job_for: Callable[[str, tuple[str, ...]], Job]
) -> None:
    if not getattr(chosen, publication.part):
        raise InputError(f"run {chosen.run} has no {publication.part} to put back in {publication.target}.")
    job = job_for(publication.target, tuple(writer.settings["engine"]["jars"]))
    account = {key: getattr(job.settings.input, key) or writer.settings["input"][key] for key in ("db_user", "driver")}
    sections = {
        "input": replace(job.settings.input, **account),
        "output": replace(job.settings.output, table=publication.table),
    }
    job = replace(job, settings=replace(job.settings, **sections), overwrite=True)  # type: ignore[arg-type]
    copy(job, store, chosen.run, publication.part, job.target(publication.target))


def published_list(job: Job, root: str, user: str) -> Recommended:
    """What the live run has for a user, or else for users who have no list."""
    store = RunStore.at(job.scope.backend.files(root), root)
    if not store.exists():
        raise InputError(f"{root} is a model, not a nightly root, so give --ratings.")
    record = store.record(live := store.require_live())
    if not (record and record.recommendations):
        raise InputError(f"run {live} has no record of any lists. Give --ratings to make one.")
    lists, asked = read_back(job.scope, f"{store.folder(live)}/recommendations"), one_user(job, user)
    lists = lists.withColumn(USER, ids.as_id(F.col(USER), lists.schema[USER].dataType))
    found = lists.join(ids.converted(asked, USER, lists.schema[USER].dataType), USER, "left_semi")
    if not (rows := rows_of(found)):
        if not store.files.entry(fallback := f"{store.folder(live)}/fallback"):
            raise InputError(f"run {live} has no list for user {user}. Give --ratings to make one.")
        rows = rows_of(read_back(job.scope, fallback))
    is_fallback = BECAUSE in rows[0] and rows[0][BECAUSE] is None
    return Recommended(len(rows), 1, int(is_fallback), len(rows), record.model, len(rows), None, user, rows)
