"""Spark MLlib's ALS at rank 32 and 10 sweeps.

Usage: mllib.py train RATINGS MODEL  or  mllib.py recommend MODEL OUT  or  mllib.py evaluate TRAIN TEST
"""

import json
import sys

from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
action, first, second = sys.argv[1:]
als = ALS(rank=32, maxIter=10, regParam=0.1, userCol="userId", itemCol="movieId", ratingCol="rating", seed=0)

if action == "train":
    als.fit(spark.read.parquet(first)).write().overwrite().save(second)
elif action == "recommend":
    ALSModel.load(first).recommendForAllUsers(10).write.parquet(second)
else:  # a pair that ALS cannot score gets the mean, so that no row is dropped
    train, test = (
        spark.read.parquet(path).withColumn("movieId", F.col("movieId").cast("int")) for path in (first, second)
    )
    mean, low, high = train.agg(F.avg("rating"), F.min("rating"), F.max("rating")).collect()[0]
    prediction = F.least(F.lit(high), F.greatest(F.lit(low), F.nanvl("prediction", F.lit(mean))))
    rmse = als.fit(train).transform(test).agg(F.sqrt(F.avg((prediction - F.col("rating")) ** 2))).collect()[0][0]
    print(json.dumps({"rmse": rmse}))
spark.stop()
