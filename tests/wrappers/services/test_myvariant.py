"""Responses are synthetic, except those from `load_response`."""

import pytest
from support import fake_myvariant
from support.services import MockService, make_response_sequence

from varweigh.wrappers.services.myvariant import MyVariant

V600E, V600E_37, KEY = "7:140753336:A:T", "7:140453136:A:T", "1:100:A:G"


def serve_document(document):
    """Serve `document`, from a recorded GET, as a POST element with the requested fields."""
    documents = [{"query": document["_id"], **document}]
    return MockService(
        MyVariant, {"/variant": lambda call: fake_myvariant.filter_documents(call, documents)}
    )


def query_entity(service, entity, *keys, **options):
    offer = "consequences" if entity == "Consequence" else "evidence"
    return service.query(offer, *keys, entities=[entity], **options)


def query_synthetic_document(entity, **blocks):
    return query_entity(
        serve_document({"_id": "chr1:g.100A>G", "hg38": {"start": 100}, **blocks}), entity, KEY
    )


def make_rcv_record(label, status="criteria provided, single submitter", origin="germline"):
    return {"clinical_significance": label, "review_status": status, "origin": origin}


def test_parses_recorded_grch38_document(load_response):
    service = serve_document(load_response("myvariant/get_braf_v600e_grch38_20260806").body)
    scores = query_entity(service, "Prediction", V600E)
    assert scores.values("Prediction", "method", "score") == {
        *{("alphamissense", score) for score in (0.9853, 0.9927, 0.9941, 0.9978)},
        *{("revel", 0.931), ("polyphen", 0.943), ("mcap", 0.171639), ("gerp", 5.65)},
        *{("mpc", 2.57041727597), ("primateai", 0.892686009407), ("mutationassessor", 0.65)},
        *{("cadd", 29.8), ("cadd_raw", 5.298463), ("gerp_neutral", 5.65)},
        *{("phylop", 9.236), ("phylop_zoonomia", 11.216), ("phylop_primate", 0.75)},
        *{("phastcons", 1.0), ("phastcons_mammal", 1.0), ("phastcons_primate", 0.999)},
    }
    assert scores.values("Prediction", "commercial", "licence") == {
        (False, "http://bit.ly/2VLnQBz")
    }
    frequencies = query_entity(service, "Frequency", V600E)
    assert frequencies.values(
        "Frequency", "study", "frequency", "allele_count", population="ALL"
    ) == {("gnomAD exomes", 3.97994e-06, 1)}
    assert service.query("consequences", V600E).values("Consequence", "term", "protein_change") == {
        ("missense_variant", "p.Val600Glu")
    }
    assert service.query("consequences", V600E).values("Consequence", "hgvs_c", "exon") == {
        ("c.1799T>A", "15/18")
    }
    assert service.query("consequences", V600E).values("Variant", "rsid") == {"rs113488022"}
    # Twelve somatic 'Pathogenic' records do not override the germline ones, as in ClinVar.
    clinvar = query_entity(service, "ClinicalAssertion", V600E)
    assert clinvar.values(
        "ClinicalAssertion", "significance", "stars", "accession", "upstream"
    ) == {("conflicting", 1, "VCV000013961", "clinvar")}


def test_parses_cadd_block_of_recorded_grch37_document(load_response):
    (document,) = load_response("myvariant/query_braf_v600e_all_fields_hg19_2025").body["hits"]
    scores = query_entity(serve_document(document), "Prediction", V600E_37, assembly="GRCh37")
    result = dict(scores.values("Prediction", "method", "score"))
    assert (result["cadd"], result["sift"], result["phylop"]) == (32, 0, 9.236)
    assert (result["phylop_mammal"], result["grantham"]) == (2.167, 121)
    del document["snpeff"], document["dbnsfp"]
    service = serve_document(document)
    result = service.query("consequences", V600E_37, assembly="GRCh37")
    assert result.values("Consequence", "term", "gene", "transcript", "commercial") == {
        ("missense_variant", "BRAF", "ENST00000288602", False)
    }
    scores = query_entity(service, "Prediction", V600E_37, assembly="GRCh37")
    assert scores.values("Prediction", "score", method="gerp") == {5.65}


