"""Spark MLlib's ALS at rank 32 and 10 sweeps.

Usage: mllib.py evaluate RATINGS [--test TEST | --save MODEL]  or  mllib.py recommend MODEL OUT
"""

import json
import sys

from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
action, source, *rest = sys.argv[1:]
als = ALS(rank=32, maxIter=10, regParam=0.1, userCol="userId", itemCol="movieId", ratingCol="rating", seed=0)


def report(model: ALSModel, train: DataFrame, test: DataFrame) -> None:
    """A pair that ALS cannot score gets the mean, so that no row is dropped."""
    mean, low, high = train.agg(F.avg("rating"), F.min("rating"), F.max("rating")).collect()[0]
    prediction = F.least(F.lit(high), F.greatest(F.lit(low), F.nanvl("prediction", F.lit(mean))))
    rmse = model.transform(test).agg(F.sqrt(F.avg((prediction - F.col("rating")) ** 2))).collect()[0][0]
    print(json.dumps({"rmse": rmse}))


if action == "recommend":
    ALSModel.load(source).recommendForAllUsers(10).write.mode("overwrite").parquet(rest[0])
else:
    ratings = spark.read.parquet(source).select("userId", "movieId", "rating")
    if rest[:1] == ["--test"]:
        train, test = ratings, spark.read.parquet(rest[1])
    else:  # the rows that recsys-spark holds out by default
        draw = F.pmod(F.xxhash64(F.lit(0).cast("long"), "userId", "movieId"), F.lit(2**32))
        train, test = ratings.where(draw >= round(0.2 * 2**32)), ratings.where(draw < round(0.2 * 2**32))
    fitted = als.fit(train)
    report(fitted, train, test)
    if rest[:1] == ["--save"]:  # a second or two, which spares a second fit
        fitted.save(rest[1])
