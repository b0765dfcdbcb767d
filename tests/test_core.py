"""Each step of the baseline, on rows that can be checked in the head."""

import math

from chispa import assert_approx_df_equality
from pyspark.sql import functions as F

from recsys_spark import core


def assert_rows(actual, rows, schema):
    expected = actual.sparkSession.createDataFrame(rows, schema)
    assert_approx_df_equality(
        actual, expected, 1e-12, ignore_row_order=True, ignore_nullable=True, allow_nan_equality=True
    )


MEANS = [("a", 2, 4.5), ("b", 1, 1.5)], "user_id string, support long, average double"


def test_mean_ratings_count_and_average_each_ids_ratings(spark):
    ratings = spark.createDataFrame([("a", 5.0), ("a", 4.0), ("b", 1.5), ("b", None)], "user_id string, rating double")
    assert_rows(core.mean_ratings(ratings, by="user_id"), *MEANS)


def test_the_global_mean_weighs_each_rating_once(spark):
    assert_rows(
        spark.createDataFrame(*MEANS).agg(core.global_mean().alias("mean")), [((5 + 4 + 1.5) / 3,)], "mean double"
    )


def test_a_bias_is_the_distance_from_the_global_mean(spark):
    actual = core.mean_offsets(spark.createDataFrame(*MEANS), by="user_id", global_mean=3.5)
    assert_rows(actual, [("a", 2, 4.5 - 3.5), ("b", 1, 1.5 - 3.5)], "user_id string, support long, offset double")


def test_the_join_keeps_every_pair_and_an_unknown_id_has_no_bias(spark):
    pairs = spark.createDataFrame([("a",), ("a",), ("new",)], "user_id string")
    biases = spark.createDataFrame([("a", 1.0), ("b", -2.0)], "user_id string, bias double")
    actual = core.join_back(pairs, biases, by="user_id").withColumn("bias", core.bias_or(F.col("bias")))
    assert_rows(actual, [("a", 1.0), ("a", 1.0), ("new", 0.0)], "user_id string, bias double")


def test_the_clamp_keeps_to_the_scale_and_hides_no_null_or_nan(spark):
    rows = spark.createDataFrame(list(enumerate([0.5, 3.0, 5.5, None])), "n long, x double")
    rows = rows.unionByName(spark.range(4, 5).select(F.col("id").alias("n"), F.lit(math.nan).alias("x")))
    *numbers, nan = rows.withColumn("x", core.clamp(F.col("x"), 1.0, 5.0)).orderBy("n").collect()
    assert_rows(spark.createDataFrame(numbers, rows.schema), list(enumerate([1.0, 3.0, 5.0, None])), rows.schema)
    assert math.isnan(nan.x)


def test_rmse_is_the_root_of_the_mean_over_all_rows(spark):
    groups = spark.createDataFrame([(1.0 + 4.0, 2), (4.0, 1)], "squared double, n long")
    assert_rows(groups.agg(core.rmse(F.col("squared"), F.col("n")).alias("rmse")), [(math.sqrt(3),)], "rmse double")
