"""Data and plain reference code that several test files share."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest

PROJECT = Path(__file__).parents[1]
EXAMPLE, EXAMPLE_TEST = PROJECT / "examples/ratings.csv", PROJECT / "examples/test.csv"
FIXTURES = PROJECT / "tests/fixtures"
COMMAND = [sys.executable, "-m", "recsys_spark"]
SPARK_BIN = Path(pyspark.__file__).parent / "bin"
PUBLIC = {
    "ml-2018": "ml-latest-small-2018/ratings.csv",
    "ml-2016": "ml-latest-small-2016/ratings.csv",
    "tweetings": "movietweetings-100k/ratings.dat",
}


def synthetic(users=60, items=40, count=900, *, seed=0, tastes=2, noise=0.3):
    """Ratings from 1 to 5 with biases, tastes and a long tail of items."""
    rng = np.random.default_rng(seed)
    weight = np.tile(1 / (np.arange(items) + 5.0), users)
    user, item = np.divmod(rng.choice(users * items, count, replace=False, p=weight / weight.sum()), items)
    taste = (rng.normal(0, 0.6, (users, tastes))[user] * rng.normal(0, 0.6, (items, tastes))[item]).sum(axis=1)
    rating = (
        3.2 + rng.normal(0, 0.5, users)[user] + rng.normal(0, 0.5, items)[item] + taste + rng.normal(0, noise, count)
    )
    return pd.DataFrame({"user_id": user + 1, "item_id": item + 1, "rating": rating.clip(1, 5).round(2)})


def triples(frame):
    return sorted((row.user_id, row.item_id, row.rating) for row in frame.collect())


def every_fifth(source, folder):
    """A file of every fifth data row of a public set."""
    lines = source.read_text().splitlines(keepends=True)
    header = lines[:1] if source.suffix == ".csv" else []
    target = folder / f"test{source.suffix}"
    target.write_text("".join(header + lines[len(header) :][4::5]))
    return target


def public_ratings(data, name):
    names = ["user_id", "item_id", "rating", "timestamp"]
    if name == "tweetings":
        return pd.read_csv(data / PUBLIC[name], sep=":", usecols=[0, 2, 4, 6], header=None, dtype={2: str}).set_axis(
            names, axis=1
        )
    return pd.read_csv(data / PUBLIC[name], header=0, names=names)


def two_camps(users=200, seed=0):
    """Even users rate only even items, and odd users odd ones: 12 of their camp's 30."""
    rng = np.random.default_rng(seed)
    pairs = [(user, 2 * item + user % 2) for user in range(users) for item in rng.choice(30, 12, replace=False)]
    frame = pd.DataFrame(pairs, columns=["user_id", "item_id"])
    return frame.assign(rating=rng.integers(1, 6, len(frame)), timestamp=10**9 + rng.permutation(len(frame)))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def own_environment(**more):
    """For a child process, without the marks that this process's session has left."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("SPARK_", "PYSPARK_", "AWS_"))}
    inherited |= {"AWS_EC2_METADATA_DISABLED": "true"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return inherited | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "PATH": path} | more


@contextmanager
def serving(command, port, folder, **more):
    """Runs a server, with all that it starts, until the block ends."""
    with (folder / f"{port}.log").open("w") as log:
        environment = own_environment(SPARK_LOCAL_DIRS=str(folder), **more)
        process = subprocess.Popen(
            map(str, command), stdout=log, stderr=log, cwd=folder, env=environment, start_new_session=True
        )
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            assert process.poll() is None, Path(log.name).read_text()
            time.sleep(0.2)
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The message of a run that was turned away as bad input."""
        assert self.status == 2, self.out + self.err
        assert "Traceback" not in self.err
        return self.err[self.err.lower().index("error:") :]


def require(found, what):
    """Skips for want of a program, except in CI, which must have them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def xxhash64(*longs):
    """XXH64 of each eight-byte value in turn, seeded with 42 and then with the hash so far, as Spark documents."""
    p1 = 0x9E3779B185EBCA87
    p2 = 0xC2B2AE3D27D4EB4F
    p3 = 0x165667B19E3779F9
    p4 = 0x85EBCA77C2B2AE63
    p5 = 0x27D4EB2F165667C5
    mask, state = 2**64 - 1, 42

    def rotate(value, bits):
        return (value << bits | value >> (64 - bits)) & mask

    for value in longs:
        state = (state + p5 + 8 & mask) ^ (rotate(value * p2 & mask, 31) * p1 & mask)
        state = rotate(state, 27) * p1 + p4 & mask
        state = (state ^ state >> 33) * p2 & mask
        state = (state ^ state >> 29) * p3 & mask
        state ^= state >> 32
    return state
