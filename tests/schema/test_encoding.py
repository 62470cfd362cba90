"""Integer codes for text."""

import polars as pl
import pytest

from varweigh.schema.encoding import TextEncoder, encode_text


@pytest.mark.parametrize("values", [[], [None], ["b", "b", None, "a", "", "b", None, None]])
def test_encode_text_round_trips_in_sorted_order(values):
    encoded = encode_text(pl.Series(values, dtype=pl.String))
    assert encoded.values.to_list() == [*sorted(set(values) - {None}), None]
    assert encoded.values.gather(encoded.codes).to_list() == values


def test_encoder_codes_are_stable_across_calls():
    encoder = TextEncoder()
    first, _, second = encoder.encode(pl.Series(["a", "a", "b"]))
    assert first != second
    assert encoder.encode(pl.Series(["b", "a"])).tolist() == [second, first]
