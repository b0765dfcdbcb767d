"""evaluate: fit on one side of a split, and measure on both."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import report
from recsys_spark.evaluation import splits
from recsys_spark.evaluation.comparison import Comparison, Trial, compare
from recsys_spark.evaluation.profile import profile
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.progress import log
from recsys_spark.read import side_inputs
from recsys_spark.read.ratings import Ratings, read_ratings
from recsys_spark.read.sources import Input
from recsys_spark.results import Evaluation, ImplicitResult, SplitSummary
from recsys_spark.runs import Run
from recsys_spark.schema import IDS
from recsys_spark.workflows.job import Job, label


def _given_test(job: Job, ratings: Ratings, test: Input, *, timed: bool) -> DataFrame:
    options = side_inputs.for_other_files(job.settings.input, like_ratings=True)
    if not side_inputs.has_ratings(job.scope, test, options):
        rows = splits.with_test_pairs(
            ratings, side_inputs.read_pairs(job.scope, test, options, lambda _: ratings.frame).frame
        )
        return ratings.with_times(rows) if timed else rows
    held_out = read_ratings(job.scope, test, options, strict=False)
    if held_out.rejected or held_out.missing:
        log.warning("Rows of %s with no usable rating: %s", label(test), f"{held_out.rejected + held_out.missing:,}")
    return splits.with_rated_test(ratings, held_out, timed=timed)


def page(result: Evaluation, comparison: Comparison, ranker: Ranker | None, earlier: list[Run] | None = None) -> str:
    from recsys_spark.report.page import render  # which needs the extra

    log.info("Drawing the report")
    # The mean has no biases or lists of its own to show, even when nothing beats it.
    shown = min(comparison.models, key=lambda name: (name == "mean", comparison.models[name].test.rmse), default=None)
    return render(result, profile(comparison.first, shown, ranker) if shown else None, earlier or [])


def evaluate(
    job: Job, source: Input, *, test: Input | None, rank: bool, report_file: str | None, items: Input | None
) -> Evaluation:
    settings, recipes = job.settings, list(map(job.recipe, job.settings.evaluate.models))
    ranking = settings.recommend if rank or settings.input.implicit else None
    if report_file:
        report.require()
    output, ratings = job.output(report_file, "page") if report_file else None, job.ratings(source)
    if test is None:
        folds, split = splits.folds_of(ratings, settings.split)
    else:
        timed = ranking is not None or any(recipe.learns.uses_time for recipe in recipes)
        folds, split = [_given_test(job, ratings, test, timed=timed)], SplitSummary("file", file=label(test))
    is_by_time = split.kind == "time" or bool(ranking and split.kind == "file" and splits.is_later(folds[0]))
    found = compare(Trial(ratings, folds, is_by_time, job.catalogue(items, ratings.frame), ranking), recipes)
    counts = [found.first.training.users.count_with_held_out, found.first.training.items.count_with_held_out]
    if test is not None:  # whose rows may bring ids of their own
        counts = list(ratings.frame.agg(*[F.count_distinct(name) for name in IDS]).collect()[0])
    result = Evaluation(
        engine=job.scope.backend.name,
        source=label(source),
        input=ratings.summary(*counts),
        split=split,
        models=found.models,
        implicit=None if found.models else {found.best: ImplicitResult(found.lists[found.best])},
        best=found.best,
        popularity=found.lists.get("popularity"),
        trending=found.lists.get("trending"),
        top=ranking.top if ranking else None,
        report=report_file,
    )
    if output:
        output.write_text(page(result, found, found.first.models[found.best].ranker))
    return result
