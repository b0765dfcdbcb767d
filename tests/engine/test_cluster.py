"""A real standalone cluster and a real Spark Connect server, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest

from tests.support import (
    COMMAND,
    EXAMPLE,
    EXAMPLE_TEST,
    PROJECT,
    SPARK_BIN,
    free_port,
    own_environment,
    serving,
    synthetic,
)

pytestmark = [pytest.mark.slow, pytest.mark.only("spark")]
ENVIRONMENT = {
    "SPARK_HOME": str(SPARK_BIN.parent),
    "SPARK_DAEMON_MEMORY": "512m",
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    master = f"spark://127.0.0.1:{port}"

    def daemon(name, port, *more):
        where = ["--host", "127.0.0.1", "--port", port, "--webui-port", free_port()]
        return serving(
            [SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{name}", *where, *more], port, folder, **ENVIRONMENT
        )

    with ExitStack() as running:
        running.enter_context(daemon("master.Master", port))
        sizes = ["--cores", 1, "--memory", "1g"]
        workers = [
            running.enter_context(daemon("worker.Worker", free_port(), *sizes, "-d", folder / f"w{n}", master))
            for n in range(2)
        ]
        yield master, workers


@pytest.fixture(scope="module")
def submit(cluster, tmp_path_factory):
    """spark-submit of what `make dist` builds, from a folder outside the checkout."""
    folder = tmp_path_factory.mktemp("elsewhere")
    subprocess.run([sys.executable, PROJECT / "scripts/bundle.py", folder], check=True)

    def start(job, *arguments, conf=()):
        command = [SPARK_BIN / "spark-submit", "--master", cluster[0], "--py-files", "recsys_spark.zip"]
        for setting in ("driver.host=127.0.0.1", "ui.enabled=false", "sql.shuffle.partitions=4", *conf):
            command += ["--conf", f"spark.{setting}"]
        command += [f"jobs/{job}.py", *arguments, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(list(map(str, command)), cwd=folder, env=own_environment(**ENVIRONMENT), **pipes)

    return start


def result_of(process):
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, "FutureWarning" in errors) == (0, False), errors
    return json.loads(output)


def assert_worked_example(result):
    baseline = result["models"]["baseline"]
    assert [baseline[side]["rmse"] for side in ("train", "test")] == pytest.approx([0.4708886, 0.736546], abs=1e-6)


def predictions(folder):
    return pd.read_parquet(folder).sort_values(["user_id", "item_id"]).prediction


def test_spark_submit_gives_the_numbers_of_local_mode(submit, run, tmp_path):
    # Neither our flag nor our defaults may override spark-submit's master, and these models need no Python there.
    odd_name = shutil.copy(EXAMPLE_TEST, tmp_path / "_test [1].csv")
    assert_worked_example(result_of(submit("evaluate", EXAMPLE, "--test", odd_name, "--master", "no-such-master")))
    result_of(submit("train", EXAMPLE, "--out", tmp_path / "model"))
    result_of(submit("score", tmp_path / "model", "--all-pairs", "--out", tmp_path / "cluster"))
    run("train", EXAMPLE, "--out", tmp_path / "local-model")
    run("score", tmp_path / "local-model", "--all-pairs", "--out", tmp_path / "local")
    np.testing.assert_allclose(predictions(tmp_path / "cluster"), predictions(tmp_path / "local"), atol=1e-12)


def test_a_librarys_warning_goes_to_standard_error_and_leaves_the_result_whole(tmp_path):
    (script := tmp_path / "job.py").write_text("""
import logging, warnings
from recsys_spark.cli import job

