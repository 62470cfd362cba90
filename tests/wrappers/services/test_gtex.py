"""Responses are synthetic, except those from `load_response`."""

from support.services import MockService, make_response_sequence

from varweigh.wrappers.services.gtex import Gtex
from varweigh.wrappers.source import Environment


def make_page(*rows, pages=1, total=0):
    return {"data": rows, "paging_info": {"numberOfPages": pages, "totalNumberOfItems": total}}


def make_variant_page(*names):
    return make_page(*({"variantId": name, "maf01": True} for name in names))


def test_parses_recorded_eqtls(load_response):
    rows = load_response("gtex/eqtl_by_gene_brca1_v10_page0_trimmed").body["data"]
    keys = {row["variantId"][3:-4].replace("_", ":") for row in rows}
    routes = {
        "/association": make_page(*rows),
        "/dataset": make_variant_page(*(r["variantId"] for r in rows)),
    }
    result = MockService(Gtex, routes).query("eqtls", *keys)
    record = next(r for r in result["Qtl"] if r["key"] == "17:42985634:ATTAC:A")
    assert (record["gene"], record["tissue"]) == ("BRCA1", "Esophagus_Muscularis")
    assert (record["p_value"], record["beta"]) == (2.659274033209235e-05, -0.1511031687259674)
    assert (record["origins"], record["release"]) == (["cohort:GTEx"], "gtex_v10")
    assert result.values("Gene", "id", "ensembl_id") == {("BRCA1", "ENSG00000012048")}


def test_distinguishes_no_effect_from_not_tested(load_response):
    variants = {
        "chr8": load_response("gtex/variant_rs6983267_v8"),
        "chr5": load_response("gtex/variant_not_genotyped"),
    }
    routes = {
        "/association": load_response("gtex/eqtl_by_variant_empty"),
        "/dataset/variant": lambda call: variants[call.params["chromosome"]],
    }
    service = MockService(Gtex, routes, dataset="gtex_v8")
    result = service.query("eqtls", "8:127401060:G:T", "8:127401060:G:A", "5:1295113:G:A")
    assert list(result.outcomes.values()) == ["nothing_there", "not_covered", "not_covered"]
    assert [call.params["datasetId"] for call in service.calls] == ["gtex_v8"] * 3


def test_expression_uses_dataset_gencode_version(load_response):
    routes = {
        "/reference/gene": load_response("gtex/reference_gene_cftr_v26"),
        "/expression": load_response("gtex/median_expression_cftr_v8"),
    }
    service = MockService(Gtex, routes, dataset="gtex_v8")
    result = service.query("expression", "ENSG00000001626.99")
    assert service.calls[0].params["gencodeVersion"] == "v26"
    assert service.calls[1].params["gencodeId"] == "ENSG00000001626.14"
    assert len(result.values("Expression", "tissue")) == 54
    assert result.values("Expression", "tpm", tissue="Adipose_Subcutaneous") == {0.0455158}
    assert result.values("Gene", "id") == {"CFTR"}


def test_expression_requires_exact_gene_name(load_response):
    rows = [
        *load_response("gtex/gene_search_crp_page_1_of_2").body["data"],
        *load_response("gtex/gene_search_brca1_v39").body["data"],
    ]
    service = MockService(Gtex, {"/reference/gene": make_page(*rows), "/expression": make_page()})
    assert service.query("expression", "CRP", "BRCA1").outcomes["CRP"] == "not_covered"
    assert service.calls[1].target.count("gencodeId=") == 1
    assert service.calls[1].params["gencodeId"] == "ENSG00000012048.23"


def make_eqtl(tissue):
    gene = {"geneSymbol": "A", "gencodeId": "ENSG1.2", "tissueSiteDetailId": tissue}
    return {"variantId": "chr1_100_A_G_b38", "pValue": 1e-9, "nes": 0.4, **gene}


