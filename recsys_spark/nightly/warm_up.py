"""warm-up: a small nightly run on made-up ratings, to learn which of Spark's classes our commands load."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_spark.engine import class_archive
from recsys_spark.engine.scope import Scope
from recsys_spark.engine.session import open_backend
from recsys_spark.nightly.run import Sides, nightly
from recsys_spark.progress import log
from recsys_spark.schema import ITEM, RATING, TIME, USER
from recsys_spark.settings import EngineSettings
from recsys_spark.workflows import settings
from recsys_spark.workflows.job import Job


def warm_up() -> Path:
    engine = EngineSettings("spark", master="local[2]", memory="2g")
    ratings = pd.DataFrame(np.random.default_rng(0).integers(1, 40, (500, 4)), columns=[USER, ITEM, RATING, TIME])
    with class_archive.recording():
        with open_backend(engine) as backend, Scope(backend) as scope:
            os.mkdir(folder := scope.local_path())
            ratings.to_csv(source := f"{folder}/ratings.csv", index=False)
            ratings.to_parquet(pairs := f"{folder}/pairs.parquet")
            job = Job(scope, settings.load([], [], {}))
            nightly(job, source, f"{folder}/root", Sides(pairs), force=True)
        log.info("Archiving Spark's classes")
    return class_archive.PATH
