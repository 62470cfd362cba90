import polars as pl
import pytest

from varweigh.schema.graph import Graph

COLUMNS = ("gene", "term", "biotype", "distance", "minor_transcript")


@pytest.mark.parametrize(
    "other",
    [
        ("A", "upstream_gene_variant", "snRNA", 10, None),
        ("A", "non_coding_transcript_exon_variant", "processed_pseudogene", None, None),
        ("A", "upstream_gene_variant", "protein_coding", 10, True),
    ],
)
def test_major_protein_coding_transcript_is_preferred(other):
    preferred = ("B", "downstream_gene_variant", "protein_coding", 4000, False)
    rows = pl.DataFrame([other, preferred], COLUMNS, orient="row").with_columns(
        transcript="gene", canonical=False, mane=False
    )
    other_key, preferred_key = Graph.from_records({"Consequence": rows}).consequence_keys
    assert preferred_key < other_key
