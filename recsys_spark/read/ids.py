"""Ids. Two are the same when their text is: 7 is "7", and "007" is another.

Inside, a column of ids is long if all of them are plain integers, since that is much quicker, and otherwise text.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DataType, DecimalType, FractionalType, IntegralType, LongType, StringType

from recsys_spark.engine.frames import sorted_by, try_cast
from recsys_spark.read.table import Table

LARGEST_EXACT = {"float": 2**24, "double": 2**53}
# How Python and Java write an integer that has been a float.
WHOLE_FLOAT = r"^(?:(?:0|-?[1-9][0-9]{0,15})\.0+|-?[1-9]\.[0-9]+E(?:[7-9]|1[0-5]))\z"
ROUNDED = r"^[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2}\z"
NULL_WORDS = ("na", "n/a", "#n/a", "<na>", "null", "nan", "\\n")  # what R, pandas and databases export for no value
# The ways of writing a text id, as bits.
INTEGER, FLOAT, MISSING_WORD, OTHER = 1, 2, 4, 8


def inner_type(kind: DataType) -> DataType:
    whole_decimal = isinstance(kind, DecimalType) and kind.scale == 0 and kind.precision <= 18
    is_number = isinstance(kind, IntegralType | FractionalType) and not isinstance(kind, DecimalType)
    return LongType() if is_number or whole_decimal else StringType()


def outer_type(written: set[DataType]) -> DataType:
    """The type in which ids go out, given the types in which files had them."""
    if any(inner_type(kind) == StringType() for kind in written):
        return StringType()
    kind, *others = written
    return kind if isinstance(kind, IntegralType) and not others else LongType()


def as_id(cell: Column, kind: DataType) -> Column:
    """A cell as a long or as text; NULL if it is no id."""
    if largest := LARGEST_EXACT.get(kind.typeName()):  # pandas turns integers with a gap into floats
        return F.when(F.abs(cell) <= largest, F.when(cell == F.floor(cell), cell.cast("long")))
    if isinstance(kind, BinaryType):
        return F.hex(cell)
    if isinstance(kind, DecimalType) and kind.scale > 0:
        return F.regexp_replace(cell.cast("string"), r"\.0+$", "")
    return cell.cast(inner_type(kind))


def in_column(table: Table, index: int) -> Column:
    """A table's column as ids."""
    return as_id(table.cell(index), table.types[index])


def is_absent(id_column: Column, kind: DataType) -> Column:
    return id_column.isNull() | (id_column == "") if inner_type(kind) == StringType() else id_column.isNull()


def as_integer(text: Column) -> Column:
    """The long that is written as `text`, or NULL."""
    could_be = F.ascii(text).between(ord("-"), ord("9")) & (F.octet_length(text) <= 20)
    return F.when(could_be, F.when(text.rlike(r"^(?:0|-?[1-9][0-9]*)\z"), try_cast(text, "long")))


def is_whole_float(text: Column) -> Column:
    return F.when(text.contains("."), text.rlike(WHOLE_FLOAT)).otherwise(False)


def without_point(text: Column) -> Column:
    """7.0 as 7, and any other text as it is."""
    number = try_cast(text, "double")
    from_java = F.when(number == F.floor(number), number.cast("long").cast("string")).otherwise(text)
    whole = F.when(text.contains("E"), from_java).otherwise(F.substring_index(text, ".", 1))
    return F.when(is_whole_float(text), whole).otherwise(text)


def is_missing_word(text: Column) -> Column:
    return F.when(F.octet_length(text) <= 4, F.lower(text).isin(*NULL_WORDS)).otherwise(False)


def spellings(text: Column, number: Column) -> Column:
    """The bits of all the ways in which a column's ids are written. `number` is each one `as_integer`."""
    spelling = F.when(number.isNotNull(), INTEGER).when(text.isNull(), 0).when(is_whole_float(text), FLOAT)
    return F.coalesce(F.bit_or(spelling.when(is_missing_word(text), MISSING_WORD).otherwise(OTHER)), F.lit(0))


def is_text(frame: DataFrame, name: str) -> bool:
    return isinstance(frame.schema[name].dataType, StringType)


def any_whole_float(table: DataFrame, name: str) -> Column:
    return F.max(is_whole_float(F.col(name)) if is_text(table, name) else F.lit(False))


def key(frame: DataFrame, name: str) -> Column:
    """A long to hash that is the same for 7 and "7"."""
    column = F.col(name)
    return F.coalesce(as_integer(column), F.xxhash64(column)) if is_text(frame, name) else column


def sort_keys(frame: DataFrame, *names: str) -> list[Column]:
    """Text ids that are integers go by value, before the rest."""
    return [key for name in names for key in [as_integer(F.col(name))] * is_text(frame, name) + [F.col(name)]]


def ordered(frame: DataFrame, *names: str) -> DataFrame:
    return sorted_by(frame, frame.columns, sort_keys(frame, *names)).select(*frame.columns)


def converted(table: DataFrame, name: str, kind: DataType) -> DataFrame:
    """`table` with its ids as the inner type `kind`. Ids that cannot be one go: nothing would match them."""
    if table.schema[name].dataType == kind:
        return table
    if kind == LongType() and is_text(table, name):
        return table.withColumn(name, as_integer(F.col(name))).where(F.col(name).isNotNull())
    return table.withColumn(name, F.col(name).cast(kind))


def matched(left: DataFrame, right: DataFrame, *names: str) -> tuple[DataFrame, DataFrame]:
    """Both frames with the same id types, and no row lost."""
    for name in names:
        if is_text(left, name) != is_text(right, name):
            left, right = converted(left, name, StringType()), converted(right, name, StringType())
    return left, right


def narrowed(table: DataFrame, name: str) -> DataFrame:
    """`table` with its ids as longs, if all of them are integers."""
    number = as_integer(without_point(F.col(name)))
    if is_text(table, name) and table.where(number.isNull()).head() is None:
        return table.withColumn(name, number)
    return table
