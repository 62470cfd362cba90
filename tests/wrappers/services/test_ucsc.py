"""Responses are synthetic, except those from `load_response`."""

import pytest
from support.services import MockService

from varweigh.wrappers.services.ucsc import Ucsc


def make_track_handler(**rows):
    return lambda call: {call.params["track"]: rows.get(call.params["track"], [])}


def test_conservation_is_zero_based_and_fails_on_truncation(load_response):
    capped = load_response("ucsc/phylop100way_capped_206")
    service = MockService(Ucsc, make_track_handler(phyloP100way=capped.body["phyloP100way"]))
    result = service.query("conservation", "1:155234001:A:G", "1:155234040:A:G")
    assert result.values("Prediction", "key", "method", "score", "match") == {
        ("1:155234001:A:G", "phylop", 3.33, "position")
    }
    assert result.outcomes["1:155234040:A:G"] == "not_covered"
    assert [service.calls[0].params[name] for name in ("genome", "chrom", "start", "end")] == [
        *("hg38", "chr1", "155234000", "155234040")
    ]
    result = MockService(Ucsc, capped).query("conservation", "1:155234001:A:G")
    assert "truncated track" in result.reasons["1:155234001:A:G"]


def test_unknown_track_is_failure(load_response):
    result = MockService(Ucsc, load_response("ucsc/error_unknown_track")).query(
        "conservation", "1:5:A:G"
    )
    assert "can not find track" in result.reasons["1:5:A:G"]


def test_elements_are_intersected_with_each_allele(load_response):
    service = MockService(Ucsc, load_response("ucsc/ccre_registry_shh"))
    keys = [f"7:{pos}:A:G" for pos in (155810941, 155810942, 155811276, 155811277)]
    result = service.query("ccres", *keys)
    assert result.values("RegulatoryFeature", "key", "kind", feature="EH38E3811007") == {
        (key, "enhancer") for key in keys[1:3]
    }
    assert len(service.calls) == 1


def test_classifies_positions_in_minus_strand_transcript(load_response):
    terms = {
        43045678: "coding_sequence_variant",
        43045677: "3_prime_UTR_variant",
        43124097: "5_prime_UTR_variant",
        43045803: "splice_acceptor_variant",
        43047642: "splice_donor_variant",
        43046000: "intron_variant",
        43125365: "upstream_gene_variant",
        43044294: "downstream_gene_variant",
    }
    result = MockService(Ucsc, load_response("ucsc/mane_brca1")).query(
        "mane", *(f"17:{p}:A:G" for p in terms)
    )
    assert result.values("Consequence", "key", "term") == {
        (f"17:{pos}:A:G", term) for pos, term in terms.items()
    }
    assert result.values("Transcript", "gene", "mane") == {("BRCA1", "NM_007294.4")}


def test_grch37_bigwig_rows_cover_deletion_span():
    rows = {"chr1": [{"start": n, "end": n + 1, "value": n / 100} for n in range(98, 104)]}
    service = MockService(Ucsc, make_track_handler(phyloP100wayAll=rows, phastCons100way=rows))
    result = service.query(
        "conservation", "1:100:AGT:A", "MT:5:A:G", "GL1.1:5:A:G", assembly="GRCh37"
    )
    assert result.values("Prediction", "method", "score") == {("phylop", 1.01), ("phastcons", 1.01)}
    assert list(result.outcomes.values()) == ["answered", "not_covered", "not_covered"]
    assert {(call.params["genome"], call.params["chrom"]) for call in service.calls} == {
        ("hg19", "chr1")
    }


def test_distant_alleles_use_separate_requests():
    row = {"chromStart": 0, "chromEnd": 10, "name": "E1", "cCRE_class": "CA"}
    service = MockService(Ucsc, make_track_handler(cCREregistry=[row]))
    result = service.query("ccres", "1:5:A:G", "1:90000:A:G", "MT:50:A:G")
    assert result.values("RegulatoryFeature", "key", "kind") == {("1:5:A:G", "open_chromatin")}
    assert [call.params["chrom"] for call in service.calls] == ["chr1", "chr1", "chrM"]


@pytest.mark.parametrize(
    ("pos", "term"),
    [
        (100, "upstream_gene_variant"),
        (101, "5_prime_UTR_variant"),
        (106, "coding_sequence_variant"),
        (112, "splice_donor_variant"),
        (113, "intron_variant"),
        (149, "splice_acceptor_variant"),
        (156, "3_prime_UTR_variant"),
        (9000, None),
    ],
)
def test_classifies_positions_in_forward_transcript(pos, term):
    row = {"chromStart": 100, "chromEnd": 160, "thickStart": 105, "thickEnd": 155, "strand": "+"}
    row |= {"chromStarts": "0,50,", "blockSizes": "10,10,", "name": "ENST1.1", "ncbiId": "NM_1.1"}
    row |= {"geneName": "ENSG1.1", "geneName2": "A", "geneType": "protein_coding"}
    service = MockService(Ucsc, make_track_handler(mane=[row | {"maneStat": "MANE Select"}]))
    assert service.query("mane", f"1:{pos}:A:G").values("Consequence", "term") == {term} - {None}
