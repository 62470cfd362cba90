"""Responses are synthetic, except those from `load_response`."""

import pytest
from support.services import MockService, make_response_sequence

from varweigh.io.fasta import Genome
from varweigh.io.resource import LocalResource
from varweigh.testing import Response, open_source
from varweigh.wrappers.services.ncbi import Ncbi
from varweigh.wrappers.source import Environment

ALLELE_FIELDS = ("chrom", "pos", "ref", "alt")
NO_SUMMARY = "cannot get document summary"
REFSNP_NOT_FOUND = Response({"error": {"code": 404, "message": "RefSNP not found"}}, 404)


def make_fasta_handler(bases):
    return lambda call: f">{call.params['id']}:{call.params['seq_start']} synthetic\n{bases}\n\n"


def make_summaries(*records):
    by_uid = {str(record["uid"]): record for record in records}
    return {"result": {"uids": list(by_uid), **by_uid}}


def make_search_result(*ids, count=None, translation=""):
    result = {"count": str(count or len(ids)), "idlist": ids, "querytranslation": translation}
    return {"esearchresult": result}


def make_snp(uid, spdi, **overrides):
    fields = {"snp_id": uid, "spdi": spdi, "validated": "", "global_mafs": [], "upd_build": "157"}
    return {"uid": uid} | fields | overrides


@pytest.fixture
def dbsnp(load_response):
    reply = load_response("ncbi/snp_esummary_rs334_merged_withdrawn_unknown_2026")
    refsnp_routes = {
        "/refsnp/11273140": {"withdrawn_snapshot_data": {}},
        "/refsnp": REFSNP_NOT_FOUND,
    }
    return MockService(
        Ncbi, {"/esummary": reply, "/efetch": make_fasta_handler("CAGT"), **refsnp_routes}
    )


def test_rsids_parses_recorded_live_merged_withdrawn_and_unknown(dbsnp):
    result = dbsnp.query("rsids", "rs334", "rs3216883", "rs11273140", "rs2000000000")
    assert result.values("Variant", *ALLELE_FIELDS, "rsid") == {
        *{("11", 5227002, "T", alt, "rs334") for alt in "ACG"},
        ("17", 10642115, "CAGT", "CAGTAAGT", "rs3051860"),
    }
    assert result.values("Variant", "confidence", "release") == {(1.0, "dbSNP 157")}
    assert result.reasons == {
        "rs3216883": "merged into rs3051860",
        "rs11273140": "withdrawn from dbSNP",
        "rs2000000000": "dbSNP never assigned this rsID",
    }


def test_rsids_converts_recorded_summary_to_grch37(dbsnp):
    result = dbsnp.query("rsids", "rs334", "rs3216883", assembly="GRCh37")
    assert result.values("Variant", "pos", "ref") == {(5248232, "T"), (10545432, "CAGT")}
    assert dbsnp.get_calls("/efetch")[0].params["id"] == "NC_000017.10"


def test_frequencies_match_recorded_alleles(dbsnp):
    keys = {
        "11:5227002:T:A": "rs334",
        "11:5227002:T:C": "rs334",
        "17:10642115:C:CAGTA": "rs3216883",
    }
    result = dbsnp.query("frequencies", *({"key": key, "rsid": rsid} for key, rsid in keys.items()))
    assert result.values("Frequency", "key", "frequency", study="1000 Genomes") == {
        ("11:5227002:T:A", 0.027356),
        ("17:10642115:C:CAGTA", 0.464657),
    }
    assert result.outcomes["11:5227002:T:C"] == "not_covered"


