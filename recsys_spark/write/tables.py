"""Replaces the rows of a table in one commit: in a catalog, at a Delta or Iceberg path, or in a database."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.failures import ENGINE_ERRORS
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import table_formats
from recsys_spark.read.formats import sql
from recsys_spark.read.formats.sql import Database

_NAME = re.compile(r"(?:(?:\w+|`[^`]+`|\"[^\"]+\")\.?){1,3}+")


@dataclass(frozen=True)
class TableOutput(ABC):
    backend: Backend
    name: str
    is_file = False

    @abstractmethod
    def exists(self) -> bool:
        """Raises if it could not be written, or could not be replaced safely."""

    @abstractmethod
    def _replace(self, frame: DataFrame) -> None: ...

    def write(self, frame: DataFrame, order: Sequence[Column] = (), without: Collection[str] = ()) -> None:
        with sql.explained(f"write {self.name}"):
            self._replace(frame)

    def check(self, *, overwrite: bool) -> None:
        with sql.explained(f"write {self.name}"):
            if self.exists() and not overwrite:
                raise InputError(f"the table {self.name} already exists. Add --overwrite to replace its rows.")


def checked_name(name: str) -> str:
    """A name goes into SQL, so it may be nothing else."""
    if not _NAME.fullmatch(name) or name.endswith("."):
        raise InputError(f'"{name}" is not the name of a table.')
    return name


@dataclass(frozen=True)
class PathTable(TableOutput):
    format: str

    def exists(self) -> bool:
        self.backend.check_format(self.format)
        files = self.backend.files(self.name)
        if table_formats.format_of(files, self.name) == self.format:
            return True
        if (entry := files.entry(self.name)) and (not entry.is_folder or files.children(self.name)):
            raise InputError(f"{self.name} is not a {self.format.capitalize()} table, so it is not replaced.")
        return False

    def _replace(self, frame: DataFrame) -> None:
        if self.format == "iceberg" and not self.exists():
            self.backend.create_iceberg_table(frame, self.backend.uri(self.name))
        whole = {"overwriteSchema": "true", "partitionOverwriteMode": "static", "overwrite-mode": "static"}
        frame.write.format(self.format).mode("overwrite").options(**whole).save(self.backend.uri(self.name))


class CatalogTable(TableOutput):
    def _details(self) -> dict[str, str]:
        rows = self.backend.spark.sql(f"DESCRIBE TABLE EXTENDED {self.name}").collect()
        return {row[0]: row[1] for row in rows}

    def exists(self) -> bool:
        if not self.backend.spark.catalog.tableExists(self.name):
            if (database := self.name.rpartition(".")[0]) and "`" not in self.name:
                self.backend.spark.sql(f"SHOW TABLES IN {database}").collect()  # raises if there is none
            return False
        details = self._details()
        provider = (details.get("Provider") or "").lower()
        if provider not in ("delta", "iceberg") and (provider != "parquet" or "# Partition Information" in details):
            raise InputError(
                f"{self.name} cannot be replaced in one commit. Use a Delta, Iceberg or plain Parquet table."
            )
        return True

    def _replace(self, frame: DataFrame) -> None:
        if not self.exists():
            frame.write.saveAsTable(self.name)
        elif (details := self._details())["Provider"].lower() != "parquet":
            frame.writeTo(self.name).overwrite(F.lit(True))
        elif self.backend.name == "sail":  # which empties the table before it has the new rows
            with Scope(self.backend) as scope:
                scope.checkpoint(frame).writeTo(self.name).createOrReplace()
        else:
            self._move(frame, details["Location"])

    def _move(self, frame: DataFrame, old: str) -> None:
        """Spark would delete the old files first. Here the metastore switches to new ones."""
        spark = self.backend.spark
        if (wanted := spark.table(self.name).dtypes) != frame.dtypes:
            raise InputError(
                f"{self.name} has other columns: {', '.join(map(' '.join, wanted))}. Drop it, or choose another name."
            )
        new = f"{re.sub(r'-v[0-9a-f]{8}$', '', old.rstrip('/'))}-v{uuid.uuid4().hex[:8]}"
        is_managed = self._details().get("Type") == "MANAGED"
        frame.write.parquet(new)
        spark.sql(f"ALTER TABLE {self.name} SET LOCATION '{new.replace(chr(39), chr(92) + chr(39))}'")
        spark.catalog.refreshTable(self.name)
        if is_managed or re.search(r"-v[0-9a-f]{8}$", old):  # the first files of an external table are its owner's
            with suppress(OSError):
                (files := self.backend.files(old)).delete(files.resolve(old))


@dataclass(frozen=True)
class DatabaseTable(TableOutput):
    database: Database

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with closing(self.backend.jdbc_connection(self.database.url, self.database.properties)) as connection:
            yield connection

    def exists(self) -> bool:
        with self._connection() as connection:
            try:
                connection.createStatement().executeQuery(f"SELECT 1 FROM {self.name} WHERE 1 = 0")
            except ENGINE_ERRORS:
                return False
        return True

    def _replace(self, frame: DataFrame) -> None:
        """Tasks fill a table of their own, and one transaction copies it. The table keeps its grants and indexes."""
        database, names = self.database, ", ".join(map(self.database.quoted, frame.columns))
        staging = f"{self.name.rpartition('.')[0]}.recsys_{uuid.uuid4().hex[:12]}".lstrip(".")
        is_there = self.exists()
        try:
            frame.coalesce(8).write.jdbc(database.url, staging, properties=database.properties | {"batchsize": "10000"})
            with self._connection() as connection:
                connection.setAutoCommit(False)
                statement = connection.createStatement()
                if is_there:
                    statement.execute(f"DELETE FROM {self.name}")
                    statement.execute(f"INSERT INTO {self.name} ({names}) SELECT {names} FROM {staging}")
                else:
                    statement.execute(f"CREATE TABLE {self.name} AS SELECT * FROM {staging}")
                connection.commit()
        finally:
            with suppress(*ENGINE_ERRORS), self._connection() as connection:
                connection.createStatement().execute(f"DROP TABLE {staging}")
