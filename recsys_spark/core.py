"""The baseline, step by step. Every command runs these very functions.

    prediction = clamp(mean + user bias + item bias),  where  bias = that id's mean rating - mean

They return lazy frames and columns, so that a caller can fit several into one pass over the ratings.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.schema import AVERAGE, OFFSET, RATING, SUPPORT


def mean_ratings(ratings: DataFrame, *more: Column, by: str) -> DataFrame:
    """One row for each user, or each item: how many ratings it has, and their mean."""
    return ratings.groupBy(by).agg(F.count(RATING).alias(SUPPORT), F.avg(RATING).alias(AVERAGE), *more)


def global_mean() -> Column:
    """The mean of all the ratings, as an aggregate of `mean_ratings`."""
    return F.sum(F.col(AVERAGE) * F.col(SUPPORT)) / F.nullif(F.sum(SUPPORT), F.lit(0))


def mean_offsets(means: DataFrame, *, by: str, global_mean: float) -> DataFrame:
    """How far each id's mean rating is from the global mean. These are the baseline's biases."""
    return means.select(by, SUPPORT, (F.col(AVERAGE) - global_mean).alias(OFFSET))


def join_back(pairs: DataFrame, learned: DataFrame, *, by: str) -> DataFrame:
    """Every pair, with what was learned about its user or its item: NULL for an id that was not in training."""
    return pairs.join(learned, by, "left")


def bias_or(bias: Column, *, unknown: float = 0.0) -> Column:
    return F.coalesce(bias, F.lit(unknown))


def clamp(prediction: Column, low: float, high: float) -> Column:
    # Adding `0 * prediction` keeps a NULL or NaN visible, which least and greatest would turn into a rating.
    return F.least(F.lit(high), F.greatest(F.lit(low), prediction)) + 0 * prediction


def rmse(squared_error: Column, rows: Column) -> Column:
    """The root mean squared error, as an aggregate of groups that each sum the squared errors of some `rows`."""
    return F.sqrt(F.sum(squared_error) / F.sum(rows))
