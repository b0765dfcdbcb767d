"""Runs commands in one Spark session, and prints what each asked of it.  Usage: counts.py SIZE MASTER"""

import contextlib
import io
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

import pyspark

from benchmarks.datasets import dataset
from benchmarks.generate import SIZES
from benchmarks.timing import fresh
from recsys_spark.cli.commands import cli
from recsys_spark.engine.session import open_backend, size_as_text
from recsys_spark.settings import EngineSettings

size, master = sys.argv[1:]
path, model = dataset(size), fresh("counted-model")
factors = ["train", path, "--model=factors", "--overwrite", "--out", fresh("counted-factors")]
commands = {
    "evaluate": ["evaluate", path],
    "train": ["train", path, "--out", fresh("counted-baseline")],
    "train `regularized`": ["train", path, "--model=regularized", "--out", model],
    "score": ["score", model, path, "--out", fresh("counted-scores")],
    "recommend": ["recommend", model, "--ratings", path, "--out", fresh("counted-lists")],
    "nightly, with its report": ["nightly", path, "--pairs", path, "--out", fresh("counted-root")],
}
conf = {}
if "cluster" in master:
    os.environ |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_SCALA_VERSION": "2.13"}
    conf = {"spark.executor.memory": "3g", "spark.sql.shuffle.partitions": "16", "spark.ui.enabled": "false"}
    commands = {
        "evaluate": ["evaluate", path],
        "train `factors`, 1 sweep": [*factors, "--set=factors.sweeps=1"],
        "train `factors`, 3 sweeps": [*factors, "--set=factors.sweeps=3"],
    }


def totals(context: Any) -> tuple[int, int, int]:
    """Jobs, rows read and bytes shuffled so far."""
    context.listenerBus().waitUntilEmpty()
    jobs = [context.statusTracker().getJobInfo(job).get() for job in range(context.dagScheduler().numTotalJobs())]
    stages = [context.statusStore().lastStageAttempt(n) for n in {n for job in jobs for n in job.stageIds()}]
    return len(jobs), sum(each.inputRecords() for each in stages), sum(each.shuffleWriteBytes() for each in stages)


def most_cached(context: Any, finished: Event) -> int:
    most = 0
    while not finished.wait(0.5):
        most = max(most, sum(each.memSize() + each.diskSize() for each in context.getRDDStorageInfo()))
    return most


result, ratings = {}, SIZES[size].ratings
settings = EngineSettings("spark", master=master, memory="4g", conf=conf)
with open_backend(settings, input_bytes=size_as_text([str(path)])) as backend, ThreadPoolExecutor(1) as watcher:
    context = backend.spark.sparkContext._jsc.sc()
    for name, arguments in commands.items():
        before, finished = totals(context), Event()
        cached = watcher.submit(most_cached, context, finished)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                cli(list(map(str, arguments)), standalone_mode=False)
        finally:
            finished.set()
        jobs, read, shuffled = (now - then for now, then in zip(totals(context), before, strict=True))
        result[name] = jobs, *(round(each / ratings, 1) for each in (read, shuffled, cached.result()))
print(json.dumps(result))