def test_assembly_is_sent_and_validated(load_response):
    key = "10:87933119:A:C"
    grch37 = serve_document(load_response("myvariant/get_grid1_grch37_20260806").body)
    grch38 = serve_document(load_response("myvariant/get_grid1_grch38_20260806").body)
    result = grch37.query("consequences", key, assembly="GRCh37")
    assert result.values("Consequence", "gene", "term") == {("GRID1", "intron_variant")}
    # The rows about contacts within the protein are left out.
    assert grch38.query("consequences", key).values("Consequence", "gene", "term") == {
        ("PTEN", "synonymous_variant"),
        ("PTEN", "5_prime_UTR_variant"),
    }
    assert {call.params["assembly"] for call in grch37.calls} == {"hg19"}
    assert {call.params["assembly"] for call in grch38.calls} == {"hg38"}
    assert "another assembly" in grch37.query("consequences", key).reasons[key]
    assert query_entity(grch38, "Prediction", key).outcomes == {key: "not_covered"}


def test_parses_recorded_deletion_and_splice_site(load_response):
    deletion = serve_document(load_response("myvariant/get_pten_deletion_grch38_20260806").body)
    result = deletion.query("consequences", "10:87925511:AG:A")
    assert result.values("Consequence", "term", transcript="NM_000314.6") == {"frameshift_variant"}
    assert deletion.query("consequences", "10:87925511:AG:A").values("Variant", "rsid") == {
        "rs2132232095"
    }
    splice, key = (
        serve_document(load_response("myvariant/get_pten_grch38_20260806").body),
        "10:87925512:G:A",
    )
    assert splice.query("consequences", key).values(
        "Consequence", "term", transcript="NM_000314.6"
    ) == {
        "splice_acceptor_variant",
        "intron_variant",
    }
    assert query_entity(splice, "ClinicalAssertion", key).values(
        "ClinicalAssertion", "significance", "stars"
    ) == {("likely_pathogenic", 3)}


def test_parses_recorded_batch_with_miss(load_response):
    reply = load_response("myvariant/post_variant_hg38_found_and_notfound_2026")
    service, keys = (
        MockService(MyVariant, {"/variant": reply}),
        ["17:7676154:G:C", "2:165310406:A:G"],
    )
    scores = query_entity(service, "Prediction", *keys)
    assert [(r["method"], r["score"]) for r in scores["Prediction"]] == [
        ("revel", 0.368),
        ("cadd", 12.91),
        ("cadd_raw", 1.299883),
    ]
    assert query_entity(service, "Frequency", *keys).outcomes[keys[1]] == "nothing_there"
    # Nine conditions say Benign and one Pathogenic, and this reply has no review status.
    clinvar = query_entity(service, "ClinicalAssertion", *keys)
    assert clinvar.values("ClinicalAssertion", "significance") == {"conflicting"}


def test_rsids_parses_recorded_multiallelic_site(load_response):
    hits = load_response("myvariant/query_hits_rs113488022_three_alleles_2025").body
    service = MockService(MyVariant, {"/query": [{"query": "rs113488022", **hit} for hit in hits]})
    result = service.query("rsids", "rs113488022", assembly="GRCh37")
    assert result.values("Variant", "chrom", "pos", "ref", "alt") == {
        ("7", 140453136, "A", alt) for alt in "CGT"
    }


def test_parses_recorded_search_hit(load_response):
    (hit,) = load_response("myvariant/search_braf_v600e_20260806").body["hits"]
    result = query_entity(serve_document(hit), "Prediction", V600E_37, assembly="GRCh37")
    assert result.values("Prediction", "method", "score", "gene") == {("revel", 0.931, "BRAF")}


