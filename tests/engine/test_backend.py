"""What every backend must do. `--engine` and `--backend` choose which one this is."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from recsys_spark.engine.objects import PartitionedObjects, run_tasks


def values(frame):
    return sorted(row[0] for row in frame.collect())


def test_the_backend_is_the_one_that_was_asked_for(scope, request, engine):
    wanted = "sail" if engine == "sail" else request.config.getoption("backend")
    assert type(scope.backend).__name__.lower() == f"{wanted}backend"


def test_a_task_that_writes_as_it_reads_gets_every_row(scope):
    echoed = scope.backend.map_batches(scope.spark.range(0, 300_000, 1, 1), lambda batches: batches, "id long")
    assert tuple(echoed.agg(F.count("id"), F.sum("id")).first()) == (300_000, 300_000 * 299_999 // 2)


def test_a_cached_frame_is_computed_once(scope):
    cached = scope.cache(scope.spark.range(5).select(F.expr("uuid()")))
    assert values(cached) == values(cached)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_checkpoint_outlives_its_input(scope, tmp_path, rows):
    pd.DataFrame({"n": np.arange(rows)}).to_parquet(path := tmp_path / "in.parquet")
    held = scope.checkpoint(scope.spark.read.parquet(str(path)))
    path.unlink()
    assert (held.dtypes, values(held)) == ([("n", "bigint")], list(range(rows)))


@pytest.mark.parametrize("way", ["upload", "distribute"])
def test_the_drivers_rows_arrive_exactly(scope, way):
    table = pa.table({"n": [2**63 - 1, None], "text": ["é", ""]})
    frame = scope.upload([table[:1], table[1:]]) if way == "upload" else scope.backend.distribute(scope, table)
    assert {tuple(row) for row in frame.collect()} == {(2**63 - 1, "é"), (None, "")}


def test_tasks_get_a_broadcast_value_and_give_their_results_in_order(scope):
    shared = scope.broadcast(np.arange(5) ** 2)
    assert run_tasks(scope, 5, lambda number: shared()[number]) == [0, 1, 4, 9, 16]


def test_a_shuffle_brings_each_keys_objects_together(scope):
    def by_remainder(batches):
        return ((number % 3, number) for batch in batches for number in batch.column(0).to_pylist())

    objects = PartitionedObjects.make(scope, scope.spark.range(0, 10, 1, 4), by_remainder)
    combined = objects.combine(scope, 3, lambda _, parts: sorted(parts)).cached(scope)
    assert combined.collect() == combined.collect() == [(0, [0, 3, 6, 9]), (1, [1, 4, 7]), (2, [2, 5, 8])]


def test_objects_are_joined_in_one_order_however_they_arrive(scope):
    if scope.backend.shared_path(scope):
        pytest.skip("on one machine no task is run again")

    def joined(numbers):
        objects = PartitionedObjects.make(scope, scope.spark.range(0, 1, 1, 1), lambda _: [(0, n) for n in numbers])
        return objects.combine(scope, 1, lambda _, parts: list(parts)).collect()

    assert joined([1, 2, 3]) == joined([3, 1, 2])


def test_a_line_is_split_at_every_separator(scope):
    split = scope.backend.split(scope.spark.range(1), F.lit("a::::c"), "::")
    assert tuple(split.frame.select(split.count, *map(split.at, range(3))).first()) == (3, "a", "", "c")


def test_lines_are_written_in_order(scope, tmp_path):
    lines = (
        scope.spark.range(0, 50_000, 1, 4).select(F.col("id").cast("string").alias("line"), "id").orderBy(F.desc("id"))
    )
    scope.backend.write_lines("n", lines, str(tmp_path / "out"))
    assert (tmp_path / "out").read_text().split() == ["n", *map(str, reversed(range(50_000)))]


@pytest.mark.only("sail")
def test_a_panic_in_a_tasks_input_fails_the_query_and_is_not_taken_for_no_rows(spark, scope, tmp_path):
    spark.range(0, 2, 1, 1).select(F.lit(1).alias("constant")).write.parquet(str(tmp_path / "in"))
    panicking = spark.read.parquet(str(tmp_path / "in")).select(F.xxhash64("constant"))
    with pytest.raises(Exception, match="Sail failed"):
        PartitionedObjects.make(scope, panicking, lambda batches: [(0, sum(map(len, batches)))]).collect()


@pytest.mark.only("spark")
def test_a_missing_value_is_uploaded_as_null_with_arrow_off(scope):
    key = "spark.sql.execution.arrow.pyspark.enabled"  # off by default on Spark 3.5
    scope.on_close(partial(scope.spark.conf.set, key, scope.spark.conf.get(key)))
    scope.spark.conf.set(key, "false")
    frame = scope.upload([pa.table({"id": ["a", None], "rating": [1.5, None]})])
    assert set(map(tuple, frame.collect())) == {("a", 1.5), (None, None)}