def test_xml_format_parses_recorded_summaries(load_response):
    service = MockService(Ncbi, load_response("ncbi/snp_efetch_multi_xml"), format="xml")
    result = service.query("rsids", "rs146010120", "rs113488022", assembly="GRCh37")
    assert result.values("Variant", *ALLELE_FIELDS, key="rs146010120") == {
        ("1", 203154465, "C", "T")
    }
    assert result.values("Variant", "alt", key="rs113488022") == set("CGT")
    result = service.query("frequencies", {"key": "7:140753336:A:T", "rsid": "rs113488022"})
    assert result.values("Frequency", "study", "frequency") == {
        ("ExAC", 1.6e-5),
        ("gnomAD exomes", 4e-6),
    }


def test_recorded_response_with_exhausted_quota_is_accepted(load_response):
    service = MockService(Ncbi, load_response("ncbi/snp_efetch_post_headers_xml"), format="xml")
    result = service.query("rsids", "rs2031", "rs14181")
    assert result.values("Variant", "pos", "alt", key="rs2031") == {(300165, "G"), (300165, "T")}
    assert len(service.calls) == 1


def test_recorded_error_with_http_200_is_retried(load_response):
    service = MockService(Ncbi, load_response("ncbi/esearch_backend_error_xml"), format="xml")
    assert "Search Backend failed" in service.query("rsids", "rs1").reasons["rs1"]
    assert len(service.calls) == 2


def test_recorded_live_refsnp_is_not_covered(load_response):
    routes = {
        "/esummary": make_summaries(
            *({"uid": n, "error": NO_SUMMARY} for n in (113488022, 328, 775809821))
        ),
        "/refsnp/113488022": load_response("ncbi/refsnp_rs113488022_trimmed_2026"),
        "/refsnp/328": load_response("ncbi/refsnp_rs328_full_2018"),
        "/refsnp/775809821": load_response("ncbi/refsnp_rs775809821_full_2018"),
    }
    result = MockService(Ncbi, routes).query("rsids", "rs113488022", "rs328", "rs775809821")
    assert set(result.outcomes.values()) == {"not_covered"}


@pytest.mark.parametrize(("assembly", "pos"), [("GRCh38", 140753336), ("GRCh37", 140453136)])
def test_clinvar_matches_recorded_records_by_allele(load_response, assembly, pos):
    search = load_response("ncbi/clinvar_esearch_rs113488022_2026").body
    search["esearchresult"]["querytranslation"] = ""  # it was a search by rsID
    routes = {
        "/esearch": search,
        "/esummary": load_response("ncbi/clinvar_esummary_rs113488022_2026"),
    }
    service, keys = MockService(Ncbi, routes), [f"7:{pos}:A:{alt}" for alt in "TCG"]
    result = service.query("clinvar", *keys, assembly=assembly)
    assert result.values("ClinicalAssertion", "label", kind="oncogenicity") == {"Oncogenic"}
    assert result.values(
        "ClinicalAssertion", "key", "kind", "significance", "stars", "accession"
    ) == {
        (keys[0], "germline", "conflicting", 1, "VCV000013961"),
        (keys[0], "oncogenicity", "other", 1, "VCV000013961"),
        (keys[0], "somatic_impact", "other", 2, "VCV000013961"),
        (keys[1], "germline", "pathogenic", 3, "VCV000040389"),
    }
    assert result.outcomes[keys[2]] == "nothing_there"
    assert service.calls[0].params["term"] == f"(7[chr] AND {pos}:{pos + 1}[chrpos{assembly[4:]}])"


def test_clinvar_fails_when_summaries_are_missing(load_response):
    search = load_response("ncbi/clinvar_esearch_region_braf_2026")
    service = MockService(Ncbi, {"/esearch": search, "/esummary": make_summaries()})
    assert service.query("clinvar", "7:140753336:A:T").outcomes == {"7:140753336:A:T": "failed"}
    assert len(service.get_calls("/esummary")[0].params["id"].split(",")) == 12


