"""evaluate: fit on one side of a split, and measure on both."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import report
from recsys_spark.evaluation import splits
from recsys_spark.evaluation.comparison import Comparison, compare
from recsys_spark.evaluation.profile import profile
from recsys_spark.progress import log
from recsys_spark.read import side_inputs
from recsys_spark.read.ratings import Ratings, read_ratings
from recsys_spark.read.sources import Input
from recsys_spark.results import Evaluation, Run, SplitSummary
from recsys_spark.schema import IDS
from recsys_spark.workflows.job import Job, label


def _given_test(job: Job, ratings: Ratings, test: Input) -> DataFrame:
    options = side_inputs.for_other_files(job.settings.input, like_ratings=True)
    if not side_inputs.has_ratings(job.scope, test, options):
        pairs = side_inputs.read_pairs(job.scope, test, options, lambda _: ratings.frame)
        return splits.with_test_pairs(ratings, pairs.frame)
    held_out = read_ratings(job.scope, test, options, strict=False)
    if held_out.rejected or held_out.missing:
        log.warning("Rows of %s with no usable rating: %s", label(test), f"{held_out.rejected + held_out.missing:,}")
    return splits.with_rated_test(ratings, held_out)


def page(
    result: Evaluation, comparison: Comparison, catalogue: DataFrame | None, earlier: list[Run] | None = None
) -> str:
    log.info("Drawing the report")
    # The mean has no biases or lists of its own to show, even when nothing beats it.
    shown = min(comparison.models, key=lambda name: (name == "mean", comparison.models[name].test.rmse))
    from recsys_spark.report.page import render  # which needs the extra

    return render(result, profile(comparison.folds[0], shown, catalogue), earlier or [])


def evaluate(
    job: Job, source: Input, *, test: Input | None, rank: bool, report_file: str | None, items: Input | None
) -> Evaluation:
    settings = job.settings
    if report_file:
        report.require()
    output = job.output(report_file, "page") if report_file else None
    ratings = job.ratings(source)
    catalogue = job.catalogue(items, ratings.frame)
    if test is None:
        folds, split = splits.folds_of(ratings, settings.split)
    else:
        folds, split = [_given_test(job, ratings, test)], SplitSummary("file", file=label(test))
    recipes = [settings.models[name] for name in settings.evaluate.models]
    comparison = compare(ratings, folds, recipes, settings.recommend if rank else None)
    training = comparison.folds[0].training
    counts = [training.users.count_with_held_out, training.items.count_with_held_out]
    if test is not None:  # whose rows may bring ids of their own
        counts = list(ratings.frame.agg(*[F.count_distinct(name) for name in IDS]).collect()[0])
    result = Evaluation(
        engine=job.scope.backend.name,
        source=label(source),
        input=ratings.summary(*counts),
        split=split,
        models=comparison.models,
        best=comparison.best,
        popularity=comparison.models["mean"].test.lists,  # the mean likes every item equally
        top=settings.recommend.top if rank else None,
        report=report_file,
    )
    if output:
        output.write_text(page(result, comparison, catalogue))
    return result
