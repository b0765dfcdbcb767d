"""Runs whole processes, and times them."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyspark

from benchmarks.datasets import FOLDER

PROJECT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PEER_PYTHON = os.environ.get("RECSYS_PEER_PYTHON", PROJECT / ".venv-peers/bin/python")
ENVIRONMENT = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
ENVIRONMENT |= {"SPARK_HOME": str(Path(pyspark.__file__).parent), "SPARK_SCALA_VERSION": "2.13"}  # for local-cluster
HEAP, ROUNDS = "4g", 3
LONGEST_RUN = 1800  # seconds
PATIENCE = float(os.environ.get("RECSYS_BENCH_PATIENCE", "inf"))  # seconds for all the rounds of one row


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # the peak resident size of the process that was started
    result: dict[str, Any]
    runs: int = 1

    def __str__(self) -> str:
        return f"{self.seconds:.1f}"

    def rmse(self, model: str | None = None) -> float:
        return float(self.result["models"][model]["test"]["rmse"] if model else self.result["rmse"])


def timed(command: Sequence[object]) -> Timing:
    shutil.rmtree(FOLDER / "outputs/scratch", ignore_errors=True)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors, env=ENVIRONMENT)
        (watchdog := threading.Timer(LONGEST_RUN, process.terminate)).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            watchdog.cancel()
        seconds = time.perf_counter() - start
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed after {seconds:.0f} s:\n{errors.read()[-3000:]}")
        _, brace, rest = out.read().partition("{")  # spark-submit sends a peer's warnings here too
    return Timing(seconds, usage.ru_maxrss / 1e6, json.loads(brace + rest or "{}"))


def paired(*commands: Sequence[object]) -> list[Timing]:
    """Runs them in turn, three times round or as often as PATIENCE allows, and gives each one's median."""
    rounds = [list(map(timed, commands))]
    if sum(each.seconds for each in rounds[0]) * ROUNDS <= PATIENCE:
        rounds += [list(map(timed, commands)) for _ in range(ROUNDS - 1)]
    return [
        replace(runs[0], seconds=statistics.median(each.seconds for each in runs), runs=len(runs))
        for runs in zip(*rounds, strict=True)
    ]


def submit(setting: str, script: Path, *arguments: object) -> list[object]:
    master = "local-cluster[2,1,4096]" if setting == "cluster" else "local[*]"
    conf = [f"--conf=spark.{each}" for each in (f"executor.memory={HEAP}", "ui.enabled=false")]
    return [BIN / "spark-submit", "--master", master, "--driver-memory", HEAP, *conf, script, *arguments]


def ours(setting: str, command: str, *arguments: object) -> list[object]:
    """`setting` is cluster, spark, sail or library-ENGINE."""
    if setting == "cluster":
        return submit(setting, PROJECT / f"jobs/{command}.py", *arguments, "--json")
    if setting.startswith("library-"):
        return [
            sys.executable,
            PROJECT / "benchmarks/library.py",
            setting.removeprefix("library-"),
            HEAP,
            command,
            *arguments,
        ]
    return [BIN / "recsys-spark", command, *arguments, "--engine", setting, f"--set=engine.memory={HEAP}", "--json"]


def peer(name: str) -> Path:
    return PROJECT / f"benchmarks/peers/{name}.py"


def fresh(name: str) -> Path:
    """A name for an output. The one called scratch is removed before every run."""
    path = FOLDER / "outputs" / name
    shutil.rmtree(path, ignore_errors=True)
    return path
