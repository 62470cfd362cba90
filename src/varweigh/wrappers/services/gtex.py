"""GTEx: significant eQTLs of an allele, and a gene's median expression, by tissue."""

from collections.abc import Sequence
from typing import Literal

from varweigh.errors import SourceError
from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.batching import split_chunks
from varweigh.wrappers.runtime.web import Batch, Crowd, HttpResponse, Limits, WebSettings
from varweigh.wrappers.services.common import (
    JsonService,
    Row,
    get_ensembl_id,
    get_grch38_requirements,
    group_rows,
    match_grch38_id,
    restrict_keys,
    to_ucsc_contig,
)
from varweigh.wrappers.source import Offer

_BATCH_SIZE = 40
"""Keys are sent in the URL, whose maximum length is not documented."""
_REGION_BATCH_LIMIT = Crowd(keys=200, bases=20_000)
_RSID_BATCH_SIZE = 10
"""A request takes many positions, but only one rsID."""
_UNTESTED = "not tested: it is absent from GTEx's donors, or under 1% in them"
_GENCODE = {"gtex_v8": "v26", "gtex_v10": "v39"}
# Tissues share their donors, and each release includes the previous one, so there is one origin.
_COHORT = {"species": "human", "origins": ["cohort:GTEx"]}


class GtexSettings(WebSettings):
    dataset: Literal["gtex_v8", "gtex_v10"] = "gtex_v10"


class Gtex(JsonService[GtexSettings]):
    settings_model = GtexSettings
    url = "https://gtexportal.org/api/v2"
    limits = Limits(rate=5)
    revision = 2
    description = About(
        title="GTEx",
        licence="open access, under the GTEx Portal's licence",
        citation="GTEx Consortium 2020, Science 369:1318",
        homepage="https://gtexportal.org",
        upstream="gtex",
    )

    def offers(self) -> Sequence[Offer]:
        options, conditions = get_grch38_requirements(self.environment)
        by_rsid: Row = {"batch": _RSID_BATCH_SIZE, "requests": _RSID_BATCH_SIZE + 1}
        by_position: Row = {"batch": _BATCH_SIZE, "crowd": _REGION_BATCH_LIMIT, "requests": 2.5}
        eqtls = self.offer(
            "eqtls",
            "allele",
            ["Qtl", "Gene"],
            self._fetch_eqtls,
            lists_misses=False,
            **options | (by_rsid if "needs" in options else by_position),
        )
        expression = self.offer(
            "expression",
            "gene",
            ["Expression", "Gene"],
            self._fetch_expression,
            batch=_BATCH_SIZE,
            lists_misses=False,
            requests=2,
        )
        return [restrict_keys(eqtls, *conditions), expression]

    async def _fetch_eqtls(self, batch: Batch) -> None:
        """Add significant eQTLs. No record means "no effect" only if the allele was tested."""
        batch.release = dataset = self.settings.dataset
        fetch_variants = (
            _fetch_variants_by_position if batch.assembly == "GRCh38" else _fetch_variants_by_rsid
        )
        variants = await fetch_variants(batch, dataset)
        for key in batch.keys:
            if not (variants.get(key, {}).get("maf01") or batch.results[key].outcome):
                batch.remark(key, "not_covered", _UNTESTED)
        keys = {variant["variantId"]: key for key, variant in variants.items()}
        path = "/association/singleTissueEqtl"
        for variant_ids in split_chunks(list(keys), _BATCH_SIZE):
            for pair in await _fetch_rows(batch, path, variantId=variant_ids, datasetId=dataset):
                key, gene = keys[pair["variantId"]], _parse_gene(pair)
                batch.remark(key, "answered")
                batch.add("Gene", key, **gene)
                effect = {"p_value": pair["pValue"], "beta": pair["nes"], "study": dataset}
                context = {"tissue": pair["tissueSiteDetailId"], "assay": "eQTL", **_COHORT}
                batch.add("Qtl", key, gene=gene["id"], **effect, **context)

    async def _fetch_expression(self, batch: Batch) -> None:
        """Add median TPM by tissue. Gene ids need the dataset's GENCODE version."""
        batch.release = dataset = self.settings.dataset
        names = {row["key"]: (get_ensembl_id(row) or row["key"]).upper() for row in batch.rows}
        release = {"gencodeVersion": _GENCODE[dataset], "genomeBuild": "GRCh38/hg38"}
        genes = await _fetch_rows(batch, "/reference/gene", geneId=list(names.values()), **release)
        gencode_ids = _index_gencode_ids(genes)
        requested_ids = sorted(
            {gencode_ids[name] for name in names.values() if name in gencode_ids}
        )
        path = "/expression/medianGeneExpression"
        medians = (
            await _fetch_rows(batch, path, gencodeId=requested_ids, datasetId=dataset)
            if requested_ids
            else []
        )
        by_gene = {rows[0]["gencodeId"]: rows for rows in group_rows(medians, "gencodeId")}
        for key, name in names.items():
            if not (rows := by_gene.get(gencode_ids.get(name))):
                batch.remark(key, "not_covered", f"{dataset} did not measure this gene")
                continue
            batch.add("Gene", key, **_parse_gene(rows[0]))
            for row in rows:
                context = {"tissue": row["tissueSiteDetailId"], "assay": "RNA-seq", **_COHORT}
                batch.add("Expression", key, gene=key, tpm=float(row["median"]), **context)


