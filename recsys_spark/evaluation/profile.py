"""Works out what the report draws."""

import json
from collections.abc import Mapping
from operator import itemgetter

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.frames import union
from recsys_spark.evaluation.comparison import Fold
from recsys_spark.fitting.ranker import Ranker
from recsys_spark.models.model import Model
from recsys_spark.ranking.index import Listable
from recsys_spark.ranking.lists import Targets, top_lists
from recsys_spark.read import ids
from recsys_spark.read.catalogue import titled
from recsys_spark.results import Profile, Row
from recsys_spark.schema import BIAS, HELD_OUT, IDS, ITEM, PREDICTION, RANK, RATING, SUPPORT, TITLE, USER
from recsys_spark.settings import Ranking

RATING_STEPS, PREDICTION_STEPS, BIAS_STEPS = 200, 20, 40
EXTREMES, SAMPLE_USERS, SAMPLE_LIST = 8, 3, 5
MOST_RATINGS_FOR_SAMPLES = 1_000_000  # above this, sample lists are not worth a ranker of their own
MOST_WORKED_USERS, MOST_WORKED_ITEMS = 12, 30


def _step(value: Column, low: float, high: float, steps: int) -> Column:
    """Not by `round`, which in Spark goes through a decimal."""
    return F.rint((value - low) / ((high - low) or 1.0) * steps).cast("int")


def _records(frame: DataFrame) -> list[Row]:
    return [row.asDict() for row in frame.collect()]


def _together(frames: Mapping[str, DataFrame]) -> dict[str, list[Row]]:
    """The rows of several small frames, from one job."""
    tagged = union(
        [
            frame.select(F.lit(name).alias("part"), F.to_json(F.struct(*frame.columns)).alias("row"))
            for name, frame in frames.items()
        ]
    )
    rows = tagged.collect()
    return {name: [json.loads(row.row) for row in rows if row.part == name] for name in frames}


def _histogram(frame: DataFrame, value: Column, span: tuple[float, float], steps: int, **more: Column) -> DataFrame:
    columns = {"count": F.count("*"), **more}
    return frame.groupBy(_step(value, *span, steps).alias("step")).agg(*[c.alias(n) for n, c in columns.items()])


def _sample_lists(fold: Fold, model: Model, ranker: Ranker | None) -> list[Row]:
    ratings, users = fold.training.ratings, model.learned.users
    with_room = users.where(F.col(SUPPORT) < model.facts[ITEM].count)
    chosen = with_room.orderBy(F.xxhash64(ids.key(users, USER))).limit(SAMPLE_USERS).select(USER)
    if ranker is None:
        return []
    with model.scope.child() as scope:
        ranking = Ranking(top=SAMPLE_LIST)
        listable, seen = Listable.of(model, ranker, None, ranking), ratings.with_times(ratings.frame)
        lists = top_lists(scope, model, listable, seen, 0, ranking, Targets(chosen))
        shown = titled(lists, fold.training.catalogue).select(F.col(USER).cast("string"), RANK, TITLE, PREDICTION)
        return sorted(_records(shown), key=lambda row: (row[USER], row[RANK]))


def _working(fold: Fold, model: Model) -> list[Row]:
    """Every cell of a matrix small enough to check by hand."""
    users, items = fold.training.users.count_with_held_out, fold.training.items.count_with_held_out
    if users > MOST_WORKED_USERS or items > MOST_WORKED_ITEMS:
        return []
    rows = fold.rows
    grid = rows.select(USER).distinct().crossJoin(rows.select(ITEM).distinct()).join(rows, list(IDS), "left")
    parts = model.join(grid)
    values = parts.terms | {"unclamped": parts.unclamped, PREDICTION: parts.prediction}
    cells = parts.frame.select(*IDS, RATING, HELD_OUT, *[value.alias(name) for name, value in values.items()])
    return _records(ids.ordered(titled(cells, fold.training.catalogue), ITEM, USER))


def profile(fold: Fold, name: str, ranker: Ranker | None) -> Profile:
    if ranker is None and fold.training.count <= MOST_RATINGS_FOR_SAMPLES:
        ranker = Ranker.learn(fold.training)
    model, ratings, rating, bias = fold.models[name], fold.training.ratings, F.col(RATING), F.col(BIAS)
    sides, items = {"user_biases": model.learned.users, "item_biases": model.learned.items}, model.facts[ITEM]
    # One enthusiast's five stars would otherwise head the list.
    fewest = min(20, max(1, model.rating_count // items.count // 2))
    known = titled(model.learned.items.where(F.col(SUPPORT) >= fewest), fold.training.catalogue)
    known = known.select(TITLE, BIAS, SUPPORT)
    shown = max(1, min(EXTREMES, items.count // 2))
    parts = model.join(fold.rows.where(F.col(HELD_OUT)))
    predicted = {"predicted": F.avg(parts.prediction), "actual": F.avg(rating), "spread": F.stddev_pop(rating)}
    found = _together(
        {
            "ratings": _histogram(
                ratings.frame, rating, (ratings.low, ratings.high), RATING_STEPS, rating=F.avg(rating)
            ),
            "calibration": _histogram(parts.frame, parts.prediction, model.scale, PREDICTION_STEPS, **predicted),
            "highest": known.orderBy(bias.desc(), TITLE).limit(shown),
            "lowest": known.orderBy(bias, TITLE).limit(shown),
            **{key: side.agg(F.min(bias).alias("low"), F.max(bias).alias("high")) for key, side in sides.items()},
        }
    )
    ranges = {key: (found[key][0]["low"], found[key][0]["high"]) for key in sides}
    found |= _together({key: _histogram(side, bias, ranges[key], BIAS_STEPS) for key, side in sides.items()})
    for key, (low, high) in ranges.items():
        width = (high - low) / BIAS_STEPS
        found[key] = [row | {BIAS: low + row["step"] * width, "width": width} for row in found[key]]
    return Profile(
        name,
        model.mean,
        list(model.scale),
        **{key: sorted(found[key], key=itemgetter("step")) for key in ("ratings", "calibration", *sides)},
        fewest_ratings=fewest,
        highest=sorted(found["highest"], key=lambda row: (-row[BIAS], row[TITLE])),
        lowest=sorted(found["lowest"], key=itemgetter(BIAS, TITLE)),
        lists=_sample_lists(fold, model, ranker),
        working=_working(fold, model),
    )
