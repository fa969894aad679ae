import pytest

from icl import IclError
from icl.storage.format1 import serialize_record, serialize_values
from icl.storage.rows import build_table

SAMPLING = {"seed": 5, "n": 4, "temperature": 3, "stop": 2, "max_new_tokens": 1}


def test_values_follow_the_order_of_format_1():
    assert serialize_values("sampling", SAMPLING) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("record_type", "values"),
    [("sampling", SAMPLING | {"top_p": None}), ("sampling", {"seed": 5}), ("experiment", {"leave_one_out": True})],
)
def test_renamed_added_or_missing_field_raises(record_type, values):
    with pytest.raises(IclError, match="differs from format 1"):
        serialize_record(record_type, values)


def test_unknown_column_raises():
    with pytest.raises(KeyError, match="is_correct"):
        build_table([{"is_correct": True}])
