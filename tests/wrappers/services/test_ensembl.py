"""Edge cases of Ensembl's responses, all synthetic and on the `tiny` genome."""

from dataclasses import replace
from unittest.mock import AsyncMock

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fake_ensembl import SERVICE, make_sequence_record, make_vep_element
from support.fake_server import FakeServer
from support.synthetic_genome import SEQUENCE

from varweigh.testing import Loopback, Response, ask, open_source
from varweigh.wrappers.services.ensembl import Ensembl
from varweigh.wrappers.services.ensembl.alleles import Edit, ReferenceCache
from varweigh.wrappers.services.ensembl.colocated import parse_site_records
from varweigh.wrappers.source import Environment


def make_mapping(key, start, allele_string, **fields):
    location = {"seq_region_name": "1", "start": start, "strand": 1, "allele_string": allele_string}
    return {"input": key, "assembly_name": "GRCh38", **location, **fields}


def make_transcript_row(allele, term="intron_variant", **fields):
    names = {"gene_symbol": "ALPHA", "gene_id": "ENSG1", "transcript_id": "ENST1"}
    return {"variant_allele": allele, "consequence_terms": [term], **names, **fields}


def query_ensembl(offer, keys, routes, environment=None, **options):
    """Query `offer`. `routes` maps a path prefix to a response, or to a function of the request."""

    def handle_call(call):
        for prefix, response in routes.items():
            if call.path.startswith(prefix):
                return response(call) if callable(response) else response
        return [
            make_sequence_record(r, lambda a, b: SEQUENCE[a - 1 : b]) for r in call.json["regions"]
        ]

    with Loopback(handle_call) as server:
        source = open_source(Ensembl, environment, url=server.url, rate=999, release="-", backoff=0)
        return ask(source, offer, keys, **options), server.calls


def get_alleles(result):
    return result.values("Variant", "pos", "ref", "alt")


def test_vep_batches_keys_and_sends_headers_and_options():
    with FakeServer(SERVICE, speed=20) as server:
        result = ask(
            open_source(Ensembl, url=server.url), "vep-rsid", [f"rs{n}" for n in range(1, 202)]
        )
    posts = [call for call in server.calls if call.method == "POST"]
    assert [len(call.json["ids"]) for call in posts] == [200, 1]
    assert {"CADD", "REVEL", "SpliceAI", "AlphaMissense", "mane"} < posts[0].params.keys()
    assert {c.headers[h] for c in server.calls for h in ("accept", "content-type")} == {
        "application/json"
    }
    assert result.values("Consequence", "release") == {"116"}


def test_vep_omits_disabled_options(tmp_path):
    environment = Environment(assembly="GRCh37", commercial=True, cache=tmp_path)
    _, (call,) = query_ensembl(
        "vep-rsid", ["rs1"], {"/vep": [make_vep_element("rs1", "GRCh37")]}, environment
    )
    assert not {"CADD", "REVEL", "SpliceAI", "mane"} & call.params.keys()


def test_assembly_selects_host():
    addresses = [open_source(Ensembl, Environment(a)).get_address() for a in ("GRCh37", "GRCh38")]
    assert addresses == ["https://grch37.rest.ensembl.org", "https://rest.ensembl.org"]


def test_vep_retries_omitted_key_separately():
    with FakeServer(SERVICE, speed=20) as server:
        result = ask(open_source(Ensembl, url=server.url), "vep-rsid", ["rs1", "rs7777777", "rs2"])
    assert list(result.outcomes.values()) == ["answered", "nothing_there", "answered"]
    assert server.calls[-1].json == {"ids": ["rs7777777"]}


@pytest.mark.parametrize("error", ["No variant found with ID 'rs22'", "bad input"])
def test_vep_http_400_affects_only_invalid_key(error):
    def handle_vep(call):
        ids = call.json["ids"]
        return (
            Response({"error": error}, 400)
            if "rs22" in ids
            else [make_vep_element(key) for key in ids]
        )

    result, _ = query_ensembl("vep-rsid", ["rs2", "rs22", "rs3"], {"/vep": handle_vep})
    expected = "nothing_there" if "rs22" in error else "failed"
    assert list(result.outcomes.values()) == ["answered", expected, "answered"]


