"""Arrow's many types as the few that every engine has."""

import uuid

import pandas as pd
import pyarrow as pa

from recsys_spark.engine.storage import widened


def is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.uuid"


def conformed(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    kind = column.type
    if is_uuid(kind):
        return pa.array(
            [value and str(uuid.UUID(bytes=value)) for value in column.cast(pa.binary(16)).to_pylist()], pa.string()
        )
    if pa.types.is_float16(kind):  # which PyArrow 15 cannot cast
        return pa.array(column.to_numpy(zero_copy_only=False).astype("float32"), from_pandas=True)
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", "UTC"), safe=False)
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_time(kind) or pa.types.is_duration(kind):
        return pa.array(column.to_pandas().astype("string"), pa.string())
    return column.cast(pa.string() if pa.types.is_null(kind) else widened(kind))


def from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Named levels of the index are columns. Names that differ only in letter case are told apart."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    arrays = []
    for _, column in frame.items():
        try:
            arrays.append(conformed(pa.array(column, from_pandas=True)))
        except (pa.ArrowException, OverflowError):  # mixed types
            arrays.append(pa.array(column.astype("string"), pa.string()))
    return pa.table(arrays, names=distinct([str(name) for name in frame.columns]))


def distinct(names: list[str]) -> list[str]:
    """Engines ignore letter case, so a name that is taken gets an underscore after it."""
    taken: dict[str, str] = {}
    for name in names:
        while name.lower() in taken:
            name += "_"
        taken[name.lower()] = name
    return list(taken.values())
