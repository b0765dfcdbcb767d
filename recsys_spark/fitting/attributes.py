"""A catalogue's attributes as a matrix that a model can regress on."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from recsys_spark.engine.frames import to_arrow, try_cast
from recsys_spark.fitting.training import TrainingSet
from recsys_spark.kernels.blocks import Array
from recsys_spark.kernels.histories import positions
from recsys_spark.read import ids
from recsys_spark.read.columns import YEAR
from recsys_spark.schema import ITEM

MOST_TAGS, FEWEST_ITEMS_PER_TAG = 200, 3


@dataclass(frozen=True)
class Attributes:
    """`matrix` has a row for each rated item, and then for each `unrated` one. The usual item is all zeros."""

    names: list[str]
    unrated: pa.Array
    matrix: Array

    @staticmethod
    def of(training: TrainingSet, rated: pa.Array) -> "Attributes":
        nothing = Attributes([], rated[:0], np.zeros((len(rated), 0), np.float32))
        if training.catalogue is None:
            return nothing
        frame = ids.converted(training.catalogue.attributes, ITEM, training.frame.schema[ITEM].dataType)
        table = to_arrow(frame.where(try_cast(F.col(ITEM), training.items.id_type.simpleString()).isNotNull())).sort_by(
            ITEM
        )
        listed = table[ITEM].combine_chunks()
        unrated = listed.filter(pa.array(positions(listed, rated) < 0)).cast(rated.type)
        rows = positions(pa.concat_arrays([rated, unrated]), listed)
        table = table.take(pa.array(rows, mask=rows < 0))
        found = {name: _columns(name, table[name], len(rated)) for name in table.column_names if name != ITEM}
        found = {name: each for name, each in found.items() if each.shape[1]}
        return Attributes(list(found), unrated, np.hstack(list(found.values()), dtype=np.float32)) if found else nothing


def _columns(name: str, values: pa.ChunkedArray, rated: int) -> Array:
    """A 0/1 column for each common tag, or one standardised number. Either is centred on the rated items."""
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        lists = [set(filter(None, tags or ())) for tags in values.to_pylist()]
        counts = Counter(tag for tags in lists[:rated] for tag in tags)
        common = sorted(
            (tag for tag in counts if counts[tag] >= FEWEST_ITEMS_PER_TAG), key=lambda tag: (-counts[tag], tag)
        )
        numbers = {tag: number for number, tag in enumerate(common[:MOST_TAGS])}
        matrix = np.zeros((len(lists), len(numbers)), np.float32)
        for row, tags in enumerate(lists):
            matrix[row, [numbers[tag] for tag in tags if tag in numbers]] = 1
        return np.asarray(matrix - matrix[:rated].mean(axis=0))
    number = values.cast(pa.float64()).to_numpy()
    known = np.isfinite(number[:rated])
    if len(np.unique(number[:rated][known])) < 2:
        return np.zeros((len(number), 0))
    if name == YEAR:  # the log of its age
        number = np.log1p(np.maximum(number[:rated][known].max() - number, 0))
    standard = (number - number[:rated][known].mean()) / number[:rated][known].std()
    return np.asarray(np.nan_to_num(standard).clip(-5, 5)[:, None])
