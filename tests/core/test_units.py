import pytest

from pacekeeper.units import describe_params, describe_ratio, quantity


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.0009, "s", "900 µs"),
        (0.0009999, "s", "1.00 ms"),
        (54.64e9, "B/s", "54.6 GB/s"),
        (3 * 2**30, "B", "3.00 GiB"),
        (123456, "tokens/s", "123,000 tokens/s"),
        (0, "s", "0 s"),
    ],
)
def test_quantity_has_three_digits_and_a_readable_unit(value, unit, text):
    assert quantity(value, unit) == text


def test_params_read_as_words():
    params = {"bytes": 2**28, "memory": "pinned", "direction": "host to device", "world_size": 2}
    assert describe_params(params) == "host to device, pinned, 256 MiB, world size 2"


def test_swapping_the_sides_of_a_ratio_changes_only_the_word():
    assert describe_ratio(1.084, (1.079, 1.089)) == "8.4% slower (7.9 to 8.9%)"
    assert describe_ratio(1 / 1.084, (1 / 1.089, 1 / 1.079)) == "8.4% faster (7.9 to 8.9%)"
    assert describe_ratio(0.4, word="better") == "2.5× better"
