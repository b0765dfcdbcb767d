"""The baseline as people write it in pandas. It checks nothing.  Usage: pandas_baseline.py RATINGS"""

import json
import sys

import numpy as np
import pandas as pd

path, columns = sys.argv[1], ["userId", "movieId", "rating"]
ratings = pd.read_csv(path, usecols=columns) if ".csv" in path else pd.read_parquet(path, columns=columns)
held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
train, test = ratings[~held_out], ratings[held_out]
mean, low, high = train.rating.mean(), train.rating.min(), train.rating.max()
users = train.groupby("userId").rating.mean() - mean
items = train.groupby("movieId").rating.mean() - mean

result = {}
for name, side in {"train": train, "test": test}.items():
    baseline = (mean + side.userId.map(users).fillna(0) + side.movieId.map(items).fillna(0)).clip(low, high)
    result[f"mean_{name}"] = np.sqrt(((side.rating - mean) ** 2).mean())
    result[f"baseline_{name}"] = np.sqrt(((side.rating - baseline) ** 2).mean())
print(json.dumps({"rmse": result["baseline_test"], **result}))
