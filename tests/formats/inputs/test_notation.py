"""Parsing of a single region."""

import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs.notation import parse_region


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("22:100-200", ("22", 100, 200)),
        (" chr22: 20,770,000 – 20,800,000", ("22", 20_770_000, 20_800_000)),
        ("scaffold_7.1:1-2", ("scaffold_7.1", 1, 2)),
    ],
)
def test_parse_region_returns_normalized_contig_and_bounds(text, expected):
    assert parse_region(text) == expected


@pytest.mark.parametrize("text", ["", "22", "22:100", "22:5-5", "22:9-1", f"22:1-{'9' * 30}"])
def test_parse_region_rejects_invalid_text(text):
    with pytest.raises(InputError, match="is not a region"):
        parse_region(text)
