"""Tables in and out, where the engine needs no further jar."""

import json
import uuid

import pytest

import recsys_spark as rs
from tests.support import EXAMPLE, EXAMPLE_TEST, FIXTURES, synthetic

BASELINE = FIXTURES / "format-1/baseline"


@pytest.fixture(
    params=[
        "catalog",
        pytest.param("delta", marks=pytest.mark.only("sail")),
        pytest.param("iceberg", marks=pytest.mark.only("sail")),
    ]
)
def table(request, tmp_path):
    """What to write to, and what to read it by."""
    if request.param == "catalog":
        return (f"table:t{uuid.uuid4().hex}",) * 2
    return f"table:{request.param}.`{tmp_path}/t`", tmp_path / "t"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Sail keeps its tables below the working folder


def test_a_tables_rows_are_replaced_only_when_asked(spark, run, table):
    target, source = table
    assert run("score", BASELINE, EXAMPLE, "--out", target).json["rows"] == 30
    assert "--overwrite" in run("score", BASELINE, EXAMPLE_TEST, "--out", target).error
    assert run("score", BASELINE, EXAMPLE_TEST, "--out", target, "--overwrite").json["rows"] == 5
    assert rs.read_ratings(spark, source).count() == 5
    assert "input" in run("score", BASELINE, source, "--out", target, "--overwrite").error


def test_a_failed_write_leaves_a_tables_rows(spark, table):
    rs.write_table(spark.range(3).selectExpr("id AS user", "id AS item", "id AS rating"), table[0])
    broken = spark.range(9).selectExpr("id AS user", "id AS item", "if(id > 5, raise_error('broken'), id) AS rating")
    with pytest.raises(rs.InputError, match="broken"):
        rs.write_table(broken, table[0], overwrite=True)
    assert rs.read_ratings(spark, table[1]).count() == 3


@pytest.mark.slow
def test_nightly_publishes_to_a_table_and_rollback_puts_the_rows_back(spark, run, table, tmp_path):
    def night(ratings, root="root"):
        ratings.to_parquet("r.parquet")
        return run(
            "nightly",
            "r.parquet",
            "--pairs=r.parquet",
            "--top=0",
            "--model=baseline",
            "--out",
            root,
            "--publish",
            table[0],
        )

    def rows():
        return rs.read_ratings(spark, table[1]).count()

    ratings = synthetic()
    assert (night(ratings.head(880)).status, night(ratings).status, rows()) == (0, 0, 900)
    assert (night(ratings.head(500)).status, rows()) == (3, 900)
    assert "--overwrite" in night(ratings, "another-root").error
    assert (run("rollback", "root").status, rows()) == (0, 880)


@pytest.mark.only("sail")
@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_no_path_or_pattern_reads_a_tables_deleted_rows(spark, run, tmp_path, kind):
    for rows in (900, 100):
        rs.write_table(synthetic().head(rows), f"table:{kind}.`{tmp_path}/lake/t`", overwrite=True)
    assert rs.read_ratings(spark, tmp_path / "lake/t").count() == 100
    part = next((tmp_path / "lake").rglob("part-*.parquet"))
    for way in ("lake", "lake/**/*.parquet", f"{part.parent}/*.parquet", part):
        assert "deleted rows" in run("evaluate", way).error


def test_uncommitted_files_are_not_read(spark, write, tmp_path):
    for name in ("sink/a.csv", "sink/orphan.csv", "job/day=1/a.csv", "job/_temporary/0/a.csv"):
        write(f"user,item,rating\n{name},x,4\n", name)
    write("v1\n" + json.dumps({"path": f"file://{tmp_path}/sink/a.csv", "action": "add"}), "sink/_spark_metadata/0")
    for source in ("sink", "sink/*.csv", "job", "job/**/*.csv"):
        assert [row.user_id[-6:] for row in rs.read_ratings(spark, source).collect()] == ["/a.csv"], source


@pytest.mark.only("spark")
def test_a_table_format_with_no_connector_is_named(run, tmp_path):
    (tmp_path / "t/_delta_log").mkdir(parents=True)
    assert "no connector for delta" in run("evaluate", tmp_path / "t").error
    assert "no connector for delta" in run("score", BASELINE, "--all-pairs", "--out", "table:delta.`new`").error


def test_a_tables_name_is_never_sql(run):
    assert "not the name of a table" in run("score", BASELINE, "--all-pairs", "--out", "table:t; DROP TABLE u").error
