"""One of Surprise's models with its defaults.  Usage: surprise_models.py BaselineOnly|SVD|SVDpp TRAIN TEST"""

import json
import sys

import pandas as pd
import surprise

name = sys.argv[1]
train, test = (pd.read_parquet(path, columns=["userId", "movieId", "rating"]) for path in sys.argv[2:])
reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
settings = {
    "BaselineOnly": {"verbose": False},
    "SVD": {"random_state": 0},
    "SVDpp": {"random_state": 0, "cache_ratings": True},
}
model = getattr(surprise, name)(**settings[name]).fit(
    surprise.Dataset.load_from_df(train, reader).build_full_trainset()
)
print(json.dumps({"rmse": surprise.accuracy.rmse(model.test(test.itertuples(index=False)), verbose=False)}))
