"""Delimited text as a table. The engine splits the lines, wherever they came from."""

from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.frames import SplitLine, literal_pattern
from recsys_spark.read.formats.dialect import NO_SEPARATOR, SEPARATORS, Dialect
from recsys_spark.read.formats.formulas import unguarded
from recsys_spark.read.formats.syntax import Syntax
from recsys_spark.read.formats.text import BOM, MAX_LINE
from recsys_spark.read.table import BACKSLASHES, NEEDS_DRIVER, Table


def _unquoted(syntax: Syntax, field: Column) -> Column:
    """A field's value: padding goes, but spaces inside quotes stay."""
    trimmed = F.btrim(field, F.lit(" \t"))
    inside = F.regexp_replace(F.substr(trimmed, F.lit(2), F.length(trimmed) - 2), syntax.escape_pattern, "$1$2")
    quoted = F.when(trimmed.rlike(f"(?s)^{syntax.quoted}$"), inside).otherwise(trimmed)
    return unguarded(F.when(trimmed.startswith('"'), quoted).otherwise(trimmed))


def untrusted_line(backend: Backend) -> Column:
    line = F.col("value")
    return backend.is_not_utf8(line) | (F.octet_length(line) > MAX_LINE) | line.startswith(BOM)


def _fields(backend: Backend, lines: DataFrame, syntax: Syntax) -> SplitLine:
    """The grammar is dear, so only lines with a quote, or with padding that `trim` would miss, go through it."""
    line, parsed, separator = F.col("value"), F.col("parsed"), syntax.separator
    needs_grammar = line.contains('"') | F.when(line.contains("'"), line.rlike(r"'\s*[=+@-]")).otherwise(False)
    if separator != "\t":
        needs_grammar |= line.contains("\t")
    if separator == " ":
        needs_grammar |= line.contains("  ") | line.startswith(" ") | line.endswith(" ")
    ended = F.concat(F.btrim(line, F.lit(" \t")) if separator == " " else line, F.lit(separator))
    by_grammar = F.when(needs_grammar, F.regexp_extract_all(ended, F.lit(syntax.field_pattern), 1))
    plain = backend.split(lines.withColumn("parsed", by_grammar), line, separator)
    return SplitLine(
        plain.frame,
        F.when(parsed.isNull(), plain.count).otherwise(F.size(parsed)),
        lambda index: F.when(parsed.isNull(), F.trim(plain.at(index))).otherwise(
            _unquoted(syntax, F.get(parsed, index))
        ),
    )


def as_table(backend: Backend, lines: DataFrame, dialect: Dialect, *, label: str, by_driver: bool) -> Table:
    line, syntax, width = F.col("value"), dialect.syntax, len(dialect.names)
    separator = syntax.separator
    # Only a line that starts with a separator, a space or a quote can be blank, which spares the rest the pattern.
    starts_blank = F.ascii(line).isin(0, *map(ord, {separator[0], " ", "\t", '"'}))
    is_data = F.when(starts_blank, ~line.rlike(syntax.blank_pattern)).otherwise(True)
    if dialect.not_data:
        is_data &= ~line.isin(*dialect.dropped_lines)
    fields = _fields(backend, lines.where(is_data), syntax)

    too_many = fields.count > width
    if dialect.ends_blank:
        too_many |= F.coalesce(fields.at(width - 1), F.lit("")) != ""
    shape = F.concat(F.lit("it has "), fields.count.cast("string"), F.lit(f" fields, not {dialect.fewest_fields}"))
    fault = F.when(too_many | (fields.count < dialect.fewest_fields), shape)
    if not by_driver:
        may_continue = F.when(F.col("parsed").isNotNull(), line.rlike(syntax.open_pattern)).otherwise(False)
        fault = F.when(untrusted_line(backend) | may_continue, NEEDS_DRIVER).otherwise(fault)
    if not syntax.backslashes:
        fits_only_so = ~line.rlike(syntax.whole_pattern) & line.rlike(replace(syntax, backslashes=True).whole_pattern)
        fault = F.when(F.when(line.contains('\\"'), fits_only_so), BACKSLASHES).otherwise(fault)

    kind = "list" if separator == NO_SEPARATOR else f"{SEPARATORS.get(separator, separator)}-separated text"
    return Table(
        label,
        kind if dialect.has_header else f"{kind}, no header",
        dialect.names,
        [StringType()] * width,
        fields.frame,
        cell=fields.at,
        text=line,
        fault=fault,
        sample=lambda: dialect.sample,
        has_header=dialect.has_header,
        decimal_comma=dialect.decimal_comma,
        allows_comma=separator == ";",
        unquoted=partial(_unquoted, syntax),
        raw_cells=F.coalesce(F.col("parsed"), F.split(line, literal_pattern(separator), -1)),
    )
