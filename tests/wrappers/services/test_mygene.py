"""Responses are synthetic, except those from `load_response`."""

from support.services import MockService

from varweigh.wrappers.services.mygene import MyGene

IDS = ("id", "ensembl_id", "entrez_id", "uniprot_id")


def serve_hits(by_name, by_alias=()):
    """Serve the hits of a recorded GET as the POST response to each query."""

    def handle_call(call):
        hits = by_alias if "alias" in call.params["scopes"] else by_name
        assert call.params["species"] == "human"
        names = call.params["q"].split(",")
        return [{"query": name} | hit for name in names for hit in hits or [{"notfound": True}]]

    return MockService(MyGene, {"/query": handle_call})


def test_resolves_symbol_ensembl_and_uniprot_keys(load_response):
    hits = [
        *load_response("mygene/get_braf_20260811").body["hits"],
        *load_response("mygene/get_brca1_20260811").body["hits"],
        *load_response("mygene/get_egfr_20260811").body["hits"],
    ]
    result = serve_hits(hits).query("genes", "braf", "ENSG00000012048.23", "P00533")
    assert result.values("Gene", "key", *IDS) == {
        ("braf", "BRAF", "ENSG00000157764", "673", "P15056"),
        ("ENSG00000012048.23", "BRCA1", "ENSG00000012048", "672", "P38398"),
        ("P00533", "EGFR", "ENSG00000146648", "1956", "P00533"),
    }
    assert result.values("Gene", "chrom", "start", "end", "strand", "biotype", id="BRAF") == {
        ("7", 140719327, 140925199, -1, "protein_coding")
    }


def test_discards_fuzzy_matches(load_response):
    fuzzy_hits = load_response("mygene/query_egfr_free_text_2026").body["hits"]
    assert serve_hits(fuzzy_hits).query("genes", "EGFR").values("Gene", "id") == {"EGFR"}
    search_hits = load_response("mygene/search_braf_20260811").body["hits"]
    assert serve_hits(search_hits).query("genes", "BRAF").values("Gene", "entrez_id") == {"673"}


def test_resolves_alias(load_response):
    empty, alias = (
        load_response("mygene/get_pdl1_empty_20260811"),
        load_response("mygene/search_pdl1_20260811"),
    )
    result = serve_hits(empty.body["hits"], alias.body["hits"]).query("genes", "PD-L1")
    assert result.values("Gene", "id") == {"CD274"}


def test_parses_recorded_batch(load_response):
    service = MockService(MyGene, {"/query": load_response("mygene/post_gene_three_ids_2026")})
    result = service.query("genes", "673", "1956", "7157")
    assert result.values("Gene", "key", "id") == {
        ("673", "BRAF"),
        ("1956", "EGFR"),
        ("7157", "TP53"),
    }


def test_prefers_primary_contig_location_and_id():
    locations = [
        {"chr": "HSCHR6_MHC_COX_CTG1", "start": 1, "end": 2, "ensemblgene": "ENSG2"},
        {"chr": "6", "start": 10, "end": 20, "ensemblgene": "ENSG1"},
    ]
    gene = {"_id": "1", "symbol": "HLA-A", "ensembl": [{"gene": "ENSG2"}, {"gene": "ENSG1"}]}
    gene |= {"genomic_pos": locations, "genomic_pos_hg19": {"chr": "6", "start": 30, "end": 40}}
    for assembly, start in (("GRCh38", 10), ("GRCh37", 30)):
        result = serve_hits([gene]).query("genes", "HLA-A", assembly=assembly)
        assert result.values("Gene", "ensembl_id", "start") == {("ENSG1", start)}


def test_unknown_ambiguous_and_invalid_name_outcomes():
    shared_alias = [{"_id": name, "symbol": name, "alias": "P40"} for name in ("A", "B")]
    result = serve_hits([], shared_alias).query("genes", "NOPE", "P40", "A,B")
    assert list(result.outcomes.values()) == ["nothing_there", "not_covered", "not_covered"]
    assert result.reasons["P40"] == "it may mean A or B"
