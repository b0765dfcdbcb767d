"""nightly: measure, refit, score and recommend, and then publish all of it or none."""

import math
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import pyspark
from pyspark.sql import functions as F

from recsys_spark import __version__, report
from recsys_spark.engine.storage import write_parquet
from recsys_spark.errors import InputError
from recsys_spark.evaluation.comparison import Comparison, compare
from recsys_spark.io import lists, runs
from recsys_spark.io.formats import parquet, sql
from recsys_spark.io.lists import Rows
from recsys_spark.io.outputs import refuse_misleading_name, refuse_overlap
from recsys_spark.io.ratings import Ratings
from recsys_spark.io.runs import Root
from recsys_spark.models.saved import write_model
from recsys_spark.models.training import EmptySide, TrainingSet
from recsys_spark.progress import log
from recsys_spark.schema import BASIS, IDS, PREDICTION, Json
from recsys_spark.workflows import checks, drift
from recsys_spark.workflows.evaluate import page
from recsys_spark.workflows.job import Job
from recsys_spark.workflows.recommend import Audience, count_rows, list_counts

MOST_FILES_LISTED = 1000


def _recorded_settings(job: Job) -> Json:
    settings = asdict(job.settings)
    settings["models"] = {job.settings.nightly.model: settings["models"][job.settings.nightly.model]}
    # Spark properties and Connect URLs are where keys and tokens go.
    settings["engine"]["conf"] = sorted(settings["engine"]["conf"])
    settings["engine"]["remote"] = settings["engine"]["remote"] and settings["engine"]["remote"].partition(";")[0]
    settings["input"]["query"] = settings["input"]["query"] and sql.without_secrets(settings["input"]["query"])
    return settings


