import polars as pl
from polars.testing import assert_frame_equal

from varweigh.schema.frames import cast_to_lookups
from varweigh.schema.lookups import concat_lookups, select_batches, split_lookups

REQUESTS = [("a", ["Qtl"]), ("a", ["Qtl"]), ("a", ["Gene", "Qtl"]), ("b", []), ("a", ["Qtl"])]


def test_batches_hold_one_request_each():
    rows = pl.DataFrame(REQUESTS, ["source", "gives"], orient="row")
    lookups = cast_to_lookups(rows.with_columns(outcome=pl.lit("answered")))
    batches = split_lookups(lookups)
    assert [batch.height for batch in batches] == [2, 1, 1, 1]
    assert_frame_equal(concat_lookups(batches), lookups)
    assert [batch.height for batch in select_batches(batches, ["Qtl"])] == [2, 1, 1]
    assert select_batches([batches[0].clear()], ["Qtl"]) == []


def test_no_lookups_form_no_batch():
    assert split_lookups(concat_lookups([])) == []