def test_genes_parses_recorded_minus_strand_gene(load_response):
    search, summary = (
        load_response("ncbi/gene_esearch_kras"),
        load_response("ncbi/gene_esummary_3845"),
    )
    service = MockService(Ncbi, {"/esearch": search, "/esummary": summary})
    result = service.query("genes", "kras", "3845", "ENSG00000133703")
    assert result.values("Gene", "id", "entrez_id", "chrom", "start", "end", "strand") == {
        ("KRAS", "3845", "12", 25205246, 25250929, -1)
    }
    assert list(result.outcomes.values()) == ["answered", "answered", "not_covered"]


def test_validation_count_sets_confidence():
    kinds = ("", "by-cluster", "by-frequency,by-cluster")
    records = (make_snp(n, "NC_000001.11:9:A:G", validated=kind) for n, kind in enumerate(kinds, 1))
    result = MockService(Ncbi, {"/": make_summaries(*records)}).query("rsids", "rs1", "rs2", "rs3")
    assert [record["confidence"] for record in result["Variant"]] == [0.7, 0.9, 1.0]


def test_indel_anchor_comes_from_local_genome(tiny, tmp_path):
    genome = Genome(LocalResource(tiny.genome))
    bases = genome.fetch("1", 200, 202).decode()
    routes = {"/esummary": make_summaries(make_snp(1, f"NC_000001.11:200:{bases[1:]}:"))}
    service = MockService(Ncbi, routes, Environment(genome=genome, cache=tmp_path))
    assert service.query("rsids", "rs1").values("Variant", *ALLELE_FIELDS) == {
        ("1", 200, bases, bases[0])
    }
    assert not service.get_calls("/efetch")


def test_indel_with_different_grch37_bases_is_not_covered():
    record = make_snp(1, "NC_000001.11:50:AA:A", docsum="NC_000001.11:g.52del,NC_000001.10:g.42del")
    service = MockService(
        Ncbi, {"/esummary": make_summaries(record), "/efetch": make_fasta_handler("CTT")}
    )
    assert service.query("rsids", "rs1", assembly="GRCh37").outcomes == {"rs1": "not_covered"}


def test_ref_frequency_is_complemented_only_at_biallelic_site():
    studies = [{"study": name, "freq": "A=0.25/10"} for name in ("TOPMED", "Siberian")]
    biallelic = make_snp(1, "NC_000001.11:9:A:G", global_mafs=studies)
    triallelic = make_snp(2, "NC_000001.11:19:A:G,NC_000001.11:19:A:T", global_mafs=studies)
    keys = {"key": "1:10:A:G", "rsid": "rs1"}, {"key": "1:20:A:G", "rsid": "rs2"}, "1:30:A:G"
    result = MockService(Ncbi, {"/": make_summaries(biallelic, triallelic)}).query(
        "frequencies", *keys
    )
    assert result.values("Frequency", "key", "study", "frequency") == {("1:10:A:G", "TOPMed", 0.75)}
    assert result.reasons["1:30:A:G"] == "the allele has no rsID"


@pytest.mark.parametrize(
    ("refsnp", "reason"),
    [
        ({"merged_snapshot_data": {"merged_into": ["7"]}}, "merged into rs7; ask for that"),
        ({"nosnppos_snapshot_data": {}}, "dbSNP has no position for it"),
        (Response("down", 503), "not in dbSNP: withdrawn, or never assigned"),
    ],
)
def test_missing_rsid_has_reason(refsnp, reason):
    routes = {"/esummary": make_summaries({"uid": 1, "error": NO_SUMMARY}), "/refsnp": refsnp}
    result = MockService(Ncbi, routes).query("rsids", "rs1")
    assert (result.outcomes, result.reasons) == ({"rs1": "nothing_there"}, {"rs1": reason})


def make_clinvar_record(uid, *spdis, label="Pathogenic"):
    return {
        "uid": uid,
        "accession": f"VCV{uid}",
        "variation_set": [{"canonical_spdi": spdi, "variation_loc": []} for spdi in spdis],
        "germline_classification": {"description": label, "review_status": "practice guideline"},
        "oncogenicity_classification": {"description": "Oncogenic"},
    }


