"""Runs each command in one Spark session, and prints its jobs and shuffled bytes.  Usage: counts.py SIZE"""

import contextlib
import io
import json
import sys

from benchmarks.datasets import dataset
from benchmarks.generate import SIZES
from benchmarks.timing import fresh
from recsys_spark.cli.commands import cli
from recsys_spark.engine.session import is_small, open_session
from recsys_spark.engine.settings import EngineSettings

path, model = dataset(sys.argv[1]), fresh("counted-model")
commands = {
    "evaluate": ["evaluate", path],
    "train": ["train", path, "--out", fresh("counted-baseline")],
    "train `regularized`": ["train", path, "--model=regularized", "--out", model],
    "score": ["score", model, path, "--out", fresh("counted-scores")],
    "recommend": ["recommend", model, "--ratings", path, "--out", fresh("counted-lists")],
    "nightly, with its report": ["nightly", path, "--pairs", path, "--out", fresh("counted-root")],
}
result, before = {}, (0, 0)
with open_session(EngineSettings("spark"), small_input=is_small([str(path)])) as spark:
    context = spark.sparkContext._jsc.sc()
    for name, arguments in commands.items():
        with contextlib.redirect_stdout(io.StringIO()):
            cli(list(map(str, arguments)), standalone_mode=False)
        context.listenerBus().waitUntilEmpty()
        now = context.dagScheduler().numTotalJobs(), context.statusStore().executorList(True).head().totalShuffleWrite()
        result[name] = now[0] - before[0], round((now[1] - before[1]) / SIZES[sys.argv[1]].ratings, 1)
        before = now
print(json.dumps(result))
