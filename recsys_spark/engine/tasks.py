"""Guards that an engine needs around a Python task, which turns Arrow batches into Arrow batches."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import pyarrow as pa

Batches = Iterator[pa.RecordBatch]
Task = Callable[[Batches], Batches]


def reading_first(task: Task, batches: Batches) -> Batches:
    """Runs `task`, and moves its unread input to disk before any output goes.

    Spark and its worker share one TCP connection, which Linux can stall for good when both directions are full.
    """
    with tempfile.TemporaryFile(dir=os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None) as spool:

        def all_batches() -> Batches:
            yield from batches
            if spool.tell():
                spool.seek(0)
                yield from pa.ipc.open_stream(spool)

        for output in task(all_batches()):
            if (unread := next(batches, None)) is not None:
                with pa.ipc.new_stream(spool, unread.schema) as writer:
                    for batch in chain([unread], batches):
                        writer.write_batch(batch)
            yield output


def failing_aloud(batches: Iterable[pa.RecordBatch]) -> Batches:
    """Sail takes a panic in a task's input for the end of that input, which would lose rows without a word."""
    try:
        yield from batches
    except BaseException as error:
        if type(error).__name__ == "PanicException":
            raise RuntimeError(f"Sail failed: {error}") from None
        raise
