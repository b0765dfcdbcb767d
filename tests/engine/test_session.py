import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import recsys_spark as rs
from recsys_spark.engine import jvm
from recsys_spark.engine.filesystems.arrow import ArrowFiles
from recsys_spark.engine.filesystems.hadoop import HadoopFiles
from recsys_spark.engine.session import library_scope
from tests.support import COMMAND, EXAMPLE, own_environment, synthetic


def test_a_callers_session_is_left_running_and_unchanged(spark, run):
    before = spark.conf.get("spark.sql.session.timeZone")
    assert run("evaluate", EXAMPLE, "--conf", "spark.sql.session.timeZone=UTC").status == 0
    assert (spark.range(3).count(), spark.conf.get("spark.sql.session.timeZone")) == (3, before)


def test_the_library_frees_what_it_materialises(spark, engine):
    def held():
        gc.collect()
        library_scope(spark).child().close()
        folders = Path(os.environ.get("TMPDIR", "/tmp")).glob(f"recsys-spark-*-{os.getpid()}-*")
        cached = set(spark.sparkContext._jsc.getPersistentRDDs()) if engine == "spark" else set()
        return cached | {path for folder in folders for path in folder.rglob("*.parquet")}

    before, ratings = held(), synthetic()
    model = rs.Regularized().fit(ratings)
    rs.evaluate(model, ratings)
    rs.recommend(model, ratings)
    assert held() - before
    model.release()
    if engine == "spark":
        assert rs.read_ratings(spark, EXAMPLE).count() == 25
    assert held() - before == set()


@pytest.mark.only("sail")
@pytest.mark.slow
def test_with_no_java_sail_runs_and_says_so_and_with_neither_the_message_says_what_to_install(tmp_path):
    def without_java(*command):
        return subprocess.run(command, env=own_environment(JAVA_HOME=str(tmp_path)), capture_output=True, text=True)

    done = without_java(*COMMAND, "evaluate", EXAMPLE, "--json")
    assert (json.loads(done.stdout)["engine"], "No Java found" in done.stderr) == ("sail", True)
    assert "Install Java" in without_java(*COMMAND, "evaluate", EXAMPLE, "--engine", "spark").stderr
    no_sail = "import sys; sys.modules['pysail'] = None; from recsys_spark.cli import main; main()"
    done = without_java(sys.executable, "-c", no_sail, "evaluate", EXAMPLE)
    assert (done.returncode, "Java 17" in done.stderr, "[sail]" in done.stderr) == (2, True, True)


@pytest.mark.only("spark")
@pytest.mark.slow
def test_spark_starts_without_noise_and_yields_to_spark_defaults(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.master local[1]\nspark.sql.shuffle.partitions 3\n")
    names = "'spark.master', 'spark.sql.shuffle.partitions', 'spark.driver.bindAddress'"
    script = f"import recsys_spark as rs; print(*map(rs.session().conf.get, [{names}]))"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=own_environment(SPARK_CONF_DIR=str(tmp_path), JAVA_TOOL_OPTIONS="-XX:+UseSerialGC"),
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("local[1] 3 127.0.0.1\n", "")


@pytest.mark.parametrize("kind", ["arrow", pytest.param("hadoop", marks=pytest.mark.only("spark"))])
def test_the_file_systems_for_uris(spark, tmp_path, kind):
    base = tmp_path.as_uri()
    files = ArrowFiles(base) if kind == "arrow" else HadoopFiles(spark, base)
    base = files.resolve(base)
    for text in ("old", "new"):
        files.write_text(f"{base}/a/b/note", text)
    assert [(entry.path, entry.size) for entry in files.walk(base)] == [(f"{base}/a/b/note", 3)]
    assert files.read_text(f"{base}/a/b/note") == "new"
    files.delete(f"{base}/a")
    assert files.children(base) == []


@pytest.mark.only("spark")
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the JVM's memory map")
def test_after_warm_up_spark_starts_from_the_archive_and_a_broken_one_does_no_harm(tmp_path):
    archive = tmp_path / "a folder" / "classes.jsa"

    def python(script):
        setup = f"import pathlib, recsys_spark.engine.class_archive as a; a.PATH = pathlib.Path({str(archive)!r}); "
        command = [sys.executable, "-c", setup + script]
        return subprocess.run(command, env=own_environment(), capture_output=True, text=True, check=True).stdout

    assert str(archive) in python("from recsys_spark.cli import main; main(['warm-up'])")
    assert list(archive.parent.iterdir()) == [archive]
    process = "recsys_spark.session().sparkContext._gateway.proc.pid"
    is_mapped = f"import recsys_spark; print(str(a.PATH) in open('/proc/%d/maps' % {process}).read())"
    assert python(is_mapped) == "True\n"
    archive.unlink()
    archive.write_bytes(b"not an archive")
    assert python(is_mapped) == "False\n"


@pytest.mark.parametrize(
    ("groups", "limit"), [("0::/pod/job", "pod/memory.max"), ("4:memory:/pod/job", "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_limit_is_found_above_its_own_group(write, tmp_path, groups, limit):
    write(groups + "\n", "proc/self/cgroup")
    write("max\n", "sys/fs/cgroup/pod/job/memory.max")
    write("2048\n", f"sys/fs/cgroup/{limit}")
    assert list(jvm.memory_limits(tmp_path)) == [2048]


def test_what_a_driver_on_another_machine_left_is_removed_once_it_is_old(run, tmp_path):
    old, recent = (tmp_path / f".model.new-0badc0de-1-{int(time.time()) - days * 86_400}tabc" for days in (8, 1))
    old.mkdir()
    recent.mkdir()
    assert (run("train", EXAMPLE, "--out", tmp_path / "model").status, old.exists(), recent.exists()) == (
        0,
        False,
        True,
    )
