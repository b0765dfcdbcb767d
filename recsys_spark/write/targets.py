"""From what `--out` says to the place where rows go."""

from collections.abc import Sequence

from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import table_formats
from recsys_spark.read.formats import sql
from recsys_spark.settings import Sections
from recsys_spark.write.outputs import Output, refuse_missing_bucket, refuse_overlap
from recsys_spark.write.tables import CatalogTable, DatabaseTable, PathTable, TableOutput, checked_name


def claim(
    scope: Scope, target: str, settings: Sections, *, overwrite: bool, inputs: Sequence[str] = ()
) -> Output | TableOutput:
    """Checked, before any work, as safe to write."""
    backend, name = scope.backend, settings.output.table
    if not sql.is_sql(target):
        return Output.claim(scope, target, overwrite=overwrite, inputs=inputs, options=settings.output)
    table: TableOutput
    if by_path := table_formats.BY_PATH.fullmatch(target):
        refuse_missing_bucket(files := backend.files(by_path[2]), path := files.resolve(by_path[2]))
        refuse_overlap(backend, by_path[2], inputs)
        table = PathTable(backend, path, by_path[1])
    elif target.startswith("table:"):
        table = CatalogTable(backend, checked_name(target.removeprefix("table:")))
    elif name:
        table = DatabaseTable(backend, checked_name(name), sql.Database.at(backend, target, settings.input))
    else:
        raise InputError("name the table to write in the database, with --out-table NAME.")
    is_read = target.lower() in map(str.lower, inputs)
    if is_read and (
        not name or name.lower() in f"{settings.input.table} {settings.input.query}".lower().replace(",", " ").split()
    ):
        raise InputError(f"the output {table.name} is the input. Choose another.")
    table.check(overwrite=overwrite)
    return table