def test_vep_reports_hgvs_error_as_reason():
    key = "NM_1.1:c.5A>G"
    error = f"Unable to parse HGVS notation '{key}': Reference allele does not match"
    result, _ = query_ensembl("vep-hgvs", [key], {"/vep": Response({"error": error}, 400)})
    assert (result.outcomes[key], result.reasons[key]) == ("nothing_there", error)


def test_http_403_is_not_retried():
    result, calls = query_ensembl("vep-rsid", ["rs1"], {"/vep": Response("You are banned", 403)})
    assert ("banned" in result.reasons["rs1"], len(calls)) == (True, 1)


def test_vep_ignores_patch_mappings():
    patch = {"seq_region_name": "HG1_PATCH", "start": 7}
    reply = [
        make_vep_element("rs1") | patch,
        make_vep_element("rs1"),
        make_vep_element("rs2") | patch,
    ]
    result, _ = query_ensembl("vep-rsid", ["rs1", "rs2"], {"/vep": reply})
    assert get_alleles(result) == {(10, "A", "G")}
    assert result.outcomes == {"rs1": "answered", "rs2": "nothing_there"}
    assert query_ensembl("vep", ["GL1.1:5:A:G"], {})[0].outcomes == {"GL1.1:5:A:G": "not_covered"}


def test_vep_reports_merged_rsid():
    result, _ = query_ensembl(
        "vep-rsid", ["rs99"], {"/vep": [make_vep_element("rs1") | {"input": "rs99"}]}
    )
    assert (result.values("Variant", "rsid"), result.reasons["rs99"]) == (
        {"rs1"},
        "rs99 is now rs1",
    )


@pytest.mark.parametrize(
    ("start", "allele_string", "strand", "allele"),
    [
        (511, "CA/-", 1, (500, "TCA", "T")),
        (511, "TG/-", -1, (500, "TCA", "T")),
        (513, "-/CA", 1, (500, "T", "TCA")),
        (501, "CACACACACACA/CACACACA", 1, (500, "TCACA", "T")),
    ],
)
def test_vep_anchors_and_left_aligns_indels(start, allele_string, strand, allele):
    result, _ = query_ensembl(
        "vep-hgvs", ["x"], {"/vep": [make_mapping("x", start, allele_string, strand=strand)]}
    )
    assert get_alleles(result) == {allele}


def test_vep_vcf_string_avoids_sequence_request():
    reply = [make_mapping("rs1", 501, "CA/-", vcf_string="1-500-TCA-T")]
    result, calls = query_ensembl("vep-rsid", ["rs1"], {"/vep": reply})
    assert (get_alleles(result), len(calls)) == ({(500, "TCA", "T")}, 1)


@given(st.text("AC", min_size=3, max_size=12), st.data())
async def test_normalize_edits_returns_equivalent_leftmost_allele(bases, data):
    genome = "G" + bases
    start = data.draw(st.integers(2, len(genome)))
    ref, alt = data.draw(st.sampled_from([(genome[start - 1 : start + 1], ""), ("", "CA")]))
    reference = ReferenceCache()
    reference.add_bases("1", 1, genome)
    (allele,) = (await reference.normalize_edits(None, [Edit("1", start, ref, alt)])).values()

    def apply_edit(start, ref, alt):
        assert genome[start - 1 :].startswith(ref)
        return genome[: start - 1] + alt + genome[start - 1 + len(ref) :]

    assert apply_edit(*allele[1:]) == apply_edit(start, ref, alt)
    assert allele.ref[0] == allele.alt[0]
    assert allele.ref[-1] != allele.alt[-1]


def test_vep_annotates_ambiguous_deletions_separately():
    site = make_mapping(
        "rs1", 501, "CACA/CA/-", transcript_consequences=[make_transcript_row("-")] * 2
    )

    def handle_alleles(call):
        terms = {"TCA": "frameshift_variant", "TCACA": "stop_gained"}
        return [
            make_mapping(
                line,
                501,
                "CA/-",
                transcript_consequences=[make_transcript_row("-", terms[line.split()[3]])],
            )
            for line in call.json["variants"]
        ]

    result, _ = query_ensembl(
        "vep-rsid", ["rs1"], {"/vep/human/id": [site], "/vep/human/region": handle_alleles}
    )
    assert result.values("Consequence", "variant", "term") == {
        ("1:500:TCA:T", "frameshift_variant"),
        ("1:500:TCACA:T", "stop_gained"),
    }