async def _fetch_variants_by_position(batch: Batch, dataset: str) -> dict[str, Row]:
    """Return GTEx's variant record for each key that occurs in its donors."""
    keys, variants = {_format_variant_id(row): row["key"] for row in batch.rows}, []
    for alleles in group_rows(batch.rows, "chrom"):
        chrom, positions = alleles[0]["chrom"], sorted({allele["pos"] for allele in alleles})
        position_params = {"chromosome": to_ucsc_contig(chrom), "pos": positions}
        variants += await _fetch_rows(
            batch, "/dataset/variant", **position_params, datasetId=dataset
        )
    return {
        keys[variant["variantId"]]: variant for variant in variants if variant["variantId"] in keys
    }


async def _fetch_variants_by_rsid(batch: Batch, dataset: str) -> dict[str, Row]:
    variants_by_key = {}
    for alleles in group_rows(batch.rows, "rsid"):
        rows = await _fetch_rows(
            batch, "/dataset/variant", snpId=alleles[0]["rsid"], datasetId=dataset
        )
        variants_by_id = {variant["variantId"]: variant for variant in rows}
        for allele in alleles:
            if variant_id := match_grch38_id(batch, allele, variants_by_id):
                variants_by_key[allele["key"]] = variants_by_id[variant_id]
    return variants_by_key


def _format_variant_id(allele: Row) -> str:
    return "{}_{pos}_{ref}_{alt}_b38".format(to_ucsc_contig(allele["chrom"]), **allele)


def _parse_gene(row: Row) -> dict[str, str]:
    accession = row["gencodeId"].partition(".")[0]
    return {"id": row["geneSymbol"] or accession, "ensembl_id": accession}


def _index_gencode_ids(genes: list[Row]) -> dict[str, str]:
    """Return the GENCODE id by uppercase symbol and by accession, preferring a coding gene.

    The Y copy of a pseudoautosomal gene is omitted, because its reads are counted on X.
    """
    coding_last = sorted(genes, key=lambda gene: gene.get("geneType") == "protein coding")
    return {
        name.upper(): gene["gencodeId"]
        for gene in coding_last
        if not gene["gencodeId"].endswith("_PAR_Y")
        for name in _parse_gene(gene).values()
    }


def _get_next_page_params(page: HttpResponse, page_count: int) -> Row | None:
    return {"page": page_count} if page_count < page.data["paging_info"]["numberOfPages"] else None


async def _fetch_rows(batch: Batch, path: str, **query: object) -> list[Row]:
    """Return the rows of every page, because they are not sorted by p-value."""
    rows, total = [], 0
    async for page in batch.pages(
        path, params=query | {"itemsPerPage": 5000}, following=_get_next_page_params
    ):
        rows += page.data["data"]
        total = page.data["paging_info"]["totalNumberOfItems"]
    if len(rows) < total:
        raise SourceError(f"returned {len(rows):,} of the {total:,} rows that it counted")
    return rows
