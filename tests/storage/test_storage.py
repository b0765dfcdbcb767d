import io
import json
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyspark
import pytest

from tests.support import COMMAND, EXAMPLE, EXAMPLE_TEST, PROJECT, SPARK_BIN, own_environment

pytestmark = [pytest.mark.storage, pytest.mark.slow]


@pytest.fixture
def lake(minio):
    store, config = minio
    store.delete_dir_contents("lake", missing_dir_ok=True)
    for path in (EXAMPLE, EXAMPLE_TEST):
        with store.open_output_stream(f"lake/in/{path.name}") as file:
            file.write(path.read_bytes())
    return store, config


def text(store, path):
    return store.open_input_stream(path).read().decode()


RATINGS, PAIRS, MODEL, ROOT = (f"s3a://lake/{name}" for name in ("in/ratings.csv", "in/test.csv", "model", "root"))
NIGHTLY = ["nightly", RATINGS, "--pairs", PAIRS, "--out", ROOT, "--keep=2"]


def test_every_command_on_s3(commands, lake):
    store, config = lake
    for user in range(12):
        pd.DataFrame({"user": user, "item": [1, 2], "rating": 3}).to_parquet(f"lake/many/{user}", filesystem=store)
    many, *good, folder, bucket, shown, rolled_back = commands(
        config,
        ["train", "s3a://lake/many", "--out", MODEL, "--model=mean"],
        ["train", "s3://lake/in/rat*.csv", "--out", MODEL, "--overwrite"],
        ["score", MODEL, PAIRS, "--out", "s3a://lake/scores"],
        *[["recommend", MODEL, "--ratings", RATINGS, "--out", "s3a://lake/lists.csv", "--overwrite"]] * 2,
        *[[*NIGHTLY, "--model", model] for model in ("mean", "mean", "baseline")],
        ["score", MODEL, PAIRS, "--out", "s3a://lake/scores", "--overwrite"],
        ["train", RATINGS, "--out", "s3a://no-such-bucket/model"],
        ["show", MODEL],
        ["rollback", ROOT],
    )
    assert [each.status for each in good] == [0] * 7, [each.err for each in good if each.status]
    assert many.json["input"]["ratings"] == 24
    assert ("table:delta" in folder.error, "no-such-bucket" in bucket.error, "Reading" in bucket.err) == (
        True,
        True,
        False,
    )
    assert (shown.json["model"], len(pd.read_parquet("lake/scores", filesystem=store))) == ("baseline", 5)
    assert len(pd.read_csv(io.StringIO(text(store, "lake/lists.csv")))) == 30 - 25
    assert rolled_back.json["live"] == good[-2].json["run"] == text(store, "lake/root/CURRENT").strip()
    assert len(store.get_file_info(pa.fs.FileSelector("lake/root/runs"))) == 2


def test_a_kill_on_s3_leaves_the_old_output_whole_or_none(commands, lake, engine):
    store, config = lake
    score = ["score", MODEL, PAIRS, "--out", "s3a://lake/scores"]
    _, night = commands(
        config, ["train", RATINGS, "--out", MODEL, "--model=mean"], [*NIGHTLY, "--model=mean", "--top=0"]
    )
    commands(config, ["train", RATINGS, "--out", MODEL, "--overwrite"], killed_at=["replace", "manifest.json"])
    commands(config, score, killed_at=["delete", "incomplete.parquet"])
    with pytest.raises(pa.ArrowException):
        pd.read_parquet("lake/scores", filesystem=store)
    if engine == "sail":
        commands(config, [*NIGHTLY, "--model=baseline"], killed_at=["replace", "CURRENT"])
    assert text(store, "lake/root/CURRENT").strip() == night.json["run"]
    store.open_output_stream("lake/root/CURRENT").close()
    shown, scored, repaired = commands(config, ["show", MODEL], score, ["rollback", ROOT])
    assert (shown.json["model"], scored.json["rows"], repaired.json["live"]) == ("mean", 5, night.json["run"])
    assert len(pd.read_parquet("lake/scores", filesystem=store)) == 5


@pytest.mark.only("sail")
def test_a_delta_table_on_s3(commands, lake):
    table = "table:delta.`s3a://lake/delta`"
    *_, trained = commands(
        lake[1],
        [*NIGHTLY, "--model=baseline", "--top=0", "--publish", table],
        ["train", "s3a://lake/delta", "--out", MODEL],
    )
    assert (trained.json["input"]["ratings"], trained.json["input"]["format"]) == (5, "Delta")


