"""The items most like one item, or like each."""

import math

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from recsys_spark.engine.scope import Scope
from recsys_spark.engine.tasks import Batches
from recsys_spark.errors import InputError
from recsys_spark.kernels.histories import positions
from recsys_spark.models.model import Model
from recsys_spark.ranking.index import Listable, outer
from recsys_spark.schema import ITEM, RANK, SCORE, SIMILAR, TITLE

ITEMS_AT_ONCE, ITEMS_PER_TASK = 256, 50_000


def similar_items(scope: Scope, model: Model, listable: Listable, item: str | None) -> DataFrame:
    """For each rated item, or just for `item`."""
    asked = np.flatnonzero(listable.lister.signals.counts)
    if item is not None:
        asked = np.intersect1d(asked, positions(pa.array([item]), listable.ids))
        if not len(asked):
            raise InputError(f'no item "{item}" has any ratings. Give its id, not its title.')
    own = {ITEM: listable.ids.type, RANK: pa.int32(), SIMILAR: listable.ids.type, SCORE: pa.float64()}
    schema = pa.schema([*pa.schema(own), *list(listable.items.schema)[1:]])
    shared = scope.broadcast((listable, asked))

    def rows(batches: Batches) -> Batches:
        listable, asked = shared()
        for first in (first for batch in batches for first in batch.column(0).to_pylist()):
            scores, found = listable.lister.similar(chunk := asked[first : first + ITEMS_AT_ONCE])
            row, rank = np.nonzero(found >= 0)
            ids, *titles = listable.items.take(found[row, rank]).columns
            yield from pa.table(
                [listable.ids.take(chunk[row]), rank + 1, ids, scores[row, rank], *titles], schema=schema
            ).to_batches()

    tasks = scope.backend.task_count(math.ceil(len(asked) / ITEMS_PER_TASK))
    firsts = scope.spark.range(0, len(asked), ITEMS_AT_ONCE, tasks)
    found = scope.backend.map_batches(firsts, rows, from_arrow_schema(schema))
    return found.select(
        outer(found, ITEM, ITEM, model),
        RANK,
        outer(found, SIMILAR, ITEM, model),
        SCORE,
        *[TITLE] * (TITLE in found.columns),
    )
