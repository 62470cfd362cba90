"""Each way to store a text column gives the results of plain text."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from varweigh.schema.encoding import encode_text
from varweigh.schema.text_columns import (
    concat_encoded,
    decode_text,
    find_distinct_text,
    replace_text,
    to_categorical,
)

WORDS = ["ba", "", "ab", "b"]
VALUES = st.lists(st.sampled_from([*WORDS, None]), max_size=6)


def to_parts(text):
    parts = pl.struct(head=pl.lit(text).str.head(1), tail=pl.lit(text).str.slice(1))
    return pl.select(pl.when(text.is_not_null()).then(parts).alias(text.name)).to_series()


FLAT_ENCODERS = [pl.Series.clone, to_categorical, lambda text: text.cast(pl.Enum(WORDS))]
ENCODERS = st.sampled_from([*FLAT_ENCODERS, to_parts])


def make_text(values):
    return pl.Series("text", values, pl.String)


@given(st.lists(st.tuples(VALUES, ENCODERS), min_size=1, max_size=3))
def test_concatenation_retains_the_text(columns):
    frame = concat_encoded([encode(make_text(values)).to_frame() for values, encode in columns])
    expected = [value for values, _ in columns for value in values]
    assert decode_text(frame)["text"].to_list() == expected
    encoded = encode_text(frame["text"])
    assert encoded.values.to_list() == [*sorted(set(expected) - {None}), None]
    assert encoded.values.gather(encoded.codes).to_list() == expected


@given(VALUES, st.sampled_from(FLAT_ENCODERS))
def test_distinct_text_omits_null(values, encode):
    assert sorted(find_distinct_text(encode(make_text(values)))) == sorted(set(values) - {None})


@given(VALUES, st.sampled_from(FLAT_ENCODERS))
def test_replacement_may_introduce_a_value(values, encode):
    text, replacements = encode(make_text(values)), {"ab": "b", "": "new"}
    replaced = replace_text(text, replacements)
    assert replaced.to_list() == [replacements.get(value, value) for value in values]
