"""Real processes: killed, interrupted, out of disk, and racing each other."""

import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.support import COMMAND, EXAMPLE, EXAMPLE_TEST, own_environment, synthetic

pytestmark = pytest.mark.slow

# The command, but it sends itself a signal on reaching a stage: a progress line, or either side of a rename.
# For signal 0 it stops Spark instead, which is all that Python sees of a SIGTERM to spark-submit.
SELF_DESTRUCT = """
import os, signal, sys
from recsys_spark.cli import main
from recsys_spark.progress import log

stage, number = sys.argv[1], int(sys.argv[2])

def reach(point):
    if point.startswith(stage) and number:
        os.kill(os.getpid(), number)
    elif point.startswith(stage):
        sys.modules["pyspark"].SparkContext.getOrCreate()._jsc.stop()
    return True

def replace(source, target, real=os.replace):
    reach("before " + os.path.basename(target))
    real(source, target)
    reach("after " + os.path.basename(target))

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a shell turns off for background jobs
log.addFilter(lambda record: reach(record.getMessage()))
os.replace = replace
main(sys.argv[3:])
"""
STAGES = ["after RUNNING", "Reading", "Measuring", "Saving", "before manifest.json", "Scoring", "Ranking", "Drawing"]
STAGES += ["Publishing", "after metrics.json", "before CURRENT", "after CURRENT"]


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def start(engine, scratch):
    def process(*arguments, stage=None, number=signal.SIGKILL):
        command = [sys.executable, "-c", SELF_DESTRUCT, stage, str(int(number))] if stage else COMMAND
        return subprocess.Popen(
            [*command, *map(str, arguments), "--engine", engine],
            env=own_environment(TMPDIR=str(scratch)),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    return process


def finish(process):
    errors = process.communicate(timeout=200)[1]
    return process.returncode, errors


def nightly(root, *more):
    return "nightly", EXAMPLE, "--pairs", EXAMPLE_TEST, "--out", root, *more


def read_live(root):
    """What a consumer does. Fails unless the run is whole, and all from one night."""
    folder = root / "runs" / (root / "CURRENT").read_text().strip()
    metrics, manifest = (json.loads((folder / name).read_text()) for name in ("metrics.json", "model/manifest.json"))
    scores = pd.read_parquet(folder / "scores")
    assert (metrics["run"], metrics["status"], metrics["model"]) == (folder.name, "published", manifest["model"])
    assert (len(scores), len(pd.read_parquet(folder / "recommendations"))) == (5, 5)
    assert (scores.prediction.nunique() == 1) == (manifest["model"] == "mean")
    return folder.name


def test_kill_9_at_any_stage_leaves_a_whole_run_live_and_the_next_night_succeeds(engine, start, tmp_path, scratch):
    root = tmp_path / "root"
    assert finish(start(*nightly(root, "--model", "baseline")))[0] == 0
    first = read_live(root)
    for stage in STAGES if engine == "sail" else ["Scoring"]:
        assert finish(start(*nightly(root, "--model", "baseline"), stage=stage))[0] == -signal.SIGKILL, stage
        assert (read_live(root) == first) == (stage != "after CURRENT"), stage
    before = read_live(root)
    assert finish(start(*nightly(root, "--keep", 2, "--model", "baseline")))[0] == 0
    assert sorted(os.listdir(root / "runs")) == [before, read_live(root)]
    assert sorted(name for name in os.listdir(root) if name[0] != ".") == ["CURRENT", "VERDICT", "runs"]
    assert os.listdir(scratch) == []


@pytest.mark.only("sail")
def test_a_killed_train_leaves_the_old_model_whole(start, tmp_path):
    train = ["train", EXAMPLE, "--out", tmp_path / "out/model", "--overwrite"]
    finish(start(*train))
    assert finish(start(*train, "--model", "mean", stage="before manifest.json"))[0] == -signal.SIGKILL
    assert json.loads((tmp_path / "out/model/manifest.json").read_text())["model"] == "baseline"
    assert finish(start(*train))[0] == 0
    assert os.listdir(tmp_path / "out") == ["model"]


@pytest.mark.parametrize("number", [pytest.param(signal.SIGINT, marks=pytest.mark.only("sail")), signal.SIGTERM])
def test_an_interrupted_run_leaves_no_scratch_files(start, tmp_path, scratch, number):
    status, errors = finish(start("train", EXAMPLE, "--out", tmp_path / "model", stage="Saving", number=number))
    assert (status, "Traceback" in errors, os.listdir(scratch), os.listdir(tmp_path)) == (130, False, [], ["scratch"])


@pytest.mark.only("spark")
def test_a_night_whose_spark_is_stopped_during_the_report_publishes_nothing(start, tmp_path):
    root = tmp_path / "root"
    status, errors = finish(
        start("nightly", EXAMPLE, "--model=mean", "--top=0", "--out", root, stage="Drawing", number=0)
    )
    assert (status, "Traceback" in errors, (root / "CURRENT").exists()) == (1, False, False), errors
    assert (root / "VERDICT").read_text().startswith("failed")


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.only("sail")
def test_a_full_disk_leaves_the_live_run_whole(start, small_disk, tmp_path, scratch):
    root = small_disk / "root"
    assert finish(start(*nightly(root, "--model", "baseline")))[0] == 0
    first = read_live(root)
    synthetic(users=2000, items=2000, count=900_000).to_parquet(tmp_path / "many.parquet")
    status, errors = finish(
        start("nightly", EXAMPLE, "--pairs", tmp_path / "many.parquet", "--out", root, "--model", "baseline")
    )
    assert (status, "No space left" in errors, "Traceback" in errors) == (1, True, False), errors
    assert (read_live(root), os.listdir(root / "runs"), os.listdir(scratch)) == (first, [first], [])
    assert finish(start(*nightly(root, "--model", "baseline")))[0] == 0
    assert read_live(root) > first


@pytest.mark.only("sail")
def test_a_polling_reader_sees_only_whole_runs_while_two_at_a_time_publish(start, tmp_path):
    root, seen = tmp_path / "root", set()
    finish(start(*nightly(root)))
    for _ in range(2):
        racing = [start(*nightly(root, "--model", model, "--keep", 3, "--force")) for model in ("mean", "baseline")]
        while any(process.poll() is None for process in racing):
            seen.add(read_live(root))
            time.sleep(0.01)
        assert [finish(process)[0] for process in racing] == [0, 0]
    assert len(seen | {read_live(root)}) >= 3
    assert read_live(root) == max(os.listdir(root / "runs"))
