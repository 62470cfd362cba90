"""The MITAB parser and source, on synthetic records."""

import gzip

import polars as pl
import pytest

from varweigh.errors import SourceError
from varweigh.io.mitab import parse_interactions
from varweigh.mediator.tasks.priors import priors

CELLS = {
    1: "uniprotkb:P00001-2",
    2: "entrez gene/locuslink:22",
    4: "entrez gene/locuslink:BETA",
    5: 'uniprotkb:"5\'-ase (big)"(gene name synonym)|uniprotkb:ALPHA(gene name)',
    7: 'psi-mi:"MI:0018"(two hybrid)',
    9: "imex:IM-7|pubmed:11",
    10: "taxid:9606(human)",
    11: "taxid:9606",
    12: 'psi-mi:"MI:0915"(physical association)',
    13: 'psi-mi:"MI:0463"(GRID)',
    14: "intact:EBI-1|imex:IM-7-1",
    15: "intact-miscore:0.5",
}


def format_line(changes=None, width=15):
    return "\t".join((CELLS | (changes or {})).get(n, "-") for n in range(1, width + 1)) + "\n"


def parse_records(text, key="ALPHA", entity="Interaction", **ids):
    keys = pl.DataFrame([{"key": key, **ids}])
    return parse_interactions(text, keys)[entity].to_dicts()


def test_parse_interaction_and_gene_fields():
    (record,) = parse_records(format_line())
    assert {field: value for field, value in record.items() if value} == {
        **{"key": "ALPHA", "gene": "ALPHA", "partner": "BETA", "kind": "physical", "score": 0.5},
        **{"origins": ["pmid:11"], "upstream": "biogrid", "accession": "IM-7-1"},
        **{"assay": "two hybrid", "species": "human"},
    }
    genes = [
        (g["id"], g["uniprot_id"], g["entrez_id"])
        for g in parse_records(format_line(), entity="Gene")
    ]
    assert genes == [("ALPHA", "P00001", None), ("BETA", None, "22")]


def test_key_matches_either_interactor_by_symbol_or_accession():
    assert [r["gene"] for r in parse_records(format_line(), "beta")] == ["BETA"]
    assert [r["gene"] for r in parse_records(format_line(), "OLD", uniprot_id="P00001")] == [
        "ALPHA"
    ]
    assert parse_records(format_line(), "ALP") == parse_records("") == []


@pytest.mark.parametrize(
    ("changes", "field", "values"),
    [
        ({9: "pubmed:1|pubmed:2"}, "origins", [["pmid:1"], ["pmid:2"]]),
        ({9: "pubmed:unassigned5|imex:IM-7"}, "origins", [["imex:IM-7"]]),
        ({9: "-"}, "origins", [None]),
        ({12: 'psi-mi:"MI:0403"(colocalization)'}, "kind", ["functional"]),
        ({12: 'psi-mi:"MI:0794"(synthetic genetic interaction)'}, "kind", ["genetic"]),
        ({11: "taxid:10090(mouse)"}, "species", ["mouse"]),
        ({29: "taxid:4932(yeasx)"}, "condition", ["host: yeast"]),
        ({29: "taxid:9606(human-hela)"}, "tissue", ["hela"]),
        ({36: "true"}, "kind", []),
        ({2: 'chebi:"CHEBI:1"', 4: "-"}, "kind", []),
    ],
)
def test_columns_map_to_fields(changes, field, values):
    assert [record[field] for record in parse_records(format_line(changes, 42))] == values


def test_non_human_interactor_yields_no_gene_record():
    text = format_line({5: "uniprotkb:Alpha(gene name)", 10: "taxid:10090"})
    assert [record["gene"] for record in parse_records(text)] == ["ALPHA"]
    assert [gene["id"] for gene in parse_records(text, entity="Gene")] == ["BETA"]


@pytest.mark.parametrize("preamble", ["#ID(s) A\tID(s) B\n", "My export\n\n", "ID A\t" * 15 + "\n"])
def test_title_and_header_lines_are_skipped(preamble):
    assert parse_records(preamble + format_line() + "\t\t\n") == parse_records(format_line())


@pytest.mark.parametrize(
    ("text", "line_number"),
    [("<html>\nDown\n", 1), (format_line() + format_line()[:40], 2), (format_line({4: "a\tb"}), 1)],
)
def test_invalid_line_raises_with_line_number(text, line_number):
    with pytest.raises(SourceError, match=f"line {line_number}: not a MITAB record"):
        parse_records(text)


def test_aliases_join_table_keyed_by_accession(tmp_path):
    record = format_line({2: "uniprotkb:P00002", 8: "M\xfcller"}).replace("\n", "\r\n")
    (tmp_path / "a.gz").write_bytes(gzip.compress(record.encode("latin-1")))
    (tmp_path / "b.csv").write_text("a,b,pmid\nP00002,P00001,11\nP00001,P00002,12\n")
    columns = {"gene": "a", "partner": "b", "pmid": "pmid"}
    sources = {
        "one": {"kind": "mitab", "path": tmp_path / "a.gz"},
        "two": {"kind": "table", "path": tmp_path / "b.csv", "gives": "Interaction"},
    }
    sources["two"]["columns"] = columns
    units = priors("ALPHA", config={"sources": sources}, species="any").units
    assert units["gene", "partner", "unit", "sources"].rows() == [
        ("ALPHA", "BETA", "pmid:11", ["one", "two"]),
        ("ALPHA", "BETA", "pmid:12", ["two"]),
    ]
