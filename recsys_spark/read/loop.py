"""Reads a source the quickest way first, and again more carefully if that meets something that it cannot vouch for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from pyspark.sql import DataFrame, Row

from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources, is_unreadable_file, root_cause
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.progress import log
from recsys_spark.read import columns
from recsys_spark.read.formats import sql
from recsys_spark.read.sources import Input, open_source
from recsys_spark.read.table import ReadAgain, Reading, ReadMode, Source
from recsys_spark.read.validate import checks
from recsys_spark.settings import InputOptions

T = TypeVar("T")


@dataclass(frozen=True)
class Attempt:
    scope: Scope
    source: Source
    options: InputOptions
    reading: Reading

    def rejected_rows(self, judge: Callable[[Source], DataFrame]) -> DataFrame:
        """Files are opened again for their names and their rows as written: clean input never pays for those."""
        source = self.source
        if source.files and self.reading.mode is not ReadMode.DRIVER:
            reading = replace(self.reading, mode=ReadMode.GENERAL, with_names=len(source.files) > 1)
            source = open_source(self.scope, source.label, self.options, reading)
        return checks.rejected_rows(judge(source), source)

    def refuse_too_many(self, totals: Row, judge: Callable[[Source], DataFrame]) -> None:
        if not totals.rejected:
            return
        rejected = self.rejected_rows(judge)
        checks.refuse_changed_header(rejected, self.source, self.options)
        if totals.rejected > self.options.max_bad_rows:
            raise checks.refusal(rejected, self.source, totals.rejected, totals.rows)


def read_checked(
    scope: Scope, source: Input, options: InputOptions, check: Callable[[Attempt], T], reading: Reading
) -> T:
    """Each turn of the loop knows one more thing about the input than the last, or takes a slower mode."""
    while True:
        own = scope.child()
        opened = open_source(own, source, options, reading)
        try:
            result = check(Attempt(own, opened, options, reading))
        except ReadAgain as again:
            changes = again.changes
        except ENGINE_ERRORS as error:
            _raise_unless_text(error, source, opened, reading)
            changes = {"mode": ReadMode.DRIVER}  # which says why
        else:
            if opened.passed_over:
                log.warning("Passed over in %s: %s", opened.label, columns.listing(opened.passed_over))
            return result
        own.close()
        reading = replace(reading, **{"mode": max(reading.mode, ReadMode.GENERAL), **changes})


def _raise_unless_text(error: Exception, source: Input, opened: Source, reading: Reading) -> None:
    is_file = bool(opened.files)
    if not isinstance(source, str) or is_lack_of_resources(error) or (is_file and not is_unreadable_file(error)):
        raise error
    if not is_file or reading.mode is ReadMode.DRIVER or all(table.format == "Parquet" for table in opened.tables):
        kind = "it is truncated or corrupt: " if is_file else ""
        raise InputError(sql.without_secrets(f"cannot read {source}: {kind}{root_cause(error)}")) from None
