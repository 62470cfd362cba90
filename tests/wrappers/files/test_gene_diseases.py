"""ClinGen, GenCC and PanelApp links, from synthetic files."""

import json

import pytest
from support.file_sources import get_reply, open_file_source

import varweigh
from varweigh.errors import InputError
from varweigh.mediator.study.rare_disease.diseases import merge_links

PANEL_GENE = {
    "entity_name": "SYN1",
    "confidence_level": "3",
    "mode_of_inheritance": "BIALLELIC, autosomal or pseudoautosomal",
    "phenotypes": ["Synthetic disease, OMIM:900001", "free text"],
}
FILES = {
    "clingen-validity": '"TITLE","","","",""\n'
    '"GENE SYMBOL","DISEASE LABEL","DISEASE ID (MONDO)","MOI","CLASSIFICATION"\n'
    '"+++","+++","+++","+++","+++"\n'
    '"SYN1","Synthetic disease","MONDO:9000001","AD","No Known Disease Relationship"\n',
    "gencc": "gene_symbol\tdisease_original_curie\tdisease_title\tmoi_curie\t"
    "classification_title\tsubmitter_title\n"
    "SYN1\tOMIM:900001\tSynthetic disease\tHP:0000007\tStrong\tGenomics England PanelApp\n"
    "SYN1\tOrphanet:9\tSynthetic disease\tHP:0000007\tSupportive\tOrphanet\n",
    "panelapp": json.dumps({"id": 1, "name": "Synthetic panel", "genes": [PANEL_GENE]}, indent=1),
}


def test_repeated_curation_counts_once(tmp_path):
    for kind, text in FILES.items():
        (tmp_path / kind).write_text(text)
    sources = {kind: {"kind": kind, "path": tmp_path / kind} for kind in FILES}
    graph = varweigh.query("SYN1 -> GeneDisease -> Disease", config={"sources": sources}).graph
    links = merge_links(graph["GeneDisease"])
    assert links["disease", "mode", "validity", "reporters", "origins"].rows() == [
        (
            "MONDO:9000001",
            "autosomal_dominant",
            "refuted",
            "clingen-validity",
            ["submitter:ClinGen"],
        ),
        ("OMIM:900001", "autosomal_recessive", "strong", "gencc,panelapp", ["submitter:PanelApp"]),
        ("ORPHA:9", "autosomal_recessive", "strong", "gencc", ["submitter:Orphanet"]),
    ]


@pytest.mark.parametrize(
    ("kind", "text"), [("gencc", FILES["gencc"].partition("\n")[0]), ("panelapp", "\n")]
)
def test_file_without_rows_is_an_error(tmp_path, kind, text):
    (tmp_path / kind).write_text(text)
    with pytest.raises(InputError, match=r"has no (rows|panel)"):
        get_reply(open_file_source(kind, tmp_path / kind), "GeneDisease", "SYN1", takes="gene")


def test_full_width_classification_is_recognized(tmp_path):
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "Refuted")
    (path := tmp_path / "gencc").write_text(FILES["gencc"].replace("Strong", full_width))
    reply = get_reply(open_file_source("gencc", path), "GeneDisease", "SYN1", takes="gene")
    assert reply.records["GeneDisease"]["validity"].to_list() == ["refuted", None]
    assert reply.remarks.is_empty()


@pytest.mark.parametrize(
    ("kind", "known", "unknown"),
    [
        ("clingen-validity", "No Known Disease Relationship", "No Classification"),
        ("gencc", "Strong", "(retracted)"),
        ("panelapp", "3", "7"),
    ],
)
def test_unknown_classification_fails_only_its_gene(tmp_path, kind, known, unknown):
    (path := tmp_path / kind).write_text(FILES[kind].replace(known, unknown))
    reply = get_reply(open_file_source(kind, path), "GeneDisease", "SYN1", "SYN2", takes="gene")
    ((key, outcome, reason),) = reply.remarks.rows()
    assert (key, outcome) == ("SYN1", "failed")
    assert f"unknown classification '{unknown}'" in reason
