"""Times as microseconds since 1970 UTC, from however they are written. A time with no zone is taken as UTC.

Times are parsed only by a run that depends on them, so only such a run can fail on them.
"""

import re
import time as system_time
from dataclasses import dataclass, field, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DateType, IntegralType, NumericType, StringType, TimestampNTZType, TimestampType

from recsys_spark.engine.failures import ENGINE_ERRORS
from recsys_spark.engine.frames import try_cast
from recsys_spark.errors import InputError
from recsys_spark.read.values import MISSING_WORDS, NUMBER
from recsys_spark.schema import MICROS, TIME
from recsys_spark.settings import InputOptions

SECOND, DAY = 1_000_000, 86_400_000_000
SERIAL_1970, SERIAL_2100 = 25_569, 73_051  # a spreadsheet's numbers for days
YEAR_1900, YEAR_2069, YEAR_2100, CENTURY = (days * DAY for days in (-25_567, 36_160, 47_482, 36_525))
MOST_DATES = 100_000

# Spark's datetime patterns, for a date whose separators have become spaces.
DATES_IN_ANY_ORDER = ("yyyy M d", "yyyy MMM d", "d MMM yyyy", "MMM d yyyy", "d MMM yy", "MMM d yy")
DATES_BY_ORDER = {
    "dmy": ("d M yyyy", "d M yy", "ddMMyyyy", "ddMMyy"),
    "mdy": ("M d yyyy", "M d yy", "MMddyyyy", "MMddyy"),
    "ymd": ("yy M d", "yyyyMMdd", "yyMMdd"),
}
CLOCK_24, CLOCK_12 = "H:mm[:ss][.SSSSSSSSS]", "h:mm[:ss][.SSSSSSSSS]a"

_SHAPES = {"yyyy": "[0-9]{4}", "MMM": "[a-z]{3}", "d": "[0-9][0-9]?", "M": "[0-9][0-9]?"}
_PLAIN_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}Z?$"
_CLOCK = r"t?([0-9]{1,2}:[0-9:.,]*[0-9] ?(?:[ap]m)?) ?(?:z|utc|gmt)? ?([+-][0-9]{2}(?::?[0-9]{2})?)?"
_NOISE = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:st|nd|rd|th)\b|\b(?:at|of)\b"
_TYPED = "us"  # follows the microseconds of a typed time that has had to become text


def comparable(cell: Column, kind: DataType, *, as_text: bool) -> Column:
    """A time cell as a timestamp, a number or text, which is all that the rest of this module has to know."""
    if isinstance(kind, DateType):
        cell = F.timestamp_seconds(F.unix_date(cell).cast("long") * 86_400)
    elif isinstance(kind, TimestampNTZType):
        cell = F.concat(cell.cast("string"), F.lit("Z")).cast("timestamp")
    elif isinstance(kind, NumericType):
        return cell.cast("long") if isinstance(kind, IntegralType) else F.nanvl(cell.cast("double"), F.lit(None))
    elif not isinstance(kind, TimestampType):
        return cell.cast("string")
    return F.concat(F.unix_micros(cell).cast("string"), F.lit(_TYPED)) if as_text else cell


def from_epoch(cell: Column) -> Column:
    """Seconds, or a finer unit where so many seconds would be after the year 5000."""
    number = try_cast(cell, "double")
    size, whole = F.abs(number), F.coalesce(try_cast(cell, "long"), try_cast(number, "long"))
    return (
        F.when(size < 1e11, F.rint(number * SECOND).cast("long"))
        .when(size < 1e14, F.rint(number * 1000).cast("long"))
        .when(size < 1e17, whole)
        .when(size < 9e18, F.call_function("div", whole, F.lit(1000)))
    )


def _by_pattern(text: Column, pattern: str) -> Column:
    letters = re.sub("'[^']*'", "", pattern)
    if not re.search("[XxZzOV]", letters):  # or the session's zone would be used
        text, pattern = F.concat(text, F.lit(" +0000")), f"{pattern} Z"
    micros = F.unix_micros(F.try_to_timestamp(text, F.lit(pattern)))
    # Spark takes 95 for 2095.
    return F.when(micros >= YEAR_2069, micros - CENTURY).otherwise(micros) if letters.count("y") == 2 else micros