@pytest.mark.parametrize(
    ("ref", "expected"), [("CA", {"pathogenic"}), ("CACA", set()), (None, set())]
)
def test_vep_clinical_significance_requires_matching_deletion(ref, expected):
    site = {
        "id": "rs1",
        "start": 501,
        "allele_string": "CACA/CA/-",
        "clin_sig_allele": ":pathogenic",
    }
    site |= {"clin_sig_ref_allele": ref} if ref else {}
    reply = [make_mapping("1 500 . TCA T . . .", 501, "CA/-", colocated_variants=[site])]
    result, _ = query_ensembl("vep", ["1:500:TCA:T"], {"/vep": reply})
    assert result.values("ClinicalAssertion", "significance") == expected


def test_vep_parses_motifs_intergenic_rows_and_edge_values():
    motif = {
        "variant_allele": "G",
        "consequence_terms": ["TF_binding_site_variant", "a_new_term"],
        "motif_name": "ENSPFM1",
        "transcription_factors": ["CTCF", "YY1"],
        "high_inf_pos": "Y",
        "motif_score_change": -0.07,
    }
    odd = {"gene_symbol": 7, "sift_score": 0, "polyphen_score": 0, "polyphen_prediction": "unknown"}
    splice = {"spliceai": {"DS_AG": 0, "DS_DL": 0.8, "DP_DL": 40}, "hgvsp": "ENSP1:p.Ala2%3D"}
    lists = {
        "motif_feature_consequences": [motif],
        "intergenic_consequences": [
            {"variant_allele": "G", "consequence_terms": ["intergenic_variant"]}
        ],
        "transcript_consequences": [
            make_transcript_row("G", "synonymous_variant", **odd, **splice)
        ],
    }
    result, _ = query_ensembl(
        "vep-rsid", ["rs1"], {"/vep": [make_mapping("rs1", 9, "A/G", **lists)]}
    )
    assert result.values("MotifChange", "factor", "change", "informative") == {
        ("CTCF", -0.07, True),
        ("YY1", -0.07, True),
    }
    assert result.values("Consequence", "term", "gene", "protein_change") == {
        ("synonymous_variant", "7", "p.Ala2="),
        *((term, None, None) for term in ("TF_binding_site_variant", "sequence_variant")),
        ("intergenic_variant", None, None),
    }
    assert result.values("Prediction", "method", "score") == {("sift", 0), ("spliceai", 0.8)}


def test_region_uses_windows_and_skips_non_sequence_alleles():
    def make_row(name, start, row_alleles):
        return make_mapping("", start, "", id=name, alleles=row_alleles)

    rows = [
        make_row("rs1", 511, ["CA", "-"]),
        make_row("CM1", 9, ["HGMD_MUTATION"]),
        make_row("rs2", 9, ["A", "G", "T"]),
    ]
    result, calls = query_ensembl("region", ["1:1-60000", "1:1-6000000"], {"/overlap": rows})
    assert [call.path.rpartition(":")[2] for call in calls[:2]] == ["1-50000", "50001-60000"]
    assert sorted(v["pos"] for v in result["Variant"]) == [9, 9, 500]
    assert result.outcomes["1:1-6000000"] == "not_asked"

    result, _ = query_ensembl(
        "region", ["1:1-600"], {"/overlap": rows, "/sequence": Response("", 404)}
    )
    assert (get_alleles(result), result.outcomes["1:1-600"]) == (
        {(9, "A", "G"), (9, "A", "T")},
        "failed",
    )


def make_variation(start, allele_string, panel_allele=None, **fields):
    frequencies = [
        {"population": "1000GENOMES:phase_3:ALL", "allele": panel_allele, "frequency": 0.2}
    ]
    return {
        "mappings": [make_mapping("", start, allele_string)],
        "populations": frequencies if panel_allele else [],
        **fields,
    }


LD_ROUTES = {
    "/ld/human/rs1/1000GENOMES:phase_3:AFR": [
        {"variation1": "rs1", "variation2": name, "r2": r2, "d_prime": "1.000000"}
        for name, r2 in (("rs2", "0.95"), ("rs3", 0.9), ("rs4", "0.85"), ("rs5", "0.1"))
    ],
    "/ld/human/rs9": Response({"error": "Could not fetch variation object for id rs9"}, 400),
    "/ld": Response({"error": "Could not fetch population"}, 400),
    "/variation": {
        "rs1": make_variation(10, "A/G/T", "G"),
        "rs20": make_variation(20, "C/A/T", "T", synonyms=["rs2"]),
        "rs3": make_variation(511, "CA/-"),
        "rs4": {"mappings": []},
    },
}