def test_reads_all_pages_and_fails_on_missing_rows():
    pages = make_response_sequence(
        *(make_page(make_eqtl(tissue), pages=2, total=2) for tissue in ("Liver", "Lung"))
    )
    genotyped = {"/dataset": make_variant_page("chr1_100_A_G_b38")}
    result = MockService(Gtex, genotyped | {"/": pages}).query("eqtls", "1:100:A:G")
    assert result.values("Qtl", "tissue") == {"Liver", "Lung"}
    short = make_page(make_eqtl("Liver"), total=2)
    result = MockService(Gtex, genotyped | {"/": short}).query("eqtls", "1:100:A:G")
    assert result.outcomes == {"1:100:A:G": "failed"}


def test_untested_rare_allele_is_not_covered():
    rare = make_page({"variantId": "chr1_100_A_G_b38", "maf01": False})
    result = MockService(Gtex, {"/association": make_page(), "/dataset": rare}).query(
        "eqtls", "1:100:A:G"
    )
    assert result.outcomes == {"1:100:A:G": "not_covered"}


def test_zero_expression_is_retained():
    row = make_eqtl("Liver") | {"median": 0}
    result = MockService(Gtex, {"/": make_page(row)}).query("expression", "a", "B")
    assert result.values("Expression", "key", "tpm") == {("a", 0.0)}
    assert result.outcomes["B"] == "not_covered"


def test_region_queries_eqtls_only_for_genotyped_alleles():
    routes = {
        "/dataset": make_variant_page("chr1_100_A_G_b38"),
        "/association": make_page(make_eqtl("Liver")),
    }
    service = MockService(Gtex, routes)
    result = service.query("eqtls", *(f"1:{pos}:A:G" for pos in range(1, 201)))
    assert [key for key, outcome in result.outcomes.items() if outcome != "not_covered"] == [
        "1:100:A:G"
    ]
    variant_request, eqtls = (call.target for call in service.calls)
    assert (variant_request.count("pos="), eqtls.count("variantId=")) == (200, 1)


def test_grch37_alleles_are_resolved_by_rsid_unless_ref_differs(load_response, tmp_path):
    eqtl = make_eqtl("Colon") | {"variantId": "chr8_127401060_G_T_b38"}
    routes = {
        "/dataset": load_response("gtex/variant_rs6983267_v8"),
        "/association": make_page(eqtl),
    }
    service = MockService(Gtex, routes, Environment("GRCh37", cache=tmp_path))
    keys = [{"key": f"8:128413305:{each}", "rsid": "rs6983267"} for each in ("G:T", "G:A", "T:G")]
    result = service.query("eqtls", *keys, "8:5:A:G")
    assert result.values("Qtl", "key", "beta") == {("8:128413305:G:T", 0.4)}
    assert [call.params["snpId"] for call in service.get_calls("/dataset")] == ["rs6983267"]
    for key, word in {"8:128413305:G:A": "not tested", "8:128413305:T:G": "another REF"}.items():
        assert result.outcomes[key] == "not_covered" and word in result.reasons[key]
    assert "no rsID" in result.reasons["8:5:A:G"]


def test_expression_prefers_x_copy_and_coding_gene():
    genes = [
        {"gencodeId": gencode_id, "geneSymbol": symbol, "geneType": gene_type}
        for gencode_id, symbol, gene_type in (
            ("ENSG1.1", "PAR", "protein coding"),
            ("ENSG1.1_PAR_Y", "PAR", "protein coding"),
            ("ENSG2.1", "TWIN", "protein coding"),
            ("ENSG3.1", "TWIN", "antisense"),
        )
    ]
    medians = [
        gene | {"tissueSiteDetailId": "Liver", "median": median}
        for gene, median in zip(genes, (300, 0, 20, 1), strict=True)
    ]
    routes = {"/reference": make_page(*genes), "/expression": make_page(*medians)}
    result = MockService(Gtex, routes).query("expression", "PAR", "TWIN", "ENSG3")
    assert result.values("Expression", "key", "tpm") == {("PAR", 300), ("TWIN", 20), ("ENSG3", 1)}
