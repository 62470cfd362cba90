"""Fakes of the default services, which serve the synthetic data of `fake_ensembl`.

rsN is A>G at 1:10*N, in the gene GENE(N // 50). Every tenth also has a ClinVar record, an
association, a credible set and an eQTL. The limits are those that each service documents.
`GRCH37_SERVICES` serves that data on GRCh37, with GRCh38 positions greater by `SHIFT`.
"""

import json
import re
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qs

from support import fake_ensembl, fake_myvariant
from support.fake_server import ServiceSpec

from varweigh.testing import Response

SHIFT = 5


def split_keys(text, separator=","):
    return text.split(separator) if text else []


def parse_number(name):
    """Return N from rsN, GENEN or an accession of GENEN."""
    return int(re.sub(r"^(ENSG9|Q9|\D+)", "", name).partition(".")[0])


def make_gene_ids(number):
    return {"symbol": f"GENE{number}", "ensembl": f"ENSG9{number:010}", "uniprot": f"Q9{number:04}"}


def parse_site_number(name):
    """Return N from the id of rsN's allele in any service's format."""
    return int(re.split("[-_]", name)[1]) // 10


def handle_ensembl(call, keys):
    """Extend `fake_ensembl.make_response` with region queries."""
    if call.path.startswith("/overlap/region"):
        start, end = map(int, call.path.rpartition(":")[2].split("-"))
        elements = (
            fake_ensembl.make_vep_element(f"rs{n}") for n in range(-(-start // 10), end // 10 + 1)
        )
        location_fields = ("seq_region_name", "start", "end", "strand", "assembly_name")
        return [
            {"id": element["input"], "alleles": ["A", "G"]}
            | {name: element[name] for name in location_fields}
            for element in elements
        ]
    return fake_ensembl.make_response(call, keys)


def handle_ncbi(call, keys, shift=0):
    if call.path.startswith("/refsnp"):
        return Response({"error": {"code": 404, "message": "RefSNP not found"}}, 404)
    if call.path == "/esearch.fcgi":
        ranges = re.findall(r"AND (\d+):(\d+)", call.params["term"])
        positions = [pos for start, end in ranges for pos in range(int(start), int(end) + 1)]
        ids = [str(pos // 10) for pos in positions if pos % 100 == 0]
        return {"esearchresult": {"count": str(len(ids)), "idlist": ids}}
    make_summary = make_snp_summary if call.params["db"] == "snp" else make_clinvar_summary
    return {"result": {"uids": keys, **{uid: make_summary(int(uid), shift) for uid in keys}}}


def make_snp_summary(number, shift):
    if number >= fake_ensembl.FIRST_UNKNOWN_RSID:
        return {"error": "cannot get document summary"}
    return {
        "snp_id": number,
        "spdi": f"NC_000001.11:{10 * number + shift - 1}:A:G",
        "docsum": f"HGVS=NC_000001.10:g.{10 * number}A>G",
        "validated": "by-frequency,by-cluster",
        "global_mafs": [{"study": "1000Genomes", "freq": "G=0.25/1252"}],
        "upd_build": "157",
    }


def make_clinvar_summary(number, shift):
    classification = {
        "description": "Pathogenic",
        "review_status": "criteria provided, single submitter",
    }
    starts = {"GRCh37": 10 * number, "GRCh38": 10 * number + shift}
    locations = [{"assembly_name": name, "start": str(start)} for name, start in starts.items()]
    variation = {
        "canonical_spdi": make_snp_summary(number, shift)["spdi"],
        "variation_loc": locations,
    }
    return {
        "accession": f"VCV{number:09}",
        "variation_set": [variation],
        "germline_classification": classification,
    }


def handle_mygene(call, keys):
    def make_document(name):
        gene_ids = make_gene_ids(parse_number(name))
        ids = {
            "ensembl": {"gene": gene_ids["ensembl"]},
            "uniprot": {"Swiss-Prot": gene_ids["uniprot"]},
        }
        location = {
            "chr": "1",
            "start": 500 * parse_number(name),
            "end": 500 * parse_number(name) + 499,
        }
        ids |= {"genomic_pos": location, "genomic_pos_hg19": location}
        return {"query": name, "_id": gene_ids["ensembl"], "symbol": gene_ids["symbol"], **ids}

    return (
        {"build_version": "20260801"}
        if call.path == "/metadata"
        else fake_myvariant.filter_documents(call, map(make_document, keys))
    )


def get_graphql_keys(call):
    values = call.json["variables"]
    return values.get("terms") or list(values.values())


def resolve_aliases(call, keys, make_result):
    return {
        alias: make_result(name) for alias, name in call.json["variables"].items() if name in keys
    }


def handle_gnomad(call, keys):
    def make_result(name):
        if "gnomad_constraint" not in call.json["query"]:
            splice = {"id": "spliceai_ds_max", "value": "0.01"}
            return {"genome": {"ac": 25, "an": 100}, "in_silico_predictors": [splice]}
        gene_ids = make_gene_ids(parse_number(name))
        return {
            "gene_id": gene_ids["ensembl"],
            "symbol": gene_ids["symbol"],
            "gnomad_constraint": {"pli": 1},
        }

    return {"data": resolve_aliases(call, keys, make_result)}


def handle_gwas_catalog(call, keys):
    if call.path == "/single-nucleotide-polymorphisms":
        start, end = (int(call.params[name]) for name in ("bp_start", "bp_end"))
        snps = [
            {"rs_id": f"rs{pos // 10}", "locations": [{"chromosome_position": pos}]}
            for pos in range(-(-start // 100) * 100, end + 1, 100)
        ]
        return {"_embedded": {"snps": snps}, "page": {"totalPages": 1}}
    rows = [
        {
            "association_id": parse_number(rsid),
            "accession_id": "GCST1",
            "pubmed_id": "1",
            "pvalue_mantissa": 2,
            "pvalue_exponent": -12,
            "efo_traits": [{"efo_id": "EFO_1", "efo_trait": "synthetic trait"}],
            "snp_allele": [{"rs_id": rsid, "effect_allele": "G"}],
        }
        for rsid in keys
        if rsid.endswith("0")
    ]
    return {"_embedded": {"associations": rows}, "page": {"totalPages": len(rows)}}


def get_gwas_catalog_latency(call, keys, body):
    """A page of 500 rows was reported to take 33 s."""
    return 0.066 * sum(map(len, body.get("_embedded", {}).values()))


def get_gtex_keys(call):
    query = parse_qs(call.target.partition("?")[2])
    names = ("variantId", "geneId", "gencodeId", "pos", "snpId")
    return [key for name in names for key in query.get(name, ())]


def handle_gtex(call, keys):
    def make_row(number):
        gene_ids = make_gene_ids(number)
        names = {"geneSymbol": gene_ids["symbol"], "gencodeId": gene_ids["ensembl"] + ".1"}
        return names | {"tissueSiteDetailId": "Liver", "median": 5, "pValue": 1e-12, "nes": 0.5}

    if call.path == "/dataset/variant":
        positions = [
            10 * parse_number(key) + SHIFT if key.startswith("rs") else key for key in keys
        ]
        rows = [{"variantId": f"chr1_{pos}_A_G_b38", "maf01": True} for pos in positions]
    elif call.path.startswith("/association"):
        rows = [
            make_row(parse_site_number(k) // 50) | {"variantId": k}
            for k in keys
            if parse_site_number(k) % 10 == 0
        ]
    else:
        rows = [make_row(parse_number(key)) for key in keys]
    return {"data": rows, "paging_info": {"numberOfPages": 1, "totalNumberOfItems": len(rows)}}


def handle_open_targets(call, keys):
    """Return credible sets of the same studies as the fake GWAS Catalog and GTEx."""

    def make_result(name):
        gene_ids = make_gene_ids(parse_site_number(name) // 50)
        target = {"id": gene_ids["ensembl"], "approvedSymbol": gene_ids["symbol"]}
        if "l2GPredictions" in call.json["query"]:
            study = {"id": "GCST1", "projectId": "GCST", "pubmedId": "1"}
            study["diseases"] = [{"id": "EFO_1", "name": "synthetic trait"}]
        else:
            study = {
                "id": "gtex_liver",
                "projectId": "GTEx-v10",
                "pubmedId": None,
                "target": target,
            }
            study |= {"studyType": "eqtl", "biosample": {"biosampleName": "liver"}}
        member = {
            "variant": {"variantId": name},
            "posteriorProbability": 0.02,
            "reportedBeta": None,
        }
        row = {
            "credibleSetId": name,
            "isTransQtl": False,
            "study": study,
            "locus": {"rows": [member]},
        }
        row["l2GPredictions"] = {"rows": [{"target": target, "score": 0.9}]}
        return (
            None if parse_site_number(name) % 10 else {"credibleSets": {"count": 1, "rows": [row]}}
        )

    meta = {"dataVersion": {"year": "26", "month": "12"}}
    if "mapIds" in call.json["query"]:
        ids = {rsid: f"1_{10 * parse_number(rsid) + SHIFT}_A_G" for rsid in keys}
        mappings = [{"term": rsid, "hits": [{"id": name}]} for rsid, name in ids.items()]
        return {"data": {"mapIds": {"mappings": mappings}, "meta": meta}}
    return {"data": resolve_aliases(call, keys, make_result) | {"meta": meta}}


def get_path_accessions(call):
    return re.findall(r"Q9\d{4}", call.path)


def handle_reactome(call, keys):
    pathway = {"stId": "R-HSA-1", "displayName": "Synthetic pathway"}
    return "97" if call.path.endswith("/version") else [pathway for _ in keys]


def handle_intact(call, keys):
    def format_line(accession):
        a, b = make_gene_ids(parse_number(accession)), make_gene_ids(parse_number(accession) + 1)
        ids = [f"uniprotkb:{gene_ids['uniprot']}" for gene_ids in (a, b)]
        names = [f"uniprotkb:{gene_ids['symbol']}(gene name)" for gene_ids in (a, b)]
        cells = [*ids, "-", "-", *names, "-", "-", "pubmed:2", *["taxid:9606(human)"] * 2]
        return "\t".join(cells + ["-"] * 31) + "\n"

    return Response("".join(map(format_line, keys)), headers={"X-PSICQUIC-Count": str(len(keys))})


def handle_string(call, keys):
    def make_row(name):
        symbol, partner = (make_gene_ids(parse_number(name) + step)["symbol"] for step in (0, 1))
        names = {"queryItem": name, "stringId": symbol, "preferredName": symbol}
        channels = dict.fromkeys(("nscore", "fscore", "pscore", "ascore"), 0) | {"tscore": 0.8}
        return names | channels | {"stringId_A": symbol, "preferredName_B": partner}

    return [{"string_version": "12.5"}] if call.path == "/version" else list(map(make_row, keys))


DEFAULT_BATCH_LIMIT = 200
"""A batch limit for services that state none."""

SERVICES = {
    "ensembl": replace(fake_ensembl.SERVICE, build_response=handle_ensembl),
    "myvariant": fake_myvariant.SERVICE,
    "ncbi": ServiceSpec(3, 200, lambda call: split_keys(call.params.get("id")), handle_ncbi),
    "mygene": replace(fake_myvariant.SERVICE, build_response=handle_mygene),
    "gnomad": ServiceSpec(
        10 / 60, 25, get_graphql_keys, handle_gnomad, rate_window=60, sends_retry_after=False
    ),
    "gwas-catalog": ServiceSpec(
        100 / 60,
        1,
        lambda call: split_keys(call.params.get("rs_id")),
        handle_gwas_catalog,
        rate_window=60,
        sends_retry_after=False,
        get_latency=get_gwas_catalog_latency,
    ),
    "gtex": ServiceSpec(5, DEFAULT_BATCH_LIMIT, get_gtex_keys, handle_gtex),
    "open-targets": ServiceSpec(3, DEFAULT_BATCH_LIMIT, get_graphql_keys, handle_open_targets),
    "reactome": ServiceSpec(5, 1, get_path_accessions, handle_reactome),
    "intact": ServiceSpec(3, 1, get_path_accessions, handle_intact),
    "string": ServiceSpec(
        1,
        DEFAULT_BATCH_LIMIT,
        lambda call: split_keys(call.params.get("identifiers"), "\r"),
        handle_string,
    ),
}


def _replace_in_responses(service, old, new):
    def build_response(call, keys):
        response = Response.from_value(service.build_response(call, keys))
        return replace(response, body=json.loads(json.dumps(response.body).replace(old, new)))

    return replace(service, build_response=build_response)


GRCH37_SERVICES = SERVICES | {
    "ensembl": _replace_in_responses(SERVICES["ensembl"], "GRCh38", "GRCh37"),
    "myvariant": _replace_in_responses(SERVICES["myvariant"], "hg38", "hg19"),
    "ncbi": replace(SERVICES["ncbi"], build_response=partial(handle_ncbi, shift=SHIFT)),
}