def test_ld_links_only_panel_alleles():
    rsids = {"1:10:A:G": "rs1", "1:10:A:T": "rs1", "1:90:A:T": "rs9", "1:99:A:T": None}
    keys = [{"key": key, "rsid": rsid} for key, rsid in rsids.items()]
    result, _ = query_ensembl("ld", keys, LD_ROUTES, population="afr")
    assert result.values("Linkage", "key", "proxy", "r2", "population") == {
        ("1:10:A:G", "1:20:C:T", 0.95, "AFR"),
        ("1:10:A:G", "1:500:TCA:T", 0.9, "AFR"),
    }
    assert list(result.outcomes.values()) == ["answered", *["not_covered"] * 3]
    assert query_ensembl("ld", keys[:1], LD_ROUTES, population="XYZ")[0].outcomes == {
        "1:10:A:G": "failed"
    }


async def test_reference_bases_failure_returns_none_without_retries():
    spans = pl.DataFrame({"chrom": ["1", "GL1.1"], "start": [5, 5], "end": [6, 6]})
    with FakeServer(SERVICE, fault="503") as server:
        source = open_source(Ensembl, url=server.url, release="-")
        for _ in range(3):
            assert (await source.fetch_reference_bases(spans, "GRCh38")) == [None, None]
        server.fault = None
        for _ in range(2):
            assert (await source.fetch_reference_bases(spans, "GRCh38")) == ["AA", None]
    assert len(server.calls) == 4


def test_ld_has_long_timeout_and_reuses_panel_alleles():
    def handle_call(call, keys):
        if call.path.startswith("/ld/"):
            return [{"variation1": "rs1", "variation2": "rs2", "r2": 1, "d_prime": 1}]
        return {rsid: make_variation(10 * int(rsid[2:]), "A/G") for rsid in keys}

    speed = 200
    with FakeServer(replace(SERVICE, build_response=handle_call), speed=speed) as server:
        source = open_source(Ensembl, release="-", **server.settings)
        # The timeout of other endpoints, scaled like the server, is shorter than the LD latency.
        source.limits = replace(
            source.limits, timeout=source.limits.timeout / speed, timeout_per_key=0
        )
        source.close = AsyncMock()  # both queries belong to one run
        for n, proxy in ((1, "1:20:A:G"), (2, "1:10:A:G")):
            result = ask(source, "ld", [{"key": f"1:{n}0:A:G", "rsid": f"rs{n}"}])
            assert result.values("Linkage", "proxy") == {proxy}
    assert [call.method for call in server.calls] == ["GET", "POST", "GET"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["likely_pathogenic", "pathogenic", "drug_response"], "pathogenic"),
        (["pathogenic/likely_pathogenic"], "likely_pathogenic"),
        (["benign/likely_benign", "benign"], "benign"),
        (["pathogenic", "likely_benign"], "conflicting"),
    ],
)
def test_separate_clinvar_labels_resolve_to_most_definite(labels, expected):
    site = make_mapping("", 10, "A/G") | {"clin_sig": labels}
    ((_, record),) = parse_site_records(site, Edit("1", 10, "A", "G"), "G")
    assert record["significance"] == expected


def test_database_error_naming_key_is_failure():
    error = Response({"error": "DBD::mysql::st execute failed while fetching rs1"}, 400)
    assert query_ensembl("vep-rsid", ["rs1"], {"/vep": error})[0].outcomes == {"rs1": "failed"}


@pytest.mark.parametrize(
    ("assembly", "pos", "expected"),
    [
        ("GRCh38", 100, {"gnomAD exomes", "gnomAD genomes"}),
        ("GRCh38", 110, {"gnomAD genomes"}),
        ("GRCh37", 110, set()),
    ],
)
def test_novel_allele_is_absent_from_covering_studies(assembly, pos, expected):
    """Position 100 is missense, and 110 intronic."""
    element = make_vep_element(f"1 {pos} . A G . . .", assembly)
    for sites, studies in ((element["colocated_variants"], set()), ([], expected)):
        routes = {"/vep": [element | {"colocated_variants": sites}]}
        result, _ = query_ensembl("vep", [f"1:{pos}:A:G"], routes, assembly=assembly)
        assert result.values("Frequency", "study", absent=True) == studies
