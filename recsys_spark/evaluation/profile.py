"""The aggregates that the report draws. None grows with the number of ratings."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.evaluation.comparison import Fold
from recsys_spark.io import ids
from recsys_spark.models.model import Model, Parameters
from recsys_spark.models.ranking import Ranking, top_lists
from recsys_spark.schema import BIAS, HELD_OUT, IDS, ITEM, PREDICTION, RANK, RATING, SUPPORT, TITLE, USER, Json

RATING_STEPS, PREDICTION_STEPS, BIAS_STEPS = 200, 20, 40
EXTREMES, SAMPLE_USERS, SAMPLE_LIST = 8, 3, 5
MOST_WORKED_USERS, MOST_WORKED_ITEMS = 12, 30


def _step(value: Column, low: float, high: float, steps: int) -> Column:
    return F.round((value - low) / ((high - low) or 1.0) * steps).cast("int")


def _records(frame: DataFrame) -> list[Json]:
    return [row.asDict() for row in frame.collect()]


def _biases(side: Parameters) -> list[Json]:
    low, high = side.frame.agg(F.min(BIAS), F.max(BIAS)).collect()[0]
    steps = side.frame.groupBy(_step(F.col(BIAS), low, high, BIAS_STEPS).alias("step")).count().collect()
    width = (high - low) / BIAS_STEPS
    return [{"bias": low + step * width, "width": width, "count": count} for step, count in sorted(steps)]


def _titled(frame: DataFrame, catalogue: DataFrame | None) -> DataFrame:
    own = F.col(ITEM).cast("string")
    if catalogue is None or TITLE not in catalogue.columns:
        return frame.withColumn(TITLE, own)
    titles = ids.converted(catalogue, ITEM, ids.inner_type(frame.schema[ITEM].dataType))
    return frame.join(titles, ITEM, "left").withColumn(TITLE, F.coalesce(F.col(TITLE), own))


def _extremes(model: Model, catalogue: DataFrame | None) -> Json:
    side = model.item_side
    # One enthusiast's five stars would otherwise head the list.
    fewest = min(20, max(1, model.rating_count // side.count // 2))
    items = _titled(side.frame.where(F.col(SUPPORT) >= fewest), catalogue).select(TITLE, BIAS, SUPPORT)
    shown = max(1, min(EXTREMES, side.count // 2))
    return {
        "fewest_ratings": fewest,
        "highest": _records(items.orderBy(F.desc(BIAS), TITLE).limit(shown)),
        "lowest": _records(items.orderBy(BIAS, TITLE).limit(shown)),
    }


def _sample_lists(fold: Fold, model: Model, catalogue: DataFrame | None) -> list[Json]:
    ratings, side = fold.training.ratings, model.user_side
    with_room = side.frame.where(F.col(SUPPORT) < model.item_side.count)
    with model.work.child() as work:
        users = work.keep(with_room.orderBy(F.xxhash64(ids.key(side.frame, USER))).limit(SAMPLE_USERS).select(USER))
        if users.head() is None:
            return []
        lists = top_lists(work, model, ratings.frame, 0, Ranking(top=SAMPLE_LIST), users=users)
        shown = _titled(lists, catalogue).select(F.col(USER).cast("string"), RANK, TITLE, PREDICTION)
        return sorted(_records(shown), key=lambda row: (row[USER], row[RANK]))


def _working(fold: Fold, model: Model, catalogue: DataFrame | None) -> list[Json] | None:
    """Every cell of a matrix small enough to check by hand."""
    users, items = fold.training.users.count_with_held_out, fold.training.items.count_with_held_out
    if users > MOST_WORKED_USERS or items > MOST_WORKED_ITEMS:
        return None
    rows = fold.rows.select(*IDS, RATING, HELD_OUT)
    grid = rows.select(USER).distinct().crossJoin(rows.select(ITEM).distinct()).join(rows, list(IDS), "left")
    joined, parts = model.join(grid)
    values = {name: getattr(parts, name) for name in ("user_bias", "item_bias", "factor_term", "unclamped", PREDICTION)}
    cells = joined.select(*IDS, RATING, HELD_OUT, *[value.alias(name) for name, value in values.items()])
    return _records(ids.ordered(_titled(cells, catalogue), ITEM, USER))


def profile(fold: Fold, name: str, catalogue: DataFrame | None) -> Json:
    model, ratings = fold.models[name], fold.training.ratings
    rating = F.col(RATING)
    steps = ratings.frame.groupBy(_step(rating, ratings.low, ratings.high, RATING_STEPS).alias("step"))
    joined, parts = model.join(fold.rows.where(F.col(HELD_OUT)).select(*IDS, RATING))
    tested = joined.select(rating, parts.prediction.alias(PREDICTION))
    by_prediction = tested.groupBy(_step(F.col(PREDICTION), *model.scale, PREDICTION_STEPS).alias("step")).agg(
        F.avg(PREDICTION).alias("predicted"),
        F.avg(rating).alias("actual"),
        F.stddev_pop(rating).alias("spread"),
        F.count("*").alias("count"),
    )
    return {
        "model": name,
        "mean": model.mean,
        "scale": list(model.scale),
        "ratings": sorted(
            _records(steps.agg(F.avg(rating).alias(RATING), F.count("*").alias("count"))), key=lambda row: row["step"]
        ),
        "calibration": sorted(_records(by_prediction), key=lambda row: row["step"]),
        "user_biases": _biases(model.user_side),
        "item_biases": _biases(model.item_side),
        "extremes": _extremes(model, catalogue),
        "lists": _sample_lists(fold, model, catalogue),
        "working": _working(fold, model, catalogue),
    }
