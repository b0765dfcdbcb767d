"""Reads a source the quickest way first, and again more carefully if that meets something that it cannot vouch for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from pyspark.sql import DataFrame, Row

from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources, is_unreadable_file, root_cause
from recsys_spark.engine.workspace import Workspace
from recsys_spark.errors import InputError
from recsys_spark.io import columns
from recsys_spark.io.cells import checks
from recsys_spark.io.formats import sql
from recsys_spark.io.options import InputOptions
from recsys_spark.io.sources import Input, open_source
from recsys_spark.io.table import ReadAgain, Reading, Source
from recsys_spark.progress import log

T = TypeVar("T")


@dataclass(frozen=True)
class Attempt:
    work: Workspace
    source: Source
    options: InputOptions
    reading: Reading

    def rejected_rows(self, judge: Callable[[Source], DataFrame]) -> DataFrame:
        """Files are opened again for their names and their rows as written: clean input never pays for those."""
        source = self.source
        if source.files and not self.reading.by_driver:
            reading = replace(self.reading, hopeful=False, with_names=len(source.files) > 1)
            source = open_source(self.work, source.label, self.options, reading)
        return checks.rejected_rows(judge(source), source)

    def refuse_too_many(self, totals: Row, judge: Callable[[Source], DataFrame]) -> None:
        if not totals.rejected:
            return
        rejected = self.rejected_rows(judge)
        checks.refuse_changed_header(rejected, self.source, self.options)
        if totals.rejected > self.options.max_bad_rows:
            raise checks.refusal(rejected, self.source, totals.rejected, totals.rows)


def read_with_care(
    work: Workspace, source: Input, options: InputOptions, use: Callable[[Attempt], T], reading: Reading
) -> T:
    """Text that the engine cannot read is read again by the driver, which says why."""
    own = work.child()
    opened = open_source(own, source, options, reading)
    try:
        result = use(Attempt(own, opened, options, reading))
        if opened.passed_over:
            log.warning("Passed over in %s: %s", opened.label, columns.listing(opened.passed_over))
        return result
    except ReadAgain as again:
        own.close()
        changes = again.changes
    except ENGINE_ERRORS as error:
        own.close()
        is_file = bool(opened.files)
        if not isinstance(source, str) or is_lack_of_resources(error) or (is_file and not is_unreadable_file(error)):
            raise
        if not is_file or reading.by_driver or all(table.format == "Parquet" for table in opened.tables):
            kind = "it is truncated or corrupt: " if is_file else ""
            raise InputError(sql.without_secrets(f"cannot read {source}: {kind}{root_cause(error)}")) from None
        changes = {"by_driver": True}
    return read_with_care(work, source, options, use, replace(reading, hopeful=False, **changes))