@dataclass
class _Night:
    job: Job
    root: Root
    run: str
    force: bool
    first_live: str | None
    record: Json = field(default_factory=dict)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.record.setdefault("timings", {})[step] = round(time.monotonic() - start, 3)

    def live(self) -> Json | None:
        name = self.root.live()
        record = self.root.record(name) if name else None
        if name and record is None:
            log.warning("The live run %s has lost its %s, so there is nothing to compare with", name, runs.METRICS)
        return record

    def may_publish(self) -> bool:
        """Runs the checks for which there are figures so far, against whichever run is live now."""
        limits, live = self.job.settings.checks, self.live()
        found = checks.on_the_ratings(self.record, live, limits) + checks.on_the_outputs(self.record, limits)
        failed = not all(check.passed for check in found)
        self.record |= {"previous": live and live["run"], "checks": list(map(asdict, found)), "forced": self.force}
        return self.force or not failed

    def measure(self, source: str, ratings: Ratings) -> tuple[TrainingSet, Comparison | None]:
        settings, comparison = self.job.settings, None
        try:
            folds, self.record["split"] = settings.split.apply(ratings)
            comparison = compare(ratings, folds, [settings.models[settings.nightly.model]], None)
            self.record |= comparison.to_json()
        except EmptySide:
            log.warning("Too few ratings to hold some out, so the model is not measured")
        everything = TrainingSet.of(self.job.work, ratings)
        listed = ratings.files[:MOST_FILES_LISTED]
        self.record |= {
            "source": source,
            "input": ratings.summary(everything.users.count, everything.items.count),
            "sd": everything.sd,
            "file_count": len(ratings.files),
            "files": [{"path": each.path, "bytes": each.size, "modified": each.modified} for each in listed],
            **drift.newer_ratings(ratings, self.root, self.live()),
        }
        return everything, comparison

    def produce(self, everything: TrainingSet, pairs: Rows | None, audience: Audience) -> None:
        """The outputs are checked as they were written, not as they were meant to be."""
        work, folder, settings = self.job.work, self.root.folder(self.run), self.job.settings
        finite = F.abs(F.col(PREDICTION)) < math.inf
        with self.timed("train"):
            model = settings.models[settings.nightly.model].fit_on(everything)
            log.info("Saving the model")
            write_model(model, f"{folder}/model")
        if pairs:
            with self.timed("score"):
                log.info("Scoring %s pairs", f"{pairs.count:,}")
                write_parquet(work, model.score(pairs), f"{folder}/scores")
                written = parquet.folder_frame(work, self.root.files, f"{folder}/scores")
                counts = count_rows(written, finite=finite, unknown=F.col(BASIS) != "both")
                self.record["scores"] = {"pairs": pairs.count, **counts}
        if settings.nightly.lists:
            with self.timed("recommend"):
                write_parquet(work, audience.lists(self.job, model, everything.ratings), f"{folder}/recommendations")
                written = parquet.folder_frame(work, self.root.files, f"{folder}/recommendations")
                self.record["recommendations"] = {
                    **list_counts(written, finite=finite),
                    "changed": drift.list_change(everything.ratings, written, self.root, self.live()),
                }

    def draw(self, comparison: Comparison | None, audience: Audience) -> None:
        if comparison is None or not report.is_installed():
            log.info("No report: %s", "the model was not measured" if comparison is None else report.INSTALL)
            return
        with self.timed("report"):
            earlier = [run for run in self.root.history() if "input" in run and run["run"] != self.run]
            html = page({**self.record, "history": earlier}, comparison, audience.catalogue)
            self.root.files.write_text(f"{self.root.folder(self.run)}/{runs.REPORT}", html)

    def finish(self) -> None:
        log.info("Publishing" if self.record["status"] == runs.PUBLISHED else "Recording the refusal")
        with self.root.files.lock(self.root.path):
            live = self.root.live()
            if live != self.record["previous"] and not self.may_publish():  # another run has published meanwhile
                self.record["status"] = runs.REFUSED
            elif live and live > self.run and live != self.first_live and self.record["status"] == runs.PUBLISHED:
                self.record["status"] = runs.SUPERSEDED
            self.record["finished"] = datetime.now(UTC).isoformat(timespec="seconds")
            self.root.write_record(self.record)
            if self.record["status"] == runs.PUBLISHED:
                self.root.switch(self.run)
            else:
                self.root.remove(self.run, runs.OUTPUTS)
            self.root.mark_finished(self.run)
            try:
                self.root.prune(self.job.settings.nightly.keep)
            except OSError as error:
                log.warning("Could not remove old runs: %s", error)


def nightly(
    job: Job, source: str, out: str, *, pairs: str | None, users: str | None, items: str | None, force: bool
) -> Json:
    work, settings = job.work, job.settings
    refuse_misleading_name(out, "A nightly root is a folder: give it a plain name.")
    refuse_overlap(work.engine, out, job.inputs)
    root = Root.at(work.engine.files(out), out)
    if (entry := root.files.entry(root.path)) and not entry.is_folder:
        raise InputError(f"{out} is a file, but a nightly root is a folder.")
    if root.exists():
        root.remove_leftovers()  # they may be what filled the disk
    with root.new_run() as run:
        night = _Night(job, root, run, force, first_live=root.live())
        night.record = {
            "run": run,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": settings.nightly.model,
            "engine": work.engine.name,
            "versions": {
                "recsys_spark": __version__,
                "pyspark": pyspark.__version__,
                "spark": work.spark.version,
                "python": platform.python_version(),
            },
            "settings": _recorded_settings(job),
        }
        with night.timed("read"):
            ratings, others = job.ratings(source), lists.for_other_files(settings.input)
            audience = Audience.read(job, ratings.frame, users=users, items=items)
            to_score = lists.read_pairs(work, pairs, others, dict.fromkeys(IDS, ratings.frame)) if pairs else None
        with night.timed("evaluate"):
            everything, comparison = night.measure(source, ratings)
        if night.may_publish():
            night.produce(everything, to_score, audience)
        night.record["status"] = runs.PUBLISHED if night.may_publish() else runs.REFUSED
        night.draw(comparison, audience)
        night.finish()
    return {**night.record, "out": out}
