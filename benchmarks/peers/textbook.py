"""The baseline as people write it in PySpark. It checks nothing.  Usage: textbook.py RATINGS"""

import json
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
path = sys.argv[1]
if ".csv" in path:
    ratings = spark.read.csv(path, header=True, schema="userId long, movieId long, rating double, timestamp long")
else:
    ratings = spark.read.parquet(path)

train, test = ratings.select("userId", "movieId", "rating").randomSplit([0.8, 0.2], seed=0)
train.cache()
test.cache()
mean, low, high = train.agg(F.avg("rating"), F.min("rating"), F.max("rating")).collect()[0]
users = train.groupBy("userId").agg((F.avg("rating") - mean).alias("user_bias"))
items = train.groupBy("movieId").agg((F.avg("rating") - mean).alias("item_bias"))
baseline = F.least(F.lit(high), F.greatest(F.lit(low), mean + F.col("user_bias") + F.col("item_bias")))

result = {}
for name, side in {"train": train, "test": test}.items():
    joined = side.join(users, "userId", "left").join(items, "movieId", "left").fillna(0.0)
    result[f"mean_{name}"] = side.agg(F.sqrt(F.avg((F.col("rating") - mean) ** 2))).collect()[0][0]
    result[f"baseline_{name}"] = joined.agg(F.sqrt(F.avg((F.col("rating") - baseline) ** 2))).collect()[0][0]
print(json.dumps({"rmse": result["baseline_test"], **result}))
spark.stop()