def test_clinvar_handles_paging_repeats_haplotypes_and_somatic_records():
    snv = "NC_000001.11:19:A:G"
    records = make_summaries(
        make_clinvar_record(1, "NC_000001.11:10:CACA:CA"),
        make_clinvar_record(2, snv, snv),
        make_clinvar_record(3, snv, label=""),
    )
    pages = make_response_sequence(
        make_search_result("1", "2", count=3), make_search_result("3", count=3)
    )
    service = MockService(Ncbi, {"/esearch": pages, "/esummary": records})
    result = service.query("clinvar", "1:10:GCA:G", "1:12:ACA:A", "1:10:GC:G", "1:20:A:G")
    assert result.values("ClinicalAssertion", "key", "significance", "label", kind="germline") == {
        ("1:10:GCA:G", "pathogenic", "Pathogenic"),
        ("1:12:ACA:A", "pathogenic", "Pathogenic"),
    }
    assert result.values(
        "ClinicalAssertion", "key", "significance", "label", kind="oncogenicity"
    ) == {(key, "other", "Oncogenic") for key in ("1:10:GCA:G", "1:12:ACA:A", "1:20:A:G")}


@pytest.mark.parametrize(
    "search",
    [
        make_search_result(translation="chrpos38[All Fields]"),
        {"esearchresult": {"ERROR": "Backend failed"}},
    ],
)
def test_clinvar_search_error_is_failure(search):
    assert MockService(Ncbi, {"/": search}).query("clinvar", "1:1:A:G").outcomes == {
        "1:1:A:G": "failed"
    }


def test_gene_symbol_cannot_inject_search_terms():
    gene = {"uid": 7, "name": "ALPHA", "description": "alpha"}
    gene["genomicinfo"] = [{"chraccver": "NC_000001.11", "chrstart": 9, "chrstop": 99}]
    service = MockService(
        Ncbi, {"/esearch": make_search_result("7"), "/esummary": make_summaries(gene)}
    )
    result = service.query("genes", "ALPHA", 'x" OR all[filter]')
    assert result.values("Gene", "start", "end", "strand") == {(10, 100, 1)}
    assert "filter" not in service.calls[0].params["term"]
    assert service.query("genes", "ALPHA", assembly="GRCh37").values("Gene", "start") == {None}


def test_api_key_raises_rate_limit_and_is_redacted(monkeypatch):
    assert open_source(Ncbi).limits.rate == 3
    monkeypatch.setenv("NCBI_API_KEY", "synthetic-ncbi-key")
    service = MockService(Ncbi, Response({"error": "API key synthetic-ncbi-key invalid"}, 400))
    assert "synthetic" not in service.query("rsids", "rs1").reasons["rs1"]
    assert service.calls[0].params["api_key"] == "synthetic-ncbi-key"
    assert service.source.limits.rate == 10


def test_clinvar_merges_nearby_positions_into_one_range():
    service = MockService(Ncbi, make_search_result())
    service.query("clinvar", *(f"1:{pos}:A:G" for pos in (*range(100, 400), 900)))
    (call,) = service.calls
    assert call.params["term"] == "(1[chr] AND 100:400[chrpos38]) OR (1[chr] AND 900:901[chrpos38])"


def test_invalid_uid_fails_only_its_key():
    def handle_call(call):
        error = {"error": "Invalid uid 2 at position= 1"} if "2" in call.params["id"] else {}
        return Response.from_value(make_summaries(make_snp(1, "NC_000001.11:9:A:G"))).body | error

    result = MockService(Ncbi, handle_call).query("rsids", "rs1", "rs2")
    assert result.outcomes == {"rs1": "answered", "rs2": "failed"}


def test_other_summary_error_is_failure():
    service = MockService(Ncbi, {"/esummary": make_summaries({"uid": 1, "error": "timed out"})})
    assert service.query("rsids", "rs1").outcomes == {"rs1": "failed"}
