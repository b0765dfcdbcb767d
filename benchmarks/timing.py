"""Runs whole processes, and times them."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.datasets import FOLDER

PROJECT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
PEER_PYTHON = os.environ.get("RECSYS_PEER_PYTHON", PROJECT / ".venv-peers/bin/python")
ENVIRONMENT = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
HEAP = "8g"


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float  # the peak resident size of the process that was started
    result: dict[str, Any]

    def rmse(self, model: str | None = None) -> float:
        return float(self.result["models"][model]["test"]["rmse"] if model else self.result["rmse"])


def timed(command: Sequence[object], repeats: int = 1) -> Timing:
    """The median of `repeats` runs."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors, env=ENVIRONMENT)
            _, status, usage = os.wait4(process.pid, 0)
            runs.append(time.perf_counter() - start)
            out.seek(0)
            errors.seek(0)
            if status:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
            printed = out.read()
    return Timing(statistics.median(runs), usage.ru_maxrss / 1e6, json.loads(printed[printed.find("{") :] or "{}"))


def submit(script: Path, *arguments: object, heap: str = HEAP) -> list[object]:
    return [BIN / "spark-submit", "--master", "local[*]", "--driver-memory", heap, script, *arguments]


def ours(interface: str, command: str, *arguments: object, heap: str = HEAP) -> list[object]:
    """`interface` is spark, sail, submit, or library-ENGINE."""
    if interface == "submit":
        return submit(PROJECT / f"jobs/{command}.py", *arguments, "--json", heap=heap)
    if interface.startswith("library-"):
        return [
            sys.executable,
            PROJECT / "benchmarks/library.py",
            interface.removeprefix("library-"),
            heap,
            command,
            *arguments,
        ]
    return [BIN / "recsys-spark", command, *arguments, "--engine", interface, f"--set=engine.memory={heap}", "--json"]


def peer(name: str) -> Path:
    return PROJECT / f"benchmarks/peers/{name}.py"


def fresh(name: str) -> Path:
    """A name for an output."""
    path = FOLDER / "outputs" / name
    shutil.rmtree(path, ignore_errors=True)
    return path


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells: object) -> None:
    print(
        f"| {' | '.join(f'{cell.seconds:.1f}' if isinstance(cell, Timing) else str(cell) for cell in cells)} |",
        flush=True,
    )


def against(timing: Timing, other: Timing) -> str:
    return f"{timing.seconds:.1f} ({other.seconds / timing.seconds:.1f}x)"
