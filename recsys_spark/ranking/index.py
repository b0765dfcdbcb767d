"""The item side of a list: what the ranker, the rating model and the catalogue each say, under one numbering."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.engine.frames import to_arrow
from recsys_spark.errors import InputError
from recsys_spark.fitting.blocks import check_item_side
from recsys_spark.fitting.iterative import vectors
from recsys_spark.fitting.ranker import BYTES_PER_ITEM, Ranker, in_id_order
from recsys_spark.kernels.blocks import Array
from recsys_spark.kernels.histories import positions
from recsys_spark.kernels.lists import Lister
from recsys_spark.models.model import Model
from recsys_spark.read import ids
from recsys_spark.read.catalogue import Catalogue
from recsys_spark.schema import BIAS, FACTORS, ITEM, SUPPORT, TITLE
from recsys_spark.settings import Ranking


def at(values: pa.Table | pa.Array, numbers: Array) -> pa.Table | pa.Array:
    """NULL where the number is -1."""
    return values.take(pa.array(numbers, mask=numbers < 0))


def outer(frame: DataFrame, name: str, role: str, model: Model) -> Column:
    """Ids go out as text if the model or any other input had them so, and otherwise as longs."""
    is_text = ids.is_text(frame, name) or isinstance(model.facts[role].id_type, StringType)
    return F.col(name).cast("string" if is_text else "long").alias(name)


@dataclass(frozen=True)
class Listable:
    items: pa.Table  # the ids in order, and any titles
    values: pa.Table  # each one's part in a prediction, which is NULL if the model does not know it
    lister: Lister

    @property
    def ids(self) -> pa.Array:
        return self.items[ITEM].combine_chunks()

    @staticmethod
    def of(model: Model, ranker: Ranker, catalogue: Catalogue | None, ranking: Ranking) -> "Listable":
        side, learned = model.facts[ITEM], model.learned
        check_item_side(model.scope.backend, side.count, side.id_bytes + BYTES_PER_ITEM)
        values, factors = model.values(ITEM), [FACTORS] * bool(learned.unknown_item[1:])
        trained = to_arrow(learned.items.select(ITEM, SUPPORT, BIAS, *factors, *values))
        listed = trained.select([ITEM]) if catalogue is None else to_arrow(catalogue.listed)
        sources = [ranker.items, trained[ITEM].combine_chunks(), listed[ITEM].combine_chunks()]
        kind = pa.int64() if all(pa.types.is_integer(each.type) for each in sources) else pa.string()
        items = in_id_order(pc.unique(pa.concat_arrays([each.cast(kind) for each in sources])))

        trained, in_catalogue = at(trained, positions(items, sources[1])), positions(items, sources[2])
        support = trained[SUPPORT].fill_null(0).to_numpy()
        if not support[in_catalogue >= 0].any() and not (
            catalogue and (ranking.where or ranking.released_since) and _knows_any(model, catalogue)
        ):
            raise InputError(
                "the model knows none of the catalogue's items. Check its id column, or name it with --items-id-column."
            )
        if not (allowed := (in_catalogue >= 0) & (support >= ranking.min_ratings)).any():
            raise InputError(f"no candidate has {ranking.min_ratings} ratings. Lower --min-ratings.")
        signals = ranker.signals.renumbered(positions(ranker.items, items), len(items))
        signals = replace(signals, counts=np.maximum(signals.counts, support))  # it may have learned from a few ratings
        top = min(ranking.top, int(allowed.sum()))
        titles = {TITLE: at(listed, in_catalogue)[TITLE]} if TITLE in listed.column_names else {}
        lister = Lister(signals, ranker.weights, allowed, vectors(trained, learned.unknown_item), model.sd, top)
        return Listable(pa.table({ITEM: items, **titles}), trained.select(trained.column_names[-len(values) :]), lister)


def _knows_any(model: Model, catalogue: Catalogue) -> bool:
    known, listed = ids.matched(model.learned.items.where(F.col(SUPPORT) > 0), catalogue.titles, ITEM)
    return known.join(listed, ITEM, "left_semi").head() is not None
