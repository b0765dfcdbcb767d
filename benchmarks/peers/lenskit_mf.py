"""LensKit's BiasedMF at rank 32 and 10 sweeps: read, fit on 80%, score the rest.  Usage: lenskit_mf.py RATINGS"""

import json
import sys

import numpy as np
import pandas as pd
from lenskit.als import BiasedMFScorer
from lenskit.data import from_interactions_df

ratings = pd.read_parquet(sys.argv[1], columns=["userId", "movieId", "rating"])
ratings.columns = ["user_id", "item_id", "rating"]
held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
train, test = ratings[~held_out], ratings[held_out]
model = BiasedMFScorer(embedding_size=32, epochs=10)
model.train(from_interactions_df(train))

# Straight from the arrays: LensKit's own batch scoring goes user by user, and would slow it unfairly.
users = model.users.numbers(test.user_id.to_numpy(), missing="negative")
items = model.items.numbers(test.item_id.to_numpy(), missing="negative")
factors = np.einsum("ij,ij->i", model.user_embeddings[users], model.item_embeddings[items])
predicted = model.bias.global_bias + model.bias.user_biases[users] * (users >= 0)
predicted += model.bias.item_biases[items] * (items >= 0) + factors * ((users >= 0) & (items >= 0))
error = predicted.clip(train.rating.min(), train.rating.max()) - test.rating.to_numpy()
print(json.dumps({"rmse": float(np.sqrt(np.mean(error**2)))}))
