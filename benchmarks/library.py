"""A command's work through the library.  Usage: library.py ENGINE HEAP COMMAND ARGUMENTS..."""

import argparse

import recsys_spark as rs
from recsys_spark.models import MODELS

parser = argparse.ArgumentParser()
for name in ("engine", "heap", "command"):
    parser.add_argument(name)
parser.add_argument("paths", nargs="+")
for name in ("--model", "--out", "--ratings"):
    parser.add_argument(name)
parser.add_argument("--lists", action="store_true")
given = parser.parse_args()
spark = rs.session(given.engine, memory=given.heap)

if given.command == "evaluate":
    train, test = rs.random_split(rs.read_ratings(spark, given.paths[0]))
    model = MODELS[given.model]().fit(train)
    rs.evaluate(model, train), rs.evaluate(model, test)
elif given.command == "train":
    MODELS[given.model]().fit(rs.read_ratings(spark, given.paths[0]), lists=given.lists).save(given.out)
elif given.command == "score":
    rs.load_model(spark, given.paths[0]).predict(spark.read.parquet(given.paths[1])).write.parquet(given.out)
elif given.command == "similar":
    rs.similar(rs.load_model(spark, given.paths[0])).write.parquet(given.out)
elif given.command == "nightly":
    rs.run_nightly(given.paths[0], given.out)
else:
    rs.recommend(rs.load_model(spark, given.paths[0]), spark.read.parquet(given.ratings)).write.parquet(given.out)
