"""nightly: measure, refit, score and recommend, and then publish all of it or none."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import pyspark
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import report
from recsys_spark.errors import InputError
from recsys_spark.evaluation.comparison import Comparison, compare
from recsys_spark.evaluation.splits import folds_of
from recsys_spark.fitting.training import EmptySide, TrainingSet
from recsys_spark.nightly import checks, drift
from recsys_spark.nightly.store import METRICS, OUTPUTS, PUBLISHED, REFUSED, REPORT, SUPERSEDED, RunStore
from recsys_spark.progress import log
from recsys_spark.read import side_inputs
from recsys_spark.read.formats import sql
from recsys_spark.read.ratings import Ratings
from recsys_spark.read.side_inputs import Pairs
from recsys_spark.read.sources import Input
from recsys_spark.results import PublishedLists, Run, ScoreCounts
from recsys_spark.schema import BASIS
from recsys_spark.version import __version__
from recsys_spark.workflows.evaluate import page
from recsys_spark.workflows.job import Job, label
from recsys_spark.workflows.recommend import Targets, count_rows, list_counts
from recsys_spark.write.outputs import read_back, refuse_misleading_name, refuse_overlap

MOST_FILES_LISTED = 1000


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _recorded_settings(job: Job) -> dict[str, Any]:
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
    store: RunStore
    run: str
    force: bool
    first_live: str | None
    started: str = field(default_factory=_now)
    timings: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.timings[step] = round(time.monotonic() - start, 3)

    def live(self) -> Run | None:
        name = self.store.live()
        record = self.store.record(name) if name else None
        if name and record is None:
            log.warning("The live run %s has lost its %s, so there is nothing to compare with", name, METRICS)
        return record

    def judged(self, run: Run) -> Run:
        """With the checks for which there are figures so far, against whichever run is live now."""
        limits, live = self.job.settings.checks, self.live()
        found = checks.on_the_ratings(run, live, limits) + checks.on_the_outputs(run, limits)
        status = PUBLISHED if self.force or all(check.passed for check in found) else REFUSED
        return replace(run, previous=live.run if live else None, checks=found, status=status)

    def measure(self, source: Input, ratings: Ratings) -> tuple[Run, TrainingSet, Comparison | None]:
        settings, comparison, split = self.job.settings, None, None
        try:
            folds, split = folds_of(ratings, settings.split)
            comparison = compare(ratings, folds, [settings.models[settings.nightly.model]], None)
        except EmptySide:
            log.warning("Too few ratings to hold some out, so the model is not measured")
        everything = TrainingSet.of(ratings)
        latest_time, on_newer = drift.newer_ratings(ratings, self.store, self.live())
        versions = {"recsys_spark": __version__, "pyspark": pyspark.__version__, "spark": self.job.scope.spark.version}
        run = Run(
            engine=self.job.scope.backend.name,
            source=label(source),
            input=ratings.summary(everything.users.count, everything.items.count),
            split=split,
            models=comparison.models if comparison else {},
            best=comparison.best if comparison else None,
            run=self.run,
            status=REFUSED,
            model=settings.nightly.model,
            sd=everything.sd,
            started=self.started,
            forced=self.force,
            latest_time=latest_time,
            live_model_on_newer=on_newer,
            versions=versions | {"python": platform.python_version()},
            settings=_recorded_settings(self.job),
            file_count=len(ratings.files),
            files=[
                {"path": f.path, "bytes": f.size, "modified": f.modified} for f in ratings.files[:MOST_FILES_LISTED]
            ],
            timings=self.timings,
        )
        return self.judged(run), everything, comparison

    def write(self, frame: DataFrame, name: str) -> DataFrame:
        """The outputs are checked as they were written, not as they were meant to be."""
        scope, folder = self.job.scope, f"{self.store.folder(self.run)}/{name}"
        scope.backend.write_parquet(scope, frame, folder)
        return read_back(scope, folder)

    def produce(self, run: Run, everything: TrainingSet, pairs: Pairs | None, targets: Targets) -> Run:
        settings = self.job.settings
        with self.timed("train"):
            model = settings.models[settings.nightly.model].fit_on(everything)
            log.info("Saving the model")
            model.write(f"{self.store.folder(self.run)}/model")
        if pairs:
            with self.timed("score"):
                log.info("Scoring %s pairs", f"{pairs.count:,}")
                counts = count_rows(self.write(model.score(pairs), "scores"), F.col(BASIS) != "both")
                run = replace(run, scores=ScoreCounts(pairs.count, *counts))
        if settings.nightly.lists:
            with self.timed("recommend"):
                lists = self.write(targets.lists(self.job, model, everything.ratings), "recommendations")
                changed = drift.list_change(everything.ratings, lists, self.store, self.live())
                run = replace(run, recommendations=PublishedLists(**vars(list_counts(lists)), changed=changed))
        return self.judged(run)

    def draw(self, run: Run, comparison: Comparison | None, targets: Targets) -> None:
        if comparison is None or not report.is_installed():
            log.info("No report: %s", "the model was not measured" if comparison is None else report.INSTALL)
            return
        with self.timed("report"):
            earlier = [each.record for each in self.store.history().runs if each.record]
            self.store.files.write_text(
                f"{self.store.folder(self.run)}/{REPORT}", page(run, comparison, targets.catalogue, earlier)
            )

    def finish(self, run: Run) -> Run:
        log.info("Publishing" if run.status == PUBLISHED else "Recording the refusal")
        with self.store.files.lock(self.store.path):
            live = self.store.live()
            if live != run.previous and run.status == PUBLISHED:  # another run has published meanwhile
                run = self.judged(run)
            if live and live > self.run and live != self.first_live and run.status == PUBLISHED:
                run = replace(run, status=SUPERSEDED)
            self.store.write_record(run := replace(run, finished=_now()))
            if run.status == PUBLISHED:
                self.store.switch(self.run)
            else:
                self.store.remove(self.run, OUTPUTS)
            self.store.mark_finished(self.run)
            try:
                self.store.prune(self.job.settings.nightly.keep)
            except OSError as error:
                log.warning("Could not remove old runs: %s", error)
        return run


def nightly(
    job: Job, source: Input, out: str, *, pairs: Input | None, users: Input | None, items: Input | None, force: bool
) -> Run:
    refuse_misleading_name(out, "A nightly root is a folder: give it a plain name.")
    refuse_overlap(job.scope.backend, out, job.inputs)
    store = RunStore.at(job.scope.backend.files(out), out)
    if (entry := store.files.entry(store.path)) and not entry.is_folder:
        raise InputError(f"{out} is a file, but a nightly root is a folder.")
    if store.exists():
        store.remove_leftovers()  # they may be what filled the disk
    with store.new_run() as name:
        night = _Night(job, store, name, force, first_live=store.live())
        with night.timed("read"):
            ratings = job.ratings(source)
            targets = Targets.read(job, ratings.frame, users=users, items=items)
            to_score = (
                None
                if pairs is None
                else side_inputs.read_pairs(job.scope, pairs, job.side_options, lambda _: ratings.frame)
            )
        with night.timed("evaluate"):
            run, everything, comparison = night.measure(source, ratings)
        if run.status == PUBLISHED:
            run = night.produce(run, everything, to_score, targets)
        night.draw(run, comparison, targets)
        return replace(night.finish(run), out=out)
