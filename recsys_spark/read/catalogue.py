"""The catalogue: which items may be listed, their titles, and the attributes that a model may learn from."""

import re
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.engine.failures import ENGINE_ERRORS, root_cause
from recsys_spark.engine.frames import named
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import columns, ids, side_inputs, times
from recsys_spark.read.columns import YEAR
from recsys_spark.read.sources import Input
from recsys_spark.read.table import Reading, ReadMode
from recsys_spark.read.values import MISSING_WORDS, MIXED_MARKS, NumberCell
from recsys_spark.schema import ITEM, TITLE
from recsys_spark.settings import InputOptions, Ranking

_YEAR_IN_TITLE = "\\(([0-9]{4})(?:[-\u2013][0-9]{0,4})? ?\\)[ )]*$"
_TAGS = re.compile(r"(movie|item|product)?(genre|tag|categor(y|ie)|keyword)s?")
_ROLES = {"recsys_id": ITEM, "recsys_title": TITLE, "recsys_year": YEAR}


@dataclass(frozen=True)
class Catalogue:
    """Each frame has one row an item."""

    titles: DataFrame  # with TITLE, if the file has titles
    listed: DataFrame  # those of them that may be listed
    attributes: DataFrame  # each further column is YEAR, a number or an array of tags


def titled(frame: DataFrame, catalogue: Catalogue | None, name: str = ITEM, title: str = TITLE) -> DataFrame:
    """With the `title` of the item that is in the column `name`, or else its id."""
    own = F.col(name).cast("string")
    if catalogue is None or TITLE not in catalogue.titles.columns:
        return frame.withColumn(title, own)
    titles = ids.converted(catalogue.titles.toDF(name, title), name, ids.inner_type(frame.schema[name].dataType))
    return frame.join(titles, name, "left").select(*frame.columns, F.coalesce(F.col(title), own).alias(title))


def _year(frame: DataFrame) -> Column:
    """From a year, a date or an epoch in the YEAR column, or else from the end of the title."""
    text, found = F.col(YEAR), []
    if YEAR in frame.columns:
        is_epoch = text.rlike(r"^-?[0-9]{9,}(?:\.0)?$")
        day = F.floor(times.from_epoch(F.when(is_epoch, text)) / times.DAY).cast("int")
        written = F.regexp_extract(text, r"(?:^|[^0-9])((?:1[5-9]|20)[0-9]{2})(?:[01][0-9][0-3][0-9])?(?:$|[^0-9])", 1)
        found += [F.year(F.date_from_unix_date(day)), F.when(written != "", written.cast("int"))]
    if TITLE in frame.columns:
        in_title = F.regexp_extract(TITLE, _YEAR_IN_TITLE, 1)
        found.append(F.when(in_title != "", in_title.cast("int")))
    return F.coalesce(*found, F.lit(None).cast("int"))


def _typed(frame: DataFrame, names: list[str], options: InputOptions) -> DataFrame:
    """A text column becomes numbers, or truth values, if all of it is. Tags stay text, even as numbers."""
    tried, fits = [], []
    for name in (name for name in names if ids.is_text(frame, name) and not _TAGS.fullmatch(columns.plain(name))):
        cell, word = NumberCell(named(name), StringType(), options), F.lower(F.trim(named(name)))
        for value in (cell.number(), F.when(word.isin("true", "false"), word == "true")):
            tried.append((name, value))
            is_whole = F.min(F.when(~word.isin(*MISSING_WORDS), value.isNotNull()))
            fits.append(is_whole & (F.bit_or(cell.notation()) != MIXED_MARKS))
    found = frame.agg(F.count("*"), *[fit.alias(f"fit_{n}") for n, fit in enumerate(fits)]).collect()[0][1:]
    typed = {name: value for (name, value), fit in zip(tried, found, strict=True) if fit}
    return frame.withColumns(typed) if typed else frame


def _attributes(frame: DataFrame, names: list[str], wanted: tuple[str, ...] | None) -> dict[str, Column]:
    """A number other than the year may be made from the ratings, as an average is, so it has to be named."""
    if wanted is None:
        is_bare = names[:1] == [ITEM] and "column_3" in names[2:3]  # id, title, genres, as in MovieLens's older files
        chosen = [name for name in names if _TAGS.fullmatch(columns.plain(name)) or (is_bare and name == "column_3")]
        chosen = [*(name for name in chosen if frame.schema[name].dataType.typeName() in ("string", "array")), YEAR]
    else:
        asked = [name.strip() for each in wanted for name in each.split(",") if name.strip().lower() != "none"]
        chosen = [
            YEAR
            if name.lower() == YEAR
            else names[columns.chosen(names, name, "--item-features", source="the catalogue")[0]]
            for name in asked
        ]

    def attribute(name: str) -> Column:
        kind = frame.schema[name].dataType.typeName()
        if kind == "string":
            return F.split(F.lower(F.regexp_replace(F.trim(named(name)), r"""[\[\]'"]""", "")), r"\s*[|,;]\s*")
        return named(name).cast("array<string>" if kind == "array" else "double")

    return {
        "genres" if name == "column_3" else name: F.col("recsys_year") if name == YEAR else attribute(name)
        for name in chosen
    }


def _listed(frame: DataFrame, ranking: Ranking) -> DataFrame:
    if (since := ranking.released_since) is not None:
        if (latest := frame.agg(F.max("recsys_year")).collect()[0][0]) is None:
            raise InputError(
                '--released-since needs each item\'s year, from titles that end like "(2018)" or from a column of '
                "--items. Name one that has the year or date of release with --items-year-column."
            )
        if latest < since:
            raise InputError(f"no item was released since {since}: the latest is from {latest}.")
        frame = frame.where(F.col("recsys_year") >= since)
    if ranking.where:
        own = columns.listing([name for name in frame.columns if name not in _ROLES])
        try:
            if (frame := frame.where(ranking.where)).head() is None:
                raise InputError(f"no item of the catalogue meets --where {ranking.where}.")
        except ENGINE_ERRORS as error:
            raise InputError(
                f"cannot use --where {ranking.where}: {root_cause(error)}\nThe catalogue has: {own}."
            ) from None
    return frame


def read_catalogue(scope: Scope, source: Input, options: InputOptions, ranking: Ranking, known: DataFrame) -> Catalogue:
    """`known` has the items that have been rated."""
    rows = side_inputs.read_rows(scope, source, options, Reading("items", mode=ReadMode.GENERAL))
    if not rows.count:
        raise InputError("the catalogue has no items.")
    side_inputs.refuse_header_as_data(rows, source, lambda _: known)
    frame = ids.narrowed(rows.frame, ITEM)
    ours = {"recsys_id": F.col(ITEM), "recsys_year": _year(frame)} | (
        {"recsys_title": F.col(TITLE)} if TITLE in frame.columns else {}
    )
    frame = frame.select(*rows.own_columns(avoiding=()), *[column.alias(name) for name, column in ours.items()])
    if ranking.where or options.item_features:
        frame = _typed(frame, rows.names, options)

    def by_item(chosen: DataFrame, values: dict[str, Column]) -> DataFrame:
        items = chosen.select(F.col("recsys_id").alias(ITEM), *[value.alias(name) for name, value in values.items()])
        return (
            items.groupBy(ITEM).agg(*[F.min(named(name)).alias(name) for name in values])
            if values
            else items.distinct()
        )

    title = {TITLE: F.col("recsys_title")} if "recsys_title" in ours else {}
    attributes = by_item(frame, _attributes(frame, rows.names, options.item_features))
    return Catalogue(by_item(frame, title), by_item(_listed(frame, ranking), title), attributes)