@pytest.mark.only("spark")
def test_a_missing_connector_is_named_before_any_work():
    done = subprocess.run(
        [*COMMAND, "train", EXAMPLE, "--out", MODEL], env=own_environment(), capture_output=True, text=True
    )
    assert (done.returncode, "hadoop-aws" in done.stderr, "Reading" in done.stderr) == (2, True, False)


@pytest.mark.only("spark")
def test_hdfs_under_spark_submit_with_separate_executors(hdfs, tmp_path):
    address, shell = hdfs
    shell("-put", EXAMPLE, EXAMPLE_TEST, "/")
    subprocess.run([sys.executable, PROJECT / "scripts/bundle.py", tmp_path], check=True)
    nightly = ["nightly", "/ratings.csv", "--pairs", "/test.csv", "--out", f"{address}/root", "--model=baseline"]
    each = [
        *[
            ["train", "/ratings.csv", "--out", f"{address}/model", "--overwrite", "--model", name]
            for name in ("mean", "baseline")
        ],
        ["score", "/model", "/test.csv", "--out", "/scores.csv"],
        ["recommend", "/model", "--ratings", "/ratings.csv", "--out", "/lists"],
        *[[*nightly, "--top=0"]] * 2,
        ["rollback", "/root"],
    ]
    (script := tmp_path / "all.py").write_text(
        "import os\nfrom recsys_spark.cli import main\nimport recsys_spark as rs\nrs.session()\n"
        f"for command in {each!r}: main(command)\n"
        "from recsys_spark.nightly.store import RunStore\nRunStore.switch = lambda *_: os.kill(os.getpid(), 9)\n"
        f"main({[*nightly, '--top=0']!r})\n"
    )
    conf = [f"hadoop.fs.defaultFS={address}", "ui.enabled=false", "driver.host=127.0.0.1", "sql.shuffle.partitions=2"]
    submit = [
        SPARK_BIN / "spark-submit",
        "--master",
        "local-cluster[2,1,1024]",
        *(f"--conf=spark.{each}" for each in conf),
    ]
    environment = own_environment(
        SPARK_HOME=str(SPARK_BIN.parent), SPARK_SCALA_VERSION="2.13", JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1"
    )
    done = subprocess.run(
        [*submit, "--py-files", "recsys_spark.zip", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "The live run is now" in done.stdout, done.stdout + done.stderr
    runs = sorted(shell("-ls", "-C", "/root/runs").stdout.split())
    assert (len(runs), f"/root/runs/{shell('-cat', '/root/CURRENT').stdout.strip()}") == (3, runs[0])
    assert json.loads(shell("-cat", "/model/manifest.json").stdout)["model"] == "baseline"
    assert len(pd.read_csv(io.StringIO(shell("-cat", "/scores.csv").stdout))) == 5


@pytest.mark.only("spark")
def test_a_hive_table_is_seen_by_a_later_command(tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments), "--json"],
            cwd=tmp_path,
            env=own_environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    model = PROJECT / "tests/fixtures/format-1/baseline"
    run("score", model, EXAMPLE_TEST, "--out", "table:default.scores")
    run("score", model, EXAMPLE, "--out", "table:default.scores", "--overwrite")
    assert run("train", "table:default.scores", "--out", "model")["input"]["rows"] == 30


@pytest.mark.only("spark")
def test_iceberg_on_spark(commands, installed, tmp_path):
    if not pyspark.__version__.startswith("3.5"):
        pytest.skip("Iceberg's jar is for Spark 3.5")
    (config := tmp_path / "iceberg.toml").write_text(f"""
        [engine]
        jars = ["{next(installed.glob("iceberg/*.jar"))}"]
        [engine.conf]
        "spark.sql.catalog.lake" = "org.apache.iceberg.spark.SparkCatalog"
        "spark.sql.catalog.lake.type" = "hadoop"
        "spark.sql.catalog.lake.warehouse" = "{tmp_path}/warehouse"
    """)
    model = PROJECT / "tests/fixtures/format-1/baseline"
    (tmp_path / "warehouse/db").mkdir(parents=True)
    for target, source in ((f"table:iceberg.`{tmp_path}/t`", tmp_path / "t"), ("table:lake.db.t", "table:lake.db.t")):
        first, refused, replaced, read = commands(
            config,
            *[["score", model, EXAMPLE, "--out", target]] * 2,
            ["score", model, EXAMPLE_TEST, "--out", target, "--overwrite"],
            ["train", source, "--out", "model", "--overwrite"],
        )
        assert (
            first.json["rows"],
            "--overwrite" in refused.error,
            replaced.json["rows"],
            read.json["input"]["rows"],
        ) == (30, True, 5, 5)