def _date(pattern: str) -> Column:
    """Only text of the pattern's shape is tried: a failure is slow, and Spark 3.5 may raise on it."""
    shape = re.sub("y+|M+|d+", lambda part: _SHAPES.get(part[0], "[0-9]{2}"), pattern)
    micros = F.when(F.col("date").rlike(f"^{shape}$"), _by_pattern(F.col("date"), pattern))
    return micros if " " in pattern else F.when(micros.between(YEAR_1900, YEAR_2100), micros)


def _first(patterns: tuple[str, ...]) -> Column:
    return F.coalesce(*map(_date, patterns), F.lit(None).cast("long"))


def _time_of_day() -> Column:
    clock = F.concat(F.lit("1970-01-01 "), F.col("clock"), F.lit(" "), F.col("zone"))
    by_12, by_24 = (_by_pattern(clock, f"yyyy-MM-dd {pattern} [XXX][XX][X]") for pattern in (CLOCK_12, CLOCK_24))
    return F.when(F.col("clock") == "", 0).when(F.col("clock").endswith("m"), by_12).otherwise(by_24)


@dataclass(frozen=True)
class TimeFormat:
    """How one input writes its times."""

    kind: DataType
    pattern: str | None = None  # the user's own
    digits: int = 0  # how many, where all the numbers are dates such as 20240301 or 20240301143000
    serial_days: bool = False
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the date patterns of each order that fits
    example: str | None = None  # of a date that the orders read differently

    @property
    def is_text(self) -> bool:
        return isinstance(self.kind, StringType)

    @property
    def is_ambiguous(self) -> bool:
        return len(self.orders) > 1

    @staticmethod
    def of(frame: DataFrame, options: InputOptions) -> "TimeFormat":
        found, time = TimeFormat(frame.schema[TIME].dataType), F.col(TIME)
        if isinstance(found.kind, TimestampType):
            return found
        if options.time_format:
            return replace(found, pattern=options.time_format)._checked(frame)
        is_number = time.rlike(NUMBER) if found.is_text else F.lit(True)
        number = F.when(is_number, try_cast(time, "double"))
        is_spelled = F.when(~is_number, ~time.rlike(_PLAIN_ISO)) if found.is_text else F.lit(False)
        low, high, any_spelled = frame.agg(F.min(number), F.max(number), F.max(is_spelled)).collect()[0]
        if low is not None and SERIAL_1970 < low <= high < SERIAL_2100:
            found = replace(found, serial_days=True)
        elif low is not None and (digits := [n for n in (6, 8, 12, 14) if 10 ** (n - 2) < low <= high < 10**n]):
            as_dates = replace(found, digits=digits[0])._with_orders(frame, options.date_order)
            if as_dates.orders:
                return as_dates
        return found._with_orders(frame, options.date_order) if any_spelled else found

    def _checked(self, frame: DataFrame) -> "TimeFormat":
        try:
            some = self.parsed(frame.where(F.col(TIME).isNotNull()).limit(1000))
            read, example = some.agg(F.count(MICROS), F.max(self.unreadable())).collect()[0]
        except ENGINE_ERRORS:
            raise InputError(
                f'--time-format "{self.pattern}" is not a datetime pattern that Spark can parse with.'
            ) from None
        if example and not read:
            raise InputError(f'--time-format "{self.pattern}" does not fit times such as "{example}".')
        return self

    def _split(self, frame: DataFrame) -> DataFrame:
        """Adds the `date`, `clock` and `zone` of each time that has to go through the patterns."""
        text = F.col(TIME).cast("string")
        words = F.when(~text.rlike(NUMBER), F.when(~text.rlike(_PLAIN_ISO), F.lower(text)))
        if self.digits:
            digits = F.lpad(try_cast(try_cast(text, "double"), "long").cast("string"), self.digits, "0")
            with_clock = F.regexp_replace(F.rpad(digits, 14, "0"), "(.{8})(..)(..)(..)", "$1 $2:$3:$4")
            words = F.when(text.rlike(NUMBER), with_clock if self.digits > 8 else digits).otherwise(words)
        date = F.regexp_replace(F.regexp_replace("words", _CLOCK, " "), "([a-z]{3})[a-z]+", "$1")
        zone = F.regexp_extract("words", _CLOCK, 2)
        return frame.withColumn("words", words).withColumns(
            {
                "date": F.trim(F.regexp_replace(F.regexp_replace(date, _NOISE, ""), "[-/., ]+", " ")),
                "clock": F.translate(F.regexp_extract("words", _CLOCK, 1), ", ", "."),
                "zone": F.when(zone == "", "+00").otherwise(zone),
            }
        )

    def _with_orders(self, frame: DataFrame, date_order: str | None) -> "TimeFormat":
        """Tries every pattern on every different date, and keeps the orders that read all that any of them does."""
        orders = {order: DATES_IN_ANY_ORDER + patterns for order, patterns in DATES_BY_ORDER.items()}
        patterns = list(dict.fromkeys(pattern for each in orders.values() for pattern in each))
        dates = (
            self._split(frame).where(F.col("date") != "").groupBy("date").agg(F.min(TIME).cast("string").alias(TIME))
        )
        tried = dates.limit(MOST_DATES).select(TIME, *[_date(each).alias(f"by_{n}") for n, each in enumerate(patterns)])
        rows = [(row[0], dict(zip(patterns, row[1:], strict=True))) for row in tried.collect()]
        read = {
            order: {text: (pattern, by[pattern]) for text, by in rows for pattern in each if by[pattern] is not None}
            for order, each in orders.items()
        }
        readable = set().union(*read.values())
        if self.digits and 2 * len(readable) <= len(rows):
            return self
        fitting = [order for order in read if len(read[order]) == len(readable)] or [o for o in read if read[o]]
        if date_order and (read[date_order] or not self.digits):
            fitting = [date_order]
        tomorrow = system_time.time() * SECOND + DAY
        fitting = [order for order in fitting if all(at < tomorrow for _, at in read[order].values())] or fitting
        disputed = [text for text in readable if len({read[order].get(text, (0, None))[1] for order in fitting}) > 1]
        used = {order: tuple(sorted({pattern for pattern, _ in read[order].values()})) for order in fitting}
        return replace(
            self, orders=used if disputed else dict(list(used.items())[:1]), example=min(disputed, default=None)
        )

    def parsed(self, frame: DataFrame, order: str | None = None) -> DataFrame:
        """Adds MICROS, which is NULL where the time is blank or cannot be read."""
        time, kept = F.col(TIME), frame.columns
        if isinstance(self.kind, TimestampType):
            return frame.withColumn(MICROS, F.unix_micros(time))
        micros = (
            F.rint((try_cast(time, "double") - SERIAL_1970) * DAY).cast("long")
            if self.serial_days
            else from_epoch(time)
        )
        if self.pattern:  # a number may have lost its leading zero
            text = time if self.is_text else time.cast("long").cast("string")
            is_short = text.rlike(f"^[0-9]{{{len(self.pattern) - 1}}}$")
            micros = _by_pattern(F.when(is_short, F.concat(F.lit("0"), text)).otherwise(text), self.pattern)
        elif self.is_text:
            iso = F.unix_micros(try_cast(F.concat(F.substring(time, 1, 19), F.lit("Z")), "timestamp"))
            micros = F.when(time.rlike(NUMBER), micros).when(time.rlike(_PLAIN_ISO), iso)
        if self.orders:
            spelled = _first(self.orders[order or next(iter(self.orders))]) + _time_of_day()
            frame, micros = self._split(frame), F.when(F.col("date").isNull(), micros).otherwise(spelled)
        if self.is_text:
            micros = F.when(time.endswith(_TYPED), try_cast(F.replace(time, F.lit(_TYPED)), "long")).otherwise(micros)
        return frame.select(*kept, micros.alias(MICROS))

    def unreadable(self) -> Column:
        """The text of a time that is there but could not be read."""
        text = F.col(TIME).cast("string")
        return F.when(F.col(MICROS).isNull(), F.when(~F.lower(text).isin(*MISSING_WORDS, "nat"), text))

    def ambiguity(self, why: str) -> InputError:
        flags = [f"--date-order {order}" for order in self.orders if order != "ymd"]
        return InputError(
            f'the date "{self.example}" is ambiguous: nothing shows the order of its day, month and year, and {why}.\n'
            f"Say which with {' or '.join(flags)}, or give the pattern, as in --time-format yy-MM-dd."
        )
