"""A database over JDBC, or a table in Spark's catalog."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from recsys_spark.engine.backend import Backend
from recsys_spark.engine.failures import ENGINE_ERRORS, is_lack_of_resources, root_cause
from recsys_spark.engine.scope import Scope
from recsys_spark.errors import InputError
from recsys_spark.read import columns, table_formats
from recsys_spark.settings import InputOptions

PASSWORD, DB_USER = "RECSYS_DB_PASSWORD", "RECSYS_DB_USER"
_PASSWORD_IN_URL = re.compile(
    r"(?i)(?:password|pwd|secret|token)\w*=([^&;\s]+)|//[^/@\s:]*:(?!\d+[/;?])(\S+)@|:thin:\w+/(.+)@"
)
NO_DRIVER = "no JDBC driver for it was found. Give the driver's jar with --jars"
_DRIVERS = {
    "mariadb": ["org.mariadb.jdbc.Driver"],
    "mysql": ["com.mysql.cj.jdbc.Driver", "org.mariadb.jdbc.Driver"],
    "postgresql": ["org.postgresql.Driver"],
    "sqlite": ["org.sqlite.JDBC"],
    "sqlserver": ["com.microsoft.sqlserver.jdbc.SQLServerDriver"],
    "oracle": ["oracle.jdbc.OracleDriver"],
}
_SYSTEM_DRIVERS = {
    "mariadb": "mariadb-java-client.jar",
    "mysql": "mariadb-java-client.jar",
    "postgresql": "postgresql.jar",
    "sqlite": "xerial-sqlite-jdbc.jar",
}


def is_sql(source: str) -> bool:
    return source.startswith(("jdbc:", "table:"))


def is_in_catalog(source: str) -> bool:
    return source.startswith("table:") and not table_formats.BY_PATH.fullmatch(source)


def without_secrets(text: str) -> str:
    secret = os.environ.get(PASSWORD)
    text = _PASSWORD_IN_URL.sub(lambda found: found[0].replace(found[found.lastindex or 0], "***"), text)
    return text.replace(secret, "***").replace(unquote(secret), "***") if secret else text


def refuse_password(url: str) -> None:
    if url.startswith("jdbc:") and _PASSWORD_IN_URL.search(url):
        raise InputError(f"take the password out of the URL, where logs would show it, and put it in {PASSWORD}.")


def system_driver(source: str) -> list[str]:
    """The jar that Debian and Ubuntu install for this kind of URL, if it is there."""
    jar = _SYSTEM_DRIVERS.get(source.split(":")[1]) if source.startswith("jdbc:") else None
    return glob.glob(f"/usr/share/java/{jar}") if jar else []


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        if is_lack_of_resources(error):
            raise
        cause = NO_DRIVER if re.search("No suitable driver|ClassNotFound", str(error)) else root_cause(error)
        # The engine's own error is left out, because a driver's may quote the password.
        raise InputError(without_secrets(f"cannot {doing}: {cause}")) from None


def read(scope: Scope, source: str, options: InputOptions) -> DataFrame:
    with explained(f"read {source}"):
        if by_path := table_formats.BY_PATH.fullmatch(source):
            frame = table_formats.read(scope.backend, by_path[1], by_path[2])
        elif source.startswith("jdbc:"):
            frame = _read_jdbc(Database.at(scope.backend, source, options), options)
        else:
            frame = scope.spark.read.table(source.removeprefix("table:"))
        return frame.toDF(*frame.columns)  # over Connect, nothing is looked up until the columns are asked for


@dataclass(frozen=True)
class Database:
    backend: Backend
    url: str
    properties: dict[str, str] = field(repr=False)

    @staticmethod
    def at(backend: Backend, url: str, options: InputOptions) -> "Database":
        refuse_password(url)
        # Java's DriverManager does not see Spark's jars, so the driver has to be named.
        known = [options.driver] if options.driver else _DRIVERS.get(url.split(":")[1], [])
        if (driver := backend.jdbc_driver(*known)) is None and known:
            raise InputError(f"cannot open {url}: {NO_DRIVER}.")
        user, password = options.db_user or os.environ.get(DB_USER), os.environ.get(PASSWORD)
        properties = {
            "user": user,
            "password": password,
            "driver": driver,
            "fetchsize": "10000",
            "preferTimestampNTZ": "true",
        }
        if url.startswith(("jdbc:mariadb:", "jdbc:mysql:")):
            # Spark quotes names the MySQL way only for that scheme, which MariaDB's driver has to be told in the URL.
            # Without the others every TINYINT(1) rating is true, and MySQL's driver holds a whole table in memory.
            more = "permitMysqlScheme=true&tinyInt1isBit=false" + "&useCursorFetch=true" * (
                "mariadb" not in (driver or "")
            )
            url = url.replace("jdbc:mariadb:", "jdbc:mysql:", 1) + ("&" if "?" in url else "?") + more
        return Database(backend, url, {key: value for key, value in properties.items() if value is not None})

    def quoted(self, name: str) -> str:
        mark = "`" if self.url.startswith("jdbc:mysql:") else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def load(self, relation: str, predicates: list[str] | None = None, **more: str) -> DataFrame:
        read: Any = self.backend.spark.read
        frame: DataFrame = read.jdbc(self.url, relation, predicates=predicates, properties=self.properties | more)
        return frame


def _read_jdbc(database: Database, options: InputOptions) -> DataFrame:
    if not (options.query or options.table):
        raise InputError("say what to read from the database, with --query SQL or --table NAME.")
    relation = options.table or f"({(options.query or '').strip().rstrip(';')}\n) ratings_query"
    names = database.load(relation).columns
    # SQLite's declared types promise nothing: 3.5 can sit in an INTEGER column.
    as_text = (
        {"customSchema": ", ".join(f"`{name}` STRING" for name in names)}
        if database.url.startswith("jdbc:sqlite:")
        else {}
    )
    return database.load(relation, _ranges(database, relation, names, options), **as_text)


def _ranges(database: Database, relation: str, names: list[str], options: InputOptions) -> list[str] | None:
    """A condition for each connection. Spark's own would refuse a timestamp with no zone."""
    if not options.partition_column:
        return None
    column = database.quoted(
        names[columns.chosen(names, options.partition_column.strip('"`'), "--partition-column", source="the query")[0]]
    )
    low, high = database.load(f"(SELECT MIN({column}) AS low, MAX({column}) AS high FROM {relation}) bounds").collect()[
        0
    ]
    if isinstance(low, str):
        raise InputError("--partition-column must name a number or a date.")
    if low is None or options.partitions == 1:
        return None
    steps = [low + (high - low) * step / options.partitions for step in range(1, options.partitions)]
    cuts = [f"'{step}'" if hasattr(step, "year") else str(int(step)) for step in steps]
    between = [f"{column} >= {first} AND {column} < {last}" for first, last in pairwise(cuts)]
    return [f"{column} < {cuts[0]} OR {column} IS NULL", *between, f"{column} >= {cuts[-1]}"]
