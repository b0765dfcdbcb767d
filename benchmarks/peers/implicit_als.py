"""nDCG@10 of implicit's ALS at its defaults, judged as we judge ours.  Usage: implicit_als.py TRAIN TEST"""

import json
import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

train, test = map(pd.read_parquet, sys.argv[1:])
(rows, users), (columns, items) = pd.factorize(train.userId), pd.factorize(train.movieId)
rated = csr_matrix((np.ones(len(train), np.float32), (rows, columns)))
with threadpool_limits(1, "blas"):
    (model := AlternatingLeastSquares(random_state=0)).fit(rated, show_progress=False)
wanted = test[(test.rating > train.rating.mean()) & test.userId.isin(users)].groupby("userId").movieId.agg(set)
asked, gains = users.get_indexer(wanted.index), 1 / np.log2(np.arange(10) + 2)
lists = items.to_numpy()[model.recommend(asked, rated[asked], N=10)[0]]
ndcg = [
    gains @ [item in own for item in found] / gains[: len(own)].sum() for own, found in zip(wanted, lists, strict=True)
]
print(json.dumps({"ndcg": float(np.mean(ndcg))}))
