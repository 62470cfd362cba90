"""The frames at each stage boundary have their named schema, and flags survive a saved run."""

import polars as pl
import pytest
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.io.frame_batches import decode_categoricals
from varweigh.mediator.execution.partitions import get_candidate_alleles
from varweigh.schema import frames
from varweigh.schema.flags import Flag, derive_format1_flags, format_flag
from varweigh.schema.provenance import Lookup
from varweigh.schema.results import RankedRow, RankingOptions

STATISTICS = """SNP CHR BP EA OA P
rs6 1 1070 G A 0
rs4 1 1022 A G 1e-3
rs2 1 1016 C T 1e-3
rs3 1 1017 T C 0.5
rs7 1 25000 C A 1e-3
rs1 1 500 T TCA NA
"""


@pytest.fixture
def config(tiny):
    links = [{"key": "1:1070:A:G", "proxy": "1:1022:G:A", "r2": 0.9}]
    return make_synthetic_config(tiny, ld=make_synthetic_source(Linkage=links))


@pytest.fixture
def result(config, tmp_path):
    path = tmp_path / "statistics.txt"
    path.write_text(STATISTICS)
    return varweigh.rank(path, config=config, clump=True, clump_kb=1, where="pos > 1050")


def test_input_rows_match_schema(config):
    inputs = ["rs2", "1:1022:G:A", "1:1017", "1:10-20", "ALPHA", "NC_000001.11:g.511_512del"]
    rows = varweigh.Mediator(config).load_inputs(inputs, RankingOptions()).build_rows()
    assert rows.schema == frames.RESOLUTION_SCHEMA
    assert set(rows["kind"]) <= set(frames.InputKind)


def test_stage_outputs_match_schemas(result):
    (partition,) = result.partitions
    assert result.entries.schema == frames.ENTRY_SCHEMA
    assert get_candidate_alleles(result.entries).schema == frames.ALLELE_SCHEMA
    assert result.graph.lookups.schema == frames.LOOKUP_SCHEMA
    assert partition.outcome_counts.schema == frames.OUTCOME_COUNT_SCHEMA
    annotations = decode_categoricals(partition.annotations.load())
    assert dict(annotations.schema) == dict(frames.ANNOTATION_SCHEMA)
    rows = result.ranked_table.collect(frames.RANKED_ROW_SCHEMA.names())
    assert rows.schema == frames.RANKED_ROW_SCHEMA


@pytest.mark.parametrize(
    ("enum", "model", "field"),
    [(frames.RowStatus, RankedRow, "status"), (frames.LookupOutcome, Lookup, "outcome")],
)
def test_enum_matches_serialized_values(enum, model, field):
    assert set(enum) == set(frames.get_allowed_values(model, field))


def test_flags_and_lookups_are_restored_on_load(result, tmp_path):
    assert set(result.entries["flags"].drop_nulls()) == {
        Flag.P_IS_ZERO,
        Flag.NO_P_VALUE,
        Flag.NO_NEARBY_LEAD,
        Flag.P_ABOVE_THRESHOLD,
        Flag.NOT_IN_LD,
    }
    result.save(tmp_path / "saved.run")
    loaded = varweigh.load(tmp_path / "saved.run")
    assert loaded.entries.equals(result.entries)
    assert loaded.graph.lookups.equals(result.graph.lookups)
    assert loaded.filter_counts == result.filter_counts


def test_format1_flags_are_derived_for_consent_and_skipped_rows():
    reasons = [
        "the input has genotypes, so its variants stay on this machine without --consent",
        format_flag(Flag.P_ABOVE_THRESHOLD, RankingOptions()),
    ]
    table = pl.DataFrame({"input": ["rs1", "1,200 rows of a.tsv"], "reason": reasons})
    assert derive_format1_flags(table)["flags"].to_list() == [
        Flag.NO_CONSENT,
        Flag.P_ABOVE_THRESHOLD | Flag.SKIPPED_ROWS,
    ]


def test_sort_order_and_filter_counts_ignore_reason_text(result):
    entries = result.entries.with_columns(reason=pl.lit("reworded"))
    reworded = result.from_graph(result.run, result.ranker, entries, result.graph)
    assert reworded.rows["input"].equals(result.rows["input"])
    assert reworded.filter_counts == result.filter_counts