logging.getLogger("recsys_spark").addFilter(lambda _: warnings.warn("going out of date") or True)
job("evaluate")
""")
    command = [SPARK_BIN / "spark-submit", "--master", "local[1]", script, EXAMPLE, "--test", EXAMPLE_TEST, "--json"]
    done = subprocess.run(command, env=own_environment(**ENVIRONMENT), capture_output=True, text=True, check=True)
    assert_worked_example(json.loads(done.stdout))
    assert "UserWarning: going out of date" in done.stderr


def test_the_baseline_runs_on_executors_with_no_python_packages(submit, tmp_path):
    venv.create(tmp_path / "bare", with_pip=False)
    bare = [f"pyspark.python={tmp_path}/bare/bin/python", f"pyspark.driver.python={sys.executable}"]
    # Large enough for us to ask the executors what they have.
    count = 4_200_000
    pd.DataFrame({"user": np.arange(count) // 100, "item": np.arange(count) % 100, "rating": 3}).to_parquet(
        tmp_path / "r"
    )
    assert result_of(submit("evaluate", tmp_path / "r", conf=bare))["input"]["ratings"] == count
    needs_numpy = submit("train", EXAMPLE, "--model=regularized", "--out", tmp_path / "model", conf=bare)
    assert ("NumPy" in needs_numpy.communicate()[1], needs_numpy.returncode) == (True, 1)


def test_losing_executors_during_a_fit_and_after_it_changes_nothing(cluster, submit, run, tmp_path):
    synthetic(users=200, items=80, count=5000).to_parquet(tmp_path / "r.parquet")
    train = [
        tmp_path / "r.parquet",
        "--model=factors",
        "--set=factors.sweeps=4",
        "--set=engine.block_ratings=1700",
        "--out",
    ]
    process = submit("train", *train, tmp_path / "survivor")
    for moment, workers in (("Pass 8 over 3 blocks", cluster[1][:1]), ("Saving the model", cluster[1])):
        assert any(moment in line for line in process.stderr)
        tasks = [task for worker in workers for task in Path(f"/proc/{worker.pid}/task").iterdir()]
        for executor in {int(child) for task in tasks for child in (task / "children").read_text().split()}:
            os.kill(executor, signal.SIGKILL)
        assert any("Lost executor" in line for line in process.stderr)
    result_of(process)
    run("train", *train, tmp_path / "undisturbed")
    for name in ("survivor", "undisturbed"):
        run("score", tmp_path / name, "--all-pairs", "--out", tmp_path / f"{name}-scores")
    np.testing.assert_allclose(
        *(predictions(tmp_path / f"{name}-scores") for name in ("survivor", "undisturbed")), atol=1e-4
    )


@pytest.mark.skipif(pyspark.__version__ < "4", reason="the PySpark 3.5 package has no Connect server")
def test_spark_connect(run, tmp_path):
    port = free_port()
    command = [
        SPARK_BIN / "spark-submit",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "--master",
        "local[2]",
    ]
    for setting in (
        f"connect.grpc.binding.port={port}",
        "connect.grpc.binding.address=127.0.0.1",
        "ui.enabled=false",
        "sql.shuffle.partitions=2",
    ):
        command += ["--conf", f"spark.{setting}"]

    def remote(*arguments):
        command = [*COMMAND, *map(str, arguments), "--remote", f"sc://127.0.0.1:{port}", "--json"]
        return result_of(
            subprocess.Popen(command, env=own_environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )

    nightly = [
        "nightly",
        EXAMPLE,
        "--pairs",
        EXAMPLE_TEST,
        "--set=engine.block_ratings=15",
        "--set=regularized.sweeps=3",
        "--out",
    ]
    with serving([*command, "spark-internal"], port, tmp_path, **ENVIRONMENT):
        assert_worked_example(remote("evaluate", EXAMPLE, "--test", EXAMPLE_TEST))
        names = {
            "remote": remote(*nightly, tmp_path / "remote")["run"],
            "local": run(*nightly, tmp_path / "local").json["run"],
        }
    lists = [predictions(tmp_path / root / "runs" / name / "recommendations") for root, name in names.items()]
    np.testing.assert_allclose(*lists, atol=1e-6)


def test_results_that_crowd_the_drivers_heap_all_arrive_or_fail_aloud():
    script = """
from recsys_spark.engine.objects import run_tasks
from recsys_spark.engine.session import library_scope, open_backend
from recsys_spark.settings import EngineSettings

with open_backend(EngineSettings("spark", master="local[1]", memory="1g", backend="cluster")) as backend:
    print(len(run_tasks(library_scope(backend.spark), 8, lambda _: bytes(50 << 20))))
"""
    found = subprocess.run([sys.executable, "-c", script], env=own_environment(), capture_output=True, text=True)
    assert found.stdout.split() == ["8"] or (found.returncode and "py4j" in found.stderr), found.stderr


def test_losing_an_executor_is_survived_when_lost_work_comes_back_in_other_bytes(cluster, tmp_path):
    script = """
import os, signal, sys
from pathlib import Path
from recsys_spark.engine.objects import PartitionedObjects
from recsys_spark.engine.session import library_scope, open_backend
from recsys_spark.settings import EngineSettings

def add(key, parts):
    if key == 3 and not (marker := Path(killed)).exists():  # by now another key has its result
        marker.touch()
        os.kill(int(Path(f"/proc/{os.getppid()}/stat").read_text().split()[3]), signal.SIGKILL)
    return sum(value for value, _ in parts)

killed, conf = sys.argv[2], {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.cores.max": "1"}
with open_backend(EngineSettings("spark", master=sys.argv[1], memory="1g", conf=conf)) as backend:
    scope, rows = library_scope(backend.spark), backend.spark.range(0, 6, 1, 6)
    parts = PartitionedObjects.make(scope, rows, lambda _: [(key, (key, os.urandom(8))) for key in range(4)])
    print(*[total for _, total in parts.combine(scope, 4, add).collect()])
"""
    command = [sys.executable, "-c", script, cluster[0], tmp_path / "killed"]
    found = subprocess.run(command, env=own_environment(**ENVIRONMENT), capture_output=True, text=True)
    assert (found.stdout.split(), (tmp_path / "killed").exists()) == (["0", "6", "12", "18"], True), found.stderr
