"""What a cell says: a number, that there is none, or something unusable."""

import re
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, DataType, NumericType

from recsys_spark.engine.frames import try_cast
from recsys_spark.settings import InputOptions

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "null", "nan", "none", "?", "-", "\\n")
# Casting alone would accept NaN, Infinity, 4d and 0x1p2.
NUMBER = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}%s[0-9]{3}$"  # 1,234 or 1.234, which may be a thousand or one and a bit
LARGEST = 1e15
HAS_COMMA, MAY_BE_THOUSANDS = 1, 2
MIXED_MARKS = HAS_COMMA | MAY_BE_THOUSANDS


def missing_words(options: InputOptions) -> list[str]:
    return [*MISSING_WORDS, *(word.strip().lower() for word in options.missing)]


def number_in(text: str) -> float | None:
    plain = text.strip().replace(",", ".")
    return float(plain) if re.match(NUMBER, plain) else None


def looks_like_rating(text: str, options: InputOptions) -> bool:
    return number_in(text) is not None or text.strip().lower() in missing_words(options)


@dataclass(frozen=True)
class NumberCell:
    """Parsing is dear, so `number` is selected as a column once, and then judged."""

    cell: Column
    kind: DataType
    options: InputOptions
    decimal_comma: bool = False  # the file has one, so a point may separate thousands
    allows_comma: bool = False

    @property
    def _is_number(self) -> bool:
        return isinstance(self.kind, NumericType | BooleanType)

    @property
    def _text(self) -> Column:
        return self.cell.cast("string")

    def _may_be_thousands(self) -> Column:
        comma = self.options.decimal == "comma" if self.options.decimal else self.decimal_comma
        if self.allows_comma and not (comma or self.options.decimal):
            return F.lit(False)
        mark = "." if comma else ","
        return F.when(self._text.contains(mark), self._text.rlike(THOUSANDS % f"[{mark}]")).otherwise(False)

    def number(self) -> Column:
        if self._is_number:
            return self.cell.cast("double")
        text = self._text
        tidied = F.translate(F.btrim(text, F.lit(" \t\u00a0")), ",\u2212", ".-")
        thousands = try_cast(F.translate(text, ",.", ""), "double") if self.options.decimal else F.lit(None)
        number = F.when(self._may_be_thousands(), thousands).when(text.rlike(NUMBER), try_cast(text, "double"))
        return number.when(tidied.rlike(NUMBER), try_cast(tidied, "double"))

    def notation(self) -> Column:
        """What a cell shows about decimal marks, in a file whose first lines had no decimal comma."""
        if self._is_number or self.decimal_comma or self.options.decimal:
            return F.lit(0)
        dotted = F.when(F.length(self._text) > 4, F.when(self._text.rlike(THOUSANDS % "[.]"), MAY_BE_THOUSANDS))
        return F.when(self._text.contains(","), HAS_COMMA).otherwise(F.coalesce(dotted, F.lit(0)))

    def is_missing(self, number: Column) -> Column:
        marks = [value for word in self.options.missing if (value := number_in(word)) is not None]
        if self._is_number:
            absent = number.isNull() | F.isnan(number)
            return absent | number.isin(*marks) if marks else absent
        word = F.lower(F.trim(F.coalesce(self._text, F.lit(""))))
        is_word = word.isin(*missing_words(self.options))
        return F.when(number.isNull(), is_word).otherwise(number.isin(*marks) if marks else False)

    def problem(self, number: Column) -> Column:
        """Why a cell that is not missing cannot be used, or NULL."""

        def saying(reason: str) -> Column:
            return F.concat(F.lit('the rating "'), self._text, F.lit(f'" {reason}'))

        problem = F.when(F.abs(number) > LARGEST, saying("is infinite, or too large"))
        if not self._is_number:
            advice = "could be a decimal or thousands: give --decimal point or --decimal comma"
            unclear = F.when(self._may_be_thousands(), saying(advice))
            problem = problem.when(number.isNull(), unclear.otherwise(saying("is not a number")))
        if self.options.scale:
            low, high = self.options.scale
            problem = problem.when(~number.between(low, high), saying(f"is outside the scale {low:g} to {high:g}"))
        return problem
