"""Terminal output."""

import io

import pytest
from support.ranked_table import RANKED_TABLE

from varweigh.formats.outputs.terminal import print_table


@pytest.mark.parametrize("width", [60, 80, 120, 200])
def test_print_table_fits_width_and_reports_omissions(width):
    print_table(RANKED_TABLE, output := io.StringIO(), top=1, width=width)
    text = output.getvalue()
    assert max(map(len, text.splitlines())) <= width
    assert "\x1b" not in text
    for expected in ("[bold]", "2.50", "Showing 1 of 2 rows", "chr1:5:A:*: Not a variant."):
        assert expected in text
    assert ("No room for candidate_genes" in text) == (width <= 80)