@pytest.mark.parametrize(
    ("key", "document_id", "outcome"),
    [
        ("1:100:A:G", "chr1:g.100A>G", "nothing_there"),
        ("MT:100:AC:GT", "chrMT:g.100_101delinsGT", "nothing_there"),
        ("1:100:AG:A", "chr1:g.101del", "not_covered"),
        ("1:100:AGGT:A", "chr1:g.101_103del", "not_covered"),
        ("1:100:A:ATT", "chr1:g.100_101insTT", "not_covered"),
        ("1:100:AGT:CC", "chr1:g.100_102delinsCC", "not_covered"),
    ],
)
def test_document_id_format_and_miss_outcome(key, document_id, outcome):
    misses = [{"query": query, "notfound": True} for query in (document_id, "chr1:g.100_101dup")]
    service = MockService(MyVariant, {"/variant": misses})
    assert query_entity(service, "ClinicalAssertion", key).outcomes == {key: outcome}
    assert "clinvar.rcv.review_status" in service.get_calls("/variant")[0].params["fields"]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (make_rcv_record("Pathogenic"), ("pathogenic", 1)),
        (
            [
                make_rcv_record("Benign"),
                make_rcv_record("Pathogenic", "no assertion criteria provided"),
            ],
            ("benign", 1),
        ),
        (
            [
                make_rcv_record("Pathogenic", "criteria provided, multiple submitters"),
                make_rcv_record("Benign"),
            ],
            ("conflicting", 1),
        ),
        (
            [make_rcv_record("Pathogenic"), make_rcv_record("Benign", "reviewed by expert panel")],
            ("benign", 3),
        ),
        ([make_rcv_record("Pathogenic", origin="somatic")], ("other", 1)),
    ],
)
def test_condition_records_aggregate_to_one_classification(records, expected):
    result = query_synthetic_document("ClinicalAssertion", clinvar={"rcv": records})
    assert [(r["significance"], r["stars"]) for r in result["ClinicalAssertion"]] == [expected]


def test_scores_of_multiple_genes_have_no_gene():
    result = query_synthetic_document(
        "Prediction", dbnsfp={"genename": ["A", "B"], "sift": {"score": [0, ".", 0.3]}}
    )
    assert result.values("Prediction", "score", "gene") == {(0, None), (0.3, None)}


def test_frequencies_keep_filter_and_omit_unobserved_populations():
    exome = {"af": {"af": 0.25, "af_afr": 0.0}, "an": {"an": 8, "an_afr": 0}}
    result = query_synthetic_document(
        "Frequency", gnomad_exome=exome, gnomad_genome=exome | {"filter": "RF"}
    )
    assert result.values("Frequency", "study", "population", "filter") == {
        ("gnomAD exomes", "ALL", None),
        ("gnomAD genomes", "ALL", "RF"),
    }


def test_snpeff_and_cadd_terms_map_to_sequence_ontology():
    rows = [
        {"effect": "disruptive_inframe_deletion&new_word", "feature_type": "transcript"},
        {"effect": "intergenic_region", "feature_type": "intergenic_region", "genename": "A-B"},
    ]
    assert query_synthetic_document("Consequence", snpeff={"ann": rows}).values(
        "Consequence", "term", "gene"
    ) == {(term, None) for term in ("inframe_deletion", "sequence_variant", "intergenic_variant")}
    unpaired = {"consdetail": ["splice,intron", "regulatory"], "gene": {"genename": "A"}}
    assert query_synthetic_document("Consequence", cadd=unpaired).values("Consequence", "gene") == {
        None
    }


def make_hit(pos, **fields):
    vcf = {"position": str(pos), "ref": "A", "alt": "G"}
    return {"chrom": "1", "vcf": vcf, "dbsnp": {"rsid": f"rs{pos}"}, **fields}


def test_rsids_handles_merged_unknown_and_omitted_keys():
    reply = [{"query": "rs3", "notfound": True}, make_hit(9, query="rs1")]
    service = MockService(MyVariant, {"/query": reply, "/metadata": {"build_version": "20250624"}})
    result = service.query("rsids", "rs1", "rs2", "rs3", "rs4,rs5")
    assert list(result.outcomes.values()) == ["answered", "failed", "nothing_there", "not_covered"]
    assert result.reasons["rs1"] == "merged into rs9"
    assert result.values("Variant", "release") == {"build 20250624"}
    assert "dbsnp.dbsnp_merges.rsid" in service.get_calls("/query")[0].params["scopes"]


