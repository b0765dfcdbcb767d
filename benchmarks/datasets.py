"""The benchmark inputs. Each is made on first use, and kept in RECSYS_BENCH_DIR or benchmarks/data."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.generate import SIZES, Size, chunks

FOLDER = Path(os.environ.get("RECSYS_BENCH_DIR", Path(__file__).parent / "data"))
Tables = Iterator[pa.Table]


def _long_ids(tables: Tables) -> Tables:
    def text(ids: pa.ChunkedArray) -> pa.Array:
        encoded = ids.combine_chunks().dictionary_encode()
        digits = [f"{id * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}" for id in encoded.dictionary.to_pylist()]
        return pa.array([f"{d[:8]}-{d[8:12]}-{d[12:16]}-{d[16:20]}-{d[20:]}" for d in digits]).take(encoded.indices)

    for table in tables:
        yield table.set_column(0, "userId", text(table[0])).set_column(1, "movieId", text(table[1]))


def _skewed(size: Size, ratings_per_user: int = 8) -> Tables:
    """One user has a twenty-fifth of the ratings, and one item is rated by everyone."""
    users, items = size.ratings // ratings_per_user, size.ratings // 25
    yield from chunks(Size(size.ratings - users - items, users, items))
    rng = np.random.default_rng(1)
    for user, item in ((np.zeros(items, int), np.arange(items) + 1), (np.arange(users) + 1, np.zeros(users, int))):
        ratings, times = rng.integers(1, 11, len(user)) / 2, rng.integers(10**9, 17 * 10**8, len(user))
        yield pa.table({"userId": user, "movieId": item, "rating": ratings, "timestamp": times})


def _repeated(size: Size) -> Tables:
    for table in chunks(size):
        again = table.take(np.arange(0, len(table), 10))
        again = again.set_column(2, "rating", pc.subtract(5.5, again[2])).set_column(
            3, "timestamp", pc.add(again[3], 1)
        )
        yield pa.concat_tables([table, again])


SHAPES: dict[str, Callable[[Size], Tables]] = {
    "": chunks,
    "text-ids": lambda size: _long_ids(chunks(size)),
    "many-users": lambda size: chunks(Size(size.ratings, size.ratings // 5, size.items)),
    "many-items": lambda size: chunks(Size(size.ratings, size.users, size.ratings // 25)),
    "skewed": _skewed,
    "repeats": _repeated,
}
ALL_AT_ONCE = "all"
_MAKERS = SHAPES | {ALL_AT_ONCE: lambda size: _long_ids(_skewed(size, ratings_per_user=5))}


def _write_csv(tables: Tables, path: Path) -> None:
    with path.open("wb") as file:
        for index, table in enumerate(tables):
            options = pyarrow.csv.WriteOptions(include_header=index == 0, quoting_style="none", quoting_header="none")
            pyarrow.csv.write_csv(table, file, options)


def _write(size: Size, tables: Tables, kind: str, path: Path) -> None:
    if kind == "parquet":
        first = next(tables)
        with pq.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
    elif kind == "csv":
        _write_csv(tables, path)
    else:  # a folder of a thousand files
        path.mkdir()
        whole = pa.concat_tables(tables)
        step, kind = len(whole) // 1000 + 1, kind.removeprefix("1000-")
        for number, start in enumerate(range(0, len(whole), step)):
            _write(size, iter([whole.slice(start, step)]), kind, path / f"{number}.{kind}")


def dataset(size: str, kind: str = "parquet", shape: str = "") -> Path:
    path = FOLDER / f"{size}{'-' * bool(shape)}{shape}.{kind}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = FOLDER / f"partial-{os.getpid()}"
        _write(SIZES[size], _MAKERS[shape](SIZES[size]), kind, partial)
        partial.rename(path)
    return path


def newcomers(ratings: Path) -> Path:
    """The ratings of one user in a hundred, under new ids."""
    if not (path := ratings.with_name(f"{ratings.stem}-newcomers.parquet")).exists():
        rows = pd.read_parquet(ratings).query("userId % 100 == 0")
        rows.assign(userId=-rows.userId).to_parquet(path, index=False)
    return path


def public_splits(source: Path, later: list[tuple[float, float]]) -> Iterator[tuple[Path, Path]]:
    """Train and test files: with every fifth row held out, and then with each `later` span of the ratings by time."""
    if source.suffix == ".csv":
        ratings = pd.read_csv(source)
    else:
        ratings = pd.read_csv(
            source,
            sep="::",
            names=["userId", "movieId", "rating", "timestamp"],
            engine="python",
            dtype={"movieId": str},
        )
    ordered = ratings.sort_values("timestamp", kind="stable")
    paths = (FOLDER / "train.parquet", FOLDER / "test.parquet")
    sides = [(ratings[ratings.index % 5 != 4], ratings[ratings.index % 5 == 4])]
    for start, end in ((round(share * len(ratings)) for share in span) for span in later):
        sides.append((ordered[:start], ordered[start:end]))
    FOLDER.mkdir(parents=True, exist_ok=True)
    for train, test in sides:
        train.to_parquet(paths[0], index=False)
        test.to_parquet(paths[1], index=False)
        yield paths
