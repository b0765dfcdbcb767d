"""The guards around a Python task."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.engine.tasks import failing_aloud, reading_first


@given(st.lists(st.lists(st.text(), max_size=3), max_size=6), st.integers(0, 6))
def test_no_output_goes_while_input_is_unread(columns, outputs_start_at):
    batches = [pa.record_batch([pa.array(column, pa.string())], ["id"]) for column in columns]
    unread = list(batches)

    def echo(given):
        return (batch for number, batch in enumerate(given) if number >= outputs_start_at)

    found = [(output, len(unread)) for output in reading_first(echo, (unread.pop(0) for _ in batches))]
    assert found == [(batch, 0) for batch in batches[outputs_start_at:]]


def test_a_panic_in_the_input_is_not_taken_for_its_end():
    def panicking():
        yield pa.record_batch([[1]], ["id"])
        raise type("PanicException", (BaseException,), {})("out of bounds")

    with pytest.raises(RuntimeError, match="Sail failed: out of bounds"):
        list(failing_aloud(panicking()))