def test_region_reads_all_pages_or_fails():
    first_page = {"total": 2, "hits": [make_hit(1, _id="a")], "_search_after": "next"}

    def query_region(*pages):
        service = MockService(MyVariant, {"/query": make_response_sequence(*pages)})
        return service.query("region", "1:1-9"), service.get_calls("/query")

    result, calls = query_region(first_page, {"total": 2, "hits": [make_hit(2, _id="b")]})
    assert result.values("Variant", "pos") == {1, 2}
    assert calls[1].params == calls[0].params | {"search_after": "next"}
    result, _ = query_region(first_page, {"total": 2, "hits": []})
    assert "ended after 1 of 2" in result.reasons["1:1-9"]
    assert query_region({"total": 0, "hits": []})[0].outcomes == {"1:1-9": "nothing_there"}


def test_region_over_one_megabase_is_split():
    service = MockService(MyVariant, lambda call: fake_myvariant.make_response(call, []))
    result = service.query("region", "1:1-2500000")
    assert result.values("Variant", "pos") == set(range(100_000, 2_500_001, 100_000))


def test_rsid_with_many_alleles_is_queried_again():
    hits = [make_hit(pos, query="rs1") for pos in range(1, 61)]
    service = MockService(MyVariant, {"/query": lambda call: hits[: int(call.params["size"])]})
    assert len(service.query("rsids", "rs1")["Variant"]) == 60


@pytest.mark.parametrize("has_insertion_document", [True, False])
def test_clinvar_duplication_matches_only_its_allele(has_insertion_document):
    clinvar = {"ref": "T", "alt": "TG", "rcv": make_rcv_record("Pathogenic")}

    def find_document(query):
        if query == "chr1:g.100_101dup":
            return {"query": query, "clinvar": clinvar}
        return {"query": query} | ({"_id": query} if has_insertion_document else {"notfound": True})

    def handle_call(call):
        documents = map(find_document, fake_myvariant.get_request_keys(call))
        return fake_myvariant.filter_documents(call, documents)

    result = query_entity(
        MockService(MyVariant, {"/variant": handle_call}),
        "ClinicalAssertion",
        "1:100:T:TG",
        "1:100:T:TGG",
    )
    assert result.values("ClinicalAssertion", "key", "significance") == {
        ("1:100:T:TG", "pathogenic")
    }
    assert result.outcomes["1:100:T:TG"] == "answered"


def test_document_without_scores_has_reason():
    document = {"_id": "chr1:g.100A>G", "gnomad_genome": {"af": {"af": 0.1}}}
    result = serve_document(document).query("evidence", "1:100:A:G")
    assert result.outcomes == {"1:100:A:G": "answered"}
    assert "no scores" in result.reasons["1:100:A:G"]


def test_prefetch_by_rsid_equals_lookup_by_allele(load_response):
    document = load_response("myvariant/get_braf_v600e_grch38_20260806").body
    service = MockService(MyVariant, {"/query": [{"query": "rs113488022", **document}]})
    prefetched = service.query("evidence-rsid", "rs113488022")
    by_allele = serve_document(document).query("evidence", V600E)
    assert prefetched.values("Prediction", "variant") == {V600E}
    assert prefetched.values("Prediction", "method", "score") == by_allele.values(
        "Prediction", "method", "score"
    )


def test_prefetch_skips_indels():
    vcf = {"position": "100", "ref": "AC", "alt": "A"}
    document = {"query": "rs1", "_id": "chr1:g.101del", "chrom": "1", "hg38": {}, "vcf": vcf}
    service = MockService(MyVariant, {"/query": [document | {"dbnsfp": {"revel": {"score": 0.5}}}]})
    assert not service.query("evidence-rsid", "rs1")["Variant"]
