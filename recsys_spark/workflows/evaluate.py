"""evaluate: fit on one side of a split, and measure on both."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import report
from recsys_spark.evaluation import splits
from recsys_spark.evaluation.comparison import Comparison, compare
from recsys_spark.evaluation.profile import profile
from recsys_spark.io import lists
from recsys_spark.io.ratings import Ratings, read_ratings
from recsys_spark.progress import log
from recsys_spark.schema import IDS, Json
from recsys_spark.workflows.job import Job


def _given_test(job: Job, ratings: Ratings, test: str) -> DataFrame:
    options = lists.for_other_files(job.settings.input, like_ratings=True)
    if not lists.has_ratings(job.work, test, options):
        return splits.with_test_pairs(
            ratings, lists.read_pairs(job.work, test, options, dict.fromkeys(IDS, ratings.frame)).frame
        )
    held_out = read_ratings(job.work, test, options, strict=False)
    if held_out.rejected or held_out.missing:
        log.warning("Rows of %s with no usable rating: %s", test, f"{held_out.rejected + held_out.missing:,}")
    return splits.with_rated_test(ratings, held_out)


def page(result: Json, comparison: Comparison, catalogue: DataFrame | None) -> str:
    log.info("Drawing the report")
    # The mean has no biases or lists of its own to show, even when nothing beats it.
    shown = min(comparison.models, key=lambda name: (name == "mean", comparison.models[name]["test"]["rmse"]))
    return report.render(result, profile(comparison.folds[0], shown, catalogue))


def evaluate(
    job: Job, source: str, *, test: str | None, rank: bool, report_file: str | None, items: str | None
) -> Json:
    settings = job.settings
    output = job.output(report_file, "page") if report_file else None
    ratings, others = job.ratings(source), lists.for_other_files(settings.input)
    catalogue = lists.read_catalogue(job.work, items, others, None, ratings.frame) if items else None
    folds, split = (
        ([_given_test(job, ratings, test)], {"kind": "file", "file": test}) if test else settings.split.apply(ratings)
    )
    recipes = [settings.models[name] for name in settings.evaluate.models]
    comparison = compare(ratings, folds, recipes, settings.recommend if rank else None)
    training = comparison.folds[0].training
    counts = [training.users.count_with_held_out, training.items.count_with_held_out]
    if test:  # whose rows may bring ids of their own
        counts = list(ratings.frame.agg(*[F.count_distinct(name) for name in IDS]).collect()[0])
    result = {"source": source, "input": ratings.summary(*counts), "split": split, **comparison.to_json()}
    result |= {"top": settings.recommend.top} if rank else {}
    if output:
        output.write_text(page(result, comparison, catalogue))
        result["report"] = report_file
    return result
