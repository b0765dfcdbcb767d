"""How to read an input, for when it cannot be worked out."""

import codecs
from dataclasses import dataclass
from typing import Literal

from recsys_spark.options import Options


def _is_encoding(name: str) -> bool:
    try:
        return bool(codecs.lookup(name)._is_text_encoding)
    except LookupError:
        return False


@dataclass(frozen=True)
class InputOptions(Options):
    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    sep: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    layout: Literal["long", "wide"] | None = None
    rows: Literal["users", "items"] | None = None
    scale: tuple[float, float] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    time_format: str | None = None
    items_id_column: str | None = None
    items_title_column: str | None = None
    items_year_column: str | None = None
    sheet: str | None = None
    max_bad_rows: int = 0
    query: str | None = None
    table: str | None = None
    partition_column: str | None = None
    partitions: int = 8
    db_user: str | None = None
    driver: str | None = None

    def rules(self) -> dict[str, bool]:
        return {
            f"encoding {self.encoding!r} is not a known text encoding": _is_encoding(self.encoding),
            "scale must be a low number and then a higher one": self.scale is None or self.scale[0] < self.scale[1],
            "max_bad_rows must not be negative": self.max_bad_rows >= 0,
            "sep must not be empty or a quote": self.sep not in ("", '"'),
            "query and table cannot both be given": not (self.query and self.table),
            "partitions must be at least 1": self.partitions >= 1,
        }

    @property
    def separator(self) -> str | None:
        return {"\\t": "\t", "tab": "\t", "space": " "}.get(self.sep or "", self.sep)

    @property
    def ignores_time(self) -> bool:
        return (self.time_column or "").lower() == "none"

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
