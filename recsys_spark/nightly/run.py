"""nightly: measure, refit, score and recommend, and then publish all of it or none."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import pyspark
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import report
from recsys_spark.engine.failures import root_cause
from recsys_spark.engine.frames import count_rows
from recsys_spark.errors import InputError
from recsys_spark.evaluation.comparison import Comparison, Trial, compare
from recsys_spark.evaluation.splits import folds_of
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.fitting.training import EmptySide, TrainingSet
from recsys_spark.models.model import Model
from recsys_spark.nightly import drift, publishing
from recsys_spark.nightly.judge import Judge
from recsys_spark.nightly.provenance import fingerprint_of, recorded_settings
from recsys_spark.nightly.store import OUTPUTS, PUBLISHED, REFUSED, REPORT, SUPERSEDED, RunStore
from recsys_spark.progress import log
from recsys_spark.ranking.index import Listable
from recsys_spark.ranking.lists import Targets, top_lists
from recsys_spark.read import side_inputs
from recsys_spark.read.side_inputs import Pairs
from recsys_spark.read.sources import Input
from recsys_spark.runs import Publication, PublishedLists, Run, ScoreCounts
from recsys_spark.schema import BASIS, ITEM, PREDICTION, USER
from recsys_spark.version import __version__
from recsys_spark.workflows.evaluate import page
from recsys_spark.workflows.job import Job, label
from recsys_spark.workflows.recommend import is_finite, list_counts, one_user
from recsys_spark.write.outputs import Output, read_back, refuse_misleading_name, refuse_missing_bucket, refuse_overlap
from recsys_spark.write.tables import TableOutput

MOST_FILES_LISTED = 1000


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Sides:
    """The inputs beside the ratings."""

    pairs: Input | None = None
    users: Input | None = None
    items: Input | None = None
    exclude: Input | None = None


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

    def measure(self, source: Input, everything: TrainingSet) -> tuple[Run, Comparison | None]:
        settings, ratings, comparison, split = self.job.settings, everything.ratings, None, None
        recipe = self.job.recipe(settings.nightly.model)
        ranking = settings.recommend if settings.input.implicit else None
        try:
            folds, split = folds_of(ratings, settings.split)
            comparison = compare(Trial(ratings, folds, split.kind == "time", everything.catalogue, ranking), [recipe])
        except EmptySide:
            log.warning("Too few ratings to hold some out, so the model is not measured")
        (earliest, latest), lists = drift.time_span(everything.timed()), comparison.lists if comparison else {}
        versions = {"recsys_spark": __version__, "pyspark": pyspark.__version__, "spark": self.job.scope.spark.version}
        listed = ratings.files[:MOST_FILES_LISTED]
        return Run(
            engine=self.job.scope.backend.name,
            source=label(source),
            input=ratings.summary(everything.users.count, everything.items.count),
            split=split,
            models=comparison.models if comparison else {},
            best=comparison.best if comparison else None,
            lists=lists.get(recipe.name),
            popularity=lists.get("popularity"),
            trending=lists.get("trending"),
            top=ranking.top if ranking else None,
            run=self.run,
            status=REFUSED,
            model=recipe.name,
            sd=everything.sd,
            started=self.started,
            forced=self.force,
            earliest_time=earliest,
            latest_time=latest,
            versions=versions | {"python": platform.python_version()},
            settings=recorded_settings(self.job),
            file_count=len(ratings.files),
            files=[{"path": each.path, "bytes": each.size, "modified": each.modified} for each in listed],
            timings=self.timings,
        ), comparison

    def write(self, frame: DataFrame, name: str) -> DataFrame:
        """The outputs are checked as they were written, not as they were meant to be."""
        scope, folder = self.job.scope, f"{self.store.folder(self.run)}/{name}"
        scope.backend.write_parquet(scope, frame, folder)
        return read_back(scope, folder)

    def scores(self, model: Model, pairs: Pairs) -> ScoreCounts:
        log.info("Scoring %s pairs", f"{pairs.count:,}")
        scores = self.write(model.score(pairs, interval=self.job.settings.score.interval), "scores")
        return ScoreCounts(pairs.count, *count_rows(scores, F.col(BASIS) != "both", is_finite(PREDICTION)))

    def lists(self, model: Model, ranker: Ranker, judge: Judge) -> PublishedLists:
        log.info("Ranking items")
        scope = self.job.scope
        ranking = self.job.settings.recommend
        targets = judge.targets
        seen = judge.tonight.timed()
        listable, nobody = Listable.of(model, ranker, targets.catalogue, ranking), Targets(one_user(self.job, ""))
        lists = top_lists(scope, model, listable, seen, judge.tonight.count, ranking, targets)
        lists = self.write(lists, "recommendations")
        self.write(top_lists(scope, model, listable, seen.limit(0), 0, ranking, nobody).drop(USER), "fallback")
        used, candidates = lists.select(ITEM).distinct().count(), int(listable.lister.allowed.sum())
        counts = list_counts(lists)
        changed = drift.list_change(scope, lists, counts.rows, self.store, judge.live)
        return PublishedLists(**vars(counts), items=used, candidates=candidates, changed=changed)

    def produce(self, run: Run, judge: Judge, pairs: Pairs | None) -> tuple[Run, Model]:
        settings = self.job.settings.nightly
        with self.timed("train"):
            model = self.job.recipe(settings.model).fit_on(judge.tonight, lists=settings.lists)
            log.info("Saving the model")
            model.write(f"{self.store.folder(self.run)}/model")
            run = replace(run, squared_error=drift.squared_error(model, judge.tonight.ratings))
        if pairs:
            with self.timed("score"):
                run = replace(run, scores=self.scores(model, pairs))
        if model.ranker:
            with self.timed("recommend"):
                run = replace(run, recommendations=self.lists(model, model.ranker, judge))
        return judge.verdict(run), model

    def draw(self, run: Run, comparison: Comparison | None, model: Model | None) -> None:
        if comparison is None or not report.is_installed():
            log.info("No report: %s", "the model was not measured" if comparison is None else report.INSTALL)
            return
        try:
            with self.timed("report"):
                earlier = [each.record for each in self.store.history().runs if each.record]
                text = page(run, comparison, model.ranker if model else None, earlier)
                self.store.files.write_text(f"{self.store.folder(self.run)}/{REPORT}", text)
        except Exception as error:  # it is not worth a good night
            log.warning("No report: %s", root_cause(error))

    def finish(self, run: Run, judge: Judge, table: tuple[Publication, Output | TableOutput] | None) -> Run:
        # spark-submit does not pass a SIGTERM on to Python. It stops the engine, and then this fails.
        self.job.scope.spark.range(1).collect()
        log.info("Publishing" if run.status == PUBLISHED else "Recording the refusal")
        with self.store.files.lock(self.store.path):
            live = self.store.live(or_none=True)
            if live != self.first_live and run.status == PUBLISHED:  # another run has published meanwhile
                run = replace(run, status=SUPERSEDED) if live and live > self.run else judge.against_live(run)
            if table and run.status == PUBLISHED:
                publishing.copy(self.job, self.store, self.run, table[0].part, table[1])
                run = replace(run, published_to=table[0])
            self.store.write_record(run := replace(run, finished=_now()))
            if run.status == PUBLISHED:
                self.store.switch(self.run)
            self.store.announce(self.run, run.status)
            try:  # the verdict stands, whatever happens now
                if run.status != PUBLISHED:
                    self.store.remove(self.run, OUTPUTS)
                self.store.mark_finished(self.run)
                self.store.prune(self.job.settings.nightly.keep)
            except Exception as error:
                log.warning("Could not remove old runs: %s", error)
        return run


def nightly(job: Job, source: Input, out: str, sides: Sides, *, force: bool) -> Run:
    refuse_misleading_name(out, "A nightly root is a folder: give it a plain name.")
    if job.settings.input.implicit and (sides.pairs is not None or not job.settings.nightly.lists):
        raise InputError("--implicit gives lists and no ratings, so it cannot go with --pairs or --top 0.")
    refuse_overlap(job.scope.backend, out, job.inputs)
    store = RunStore.at(job.scope.backend.files(out), out)
    refuse_missing_bucket(store.files, store.path)
    if (entry := store.files.entry(store.path)) and not entry.is_folder:
        raise InputError(f"{out} is a file, but a nightly root is a folder.")
    job, table = replace(job, replaces_bad_rows=True), publishing.claim(job, store, has_pairs=sides.pairs is not None)
    fingerprint = fingerprint_of(job, store, [source, *vars(sides).values()])
    if store.exists():
        store.remove_leftovers()  # they may be what filled the disk
        last = store.record(names[-1]) if (names := store.runs()) else None
        if last and last.status == REFUSED and fingerprint and last.fingerprint == fingerprint and not force:
            log.warning("Nothing has changed since run %s was refused, so it is not run again", last.run)
            return replace(last, out=out)
    with store.new_run() as name:
        night = _Night(job, store, name, force, first_live=store.live(or_none=True))
        with night.timed("read"):
            ratings, to_score, model = job.ratings(source, tolerant=store.last_good() is not None), None, None
            targets = job.targets(lambda _: ratings.frame, sides.users, sides.items, sides.exclude)
            if sides.pairs is not None:
                timed = job.recipe(job.settings.nightly.model).learns.uses_time
                to_score = side_inputs.read_pairs(
                    job.scope, sides.pairs, job.side_options, lambda _: ratings.frame, timed=timed
                )
        with night.timed("evaluate"):
            everything = TrainingSet.of(ratings, catalogue=targets.catalogue)
            run, comparison = night.measure(source, everything)
            run = (judge := Judge(job.settings, store, everything, targets)).against_live(run)
        if run.status == PUBLISHED:
            run, model = night.produce(run, judge, to_score)
        night.draw(run, comparison, model)
        return replace(night.finish(replace(run, fingerprint=fingerprint), judge, table), out=out)
