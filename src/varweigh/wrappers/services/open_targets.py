"""Open Targets: the fine-mapped credible sets that contain an allele, and their likely genes."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from varweigh.errors import SourceError
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.json_paths import get_first_value, get_values
from varweigh.wrappers.runtime.batch import MAX_PAGES
from varweigh.wrappers.runtime.batching import split_chunks
from varweigh.wrappers.runtime.web import (
    Batch,
    Crowd,
    Down,
    HttpResponse,
    Limits,
    Rejected,
    WebSettings,
)
from varweigh.wrappers.services.common import (
    JsonService,
    Row,
    build_graphql_request,
    format_origins,
    get_grch38_requirements,
    match_grch38_id,
    restrict_keys,
)
from varweigh.wrappers.source import Offer

# The complexity limit is 100,000 and grows with page sizes, so a query requests 500 sets.
_BATCH_SIZE, _FIRST_PAGE_SIZE, _LATER_PAGE_SIZE = 10, 50, 500
_REGION_BATCH_LIMIT = Crowd(keys=200, bases=1000)
"""Few of a region's alleles are indexed, and one cheap query identifies them."""

# These queries follow the schema of release 26.12. One unknown field fails a whole query.
_CREDIBLE_SETS_QUERY = """variant(variantId: $key) {
  credibleSets(filter: {studyTypes: [%s]}, page: {index: %d, size: %d}) { count rows {
    credibleSetId
    locus(filter: {variantIds: [$key]}, page: {index: 0, size: 1}) {
      rows { variant { variantId } posteriorProbability reportedBeta } }
    %s
  } } }"""
_GWAS_FIELDS = """study { id projectId pubmedId traitFromSource diseases { id name } }
  l2GPredictions(page: {index: 0, size: 3}) { rows { target { id approvedSymbol } score } }"""
_QTL_FIELDS = """isTransQtl study {
  id projectId pubmedId studyType target { id approvedSymbol } biosample { biosampleName } }"""
_MAP_IDS_QUERY = """query($terms: [String!]!) {
  mapIds(queryTerms: $terms, entityNames: [variant]) { mappings { term hits { id } } } %s }"""
_META_FIELDS = "meta { dataVersion { year month } }"

_INVALID_QUERY_PATTERN = re.compile("Unknown (field|argument|type)|Invalid value for argument")

_ASSAYS = {"eqtl": "eQTL", "sceqtl": "eQTL", "sqtl": "sQTL", "scsqtl": "sQTL", "pqtl": "pQTL"}

RecordAdder = Callable[[Batch, str, Row, Row], None]


class OpenTargets(JsonService[WebSettings]):
    url = "https://api.platform.opentargets.org/graphql"
    limits = Limits(rate=3, timeout=60, latency=1.5)
    revision = 2
    description = About(
        title="Open Targets Platform",
        licence="CC0",
        citation="Buniello et al. 2025, Nucleic Acids Research 53:D1467",
        homepage="https://platform.opentargets.org",
        imports=("gwas-catalog", "finngen", "eqtl-catalogue", "gtex"),
    )

    def offers(self) -> Sequence[Offer]:
        def make_offer(
            name: str, entities: list[str], study_types: str, fields: str, add_records: RecordAdder
        ) -> Offer:
            fetch = partial(
                _fetch_credible_sets,
                study_types=study_types,
                fields=fields,
                add_records=add_records,
            )
            options, conditions = get_grch38_requirements(self.environment)
            options["requests"] = 2 if "needs" in options else 1
            offer = self.offer(
                name,
                "allele",
                entities,
                fetch,
                batch=_BATCH_SIZE,
                crowd=_REGION_BATCH_LIMIT,
                **options,
            )
            length_condition = (
                pl.col("key").str.len_bytes() <= 300,
                "very long indels have ids of its own",
            )
            return restrict_keys(offer, *conditions, length_condition)

        return [
            make_offer(
                "gwas", ["Association", "Trait", "Gene"], "gwas", _GWAS_FIELDS, _add_association
            ),
            make_offer("qtls", ["Qtl", "Gene"], ", ".join(_ASSAYS), _QTL_FIELDS, _add_qtl),
        ]

    def inspect(self, page: HttpResponse) -> None:
        if page.status in (200, 400) and (message := get_first_value(page.data, "errors.message")):
            description = f"reported: {' '.join(message.split()):.160}"
            if "complex" in message:
                raise Rejected(description)
            # Keys are sent as variables, so an invalid query is invalid for every key.
            if page.status == 400 or _INVALID_QUERY_PATTERN.match(message):
                raise Down(f"rejects the query; it {description}")
        super().inspect(page)


async def _query(batch: Batch, body: Row) -> Row:
    data: Row = (await batch.post(json=body)).data["data"]
    batch.release = "{year}.{month}".format(**data["meta"]["dataVersion"])
    return data


async def _query_aliases(batch: Batch, field: str, ids_by_key: dict[str, str]) -> dict[str, Row]:
    """Return the non-null result of `field` by key. Null is common: few variants are indexed."""
    data = await _query(
        batch, build_graphql_request(field, list(ids_by_key.values()), _META_FIELDS)
    )
    results = {
        key: data[f"k{index}"] for index, key in enumerate(ids_by_key) if f"k{index}" in data
    }
    for key in [key for key, result in results.items() if result is None]:
        batch.seen(key)
    return {key: result for key, result in results.items() if result is not None}


async def _fetch_variant_ids(batch: Batch) -> dict[str, str]:
    """Return the service's id for each key that may have credible sets."""
    if batch.assembly == "GRCh37":
        return await _fetch_ids_by_rsid(batch)
    ids_by_key = {key: key.replace(":", "_") for key in batch.keys}
    if len(ids_by_key) <= _BATCH_SIZE:
        return ids_by_key
    indexed = await _query_aliases(batch, "variant(variantId: $key) { variantId }", ids_by_key)
    return {key: ids_by_key[key] for key in indexed}


async def _fetch_ids_by_rsid(batch: Batch) -> dict[str, str]:
    terms = sorted({row["rsid"] for row in batch.rows})
    data = await _query(
        batch, {"query": _MAP_IDS_QUERY % _META_FIELDS, "variables": {"terms": terms}}
    )
    ids_by_rsid = {
        mapping["term"]: get_values(mapping, "hits.id") for mapping in data["mapIds"]["mappings"]
    }
    ids_by_key = {}
    for row in (row for row in batch.rows if row["rsid"] in ids_by_rsid):
        if variant_id := match_grch38_id(batch, row, ids_by_rsid[row["rsid"]]):
            ids_by_key[row["key"]] = variant_id
        else:
            batch.seen(row["key"])
    return ids_by_key


async def _fetch_credible_sets(
    batch: Batch, study_types: str, fields: str, add_records: RecordAdder
) -> None:
    def format_page_query(index: int, size: int) -> str:
        return _CREDIBLE_SETS_QUERY % (study_types, index, size, fields)

    for ids_by_key in map(
        dict, split_chunks(list((await _fetch_variant_ids(batch)).items()), _BATCH_SIZE)
    ):
        for key, variant in (
            await _query_aliases(batch, format_page_query(0, _FIRST_PAGE_SIZE), ids_by_key)
        ).items():
            batch.seen(key)
            sets, count = get_values(variant, "credibleSets.rows"), variant["credibleSets"]["count"]
            if count > MAX_PAGES * _LATER_PAGE_SIZE:
                raise SourceError(f"has {count:,} credible sets for {key}, above the paging limit")
            if count > len(sets):
                page_queries = (
                    format_page_query(i, _LATER_PAGE_SIZE)
                    for i in range(math.ceil(count / _LATER_PAGE_SIZE))
                )
                pages = [
                    (await _query_aliases(batch, query, {key: ids_by_key[key]}))[key]
                    for query in page_queries
                ]
                sets = get_values(pages, "credibleSets.rows")
            if len(sets) < count:
                raise SourceError(f"returned {len(sets):,} of the {count:,} sets that it counted")
            for credible_set in sets:
                # A set's own variant, p-value and beta are its lead's, which may be another allele.
                for member in get_values(credible_set, "locus.rows"):
                    if (
                        get_first_value(member, "variant.variantId") == ids_by_key[key]
                        and credible_set["study"]
                    ):
                        add_records(
                            batch, key, credible_set, _parse_membership(credible_set, member)
                        )


def _parse_membership(credible_set: Row, member: Row) -> Row:
    """Return the fields of `member`, with the origins that the study has in its own database."""
    study = credible_set["study"]
    project = study["projectId"] or ""
    if project == "GCST":
        upstream, cohort = "gwas-catalog", None
    elif project.startswith("GTEx"):
        upstream, cohort = "gtex", "GTEx"
    elif project.startswith("FINNGEN"):
        upstream, cohort = "finngen", "FinnGen"
    else:
        upstream, cohort = None, project
    return {
        "study": study["id"],
        "posterior": member["posteriorProbability"],
        "beta": member["reportedBeta"],
        "upstream": upstream,
        "accession": credible_set["credibleSetId"],
        "origins": format_origins(pmid=study["pubmedId"], study=study["id"], cohort=cohort),
    }


def _add_gene(batch: Batch, key: str, target: Row) -> str:
    symbol: str = target["approvedSymbol"]
    batch.add("Gene", key, id=symbol, ensembl_id=target["id"])
    return symbol


def _add_association(batch: Batch, key: str, credible_set: Row, record: Row) -> None:
    study = credible_set["study"]
    traits = {disease["id"]: disease["name"] for disease in get_values(study, "diseases")}
    for trait, name in traits.items():
        batch.add("Trait", key, id=trait, name=name)
    genes = [
        {"gene": _add_gene(batch, key, row["target"]), "gene_score": row["score"]}
        for row in get_values(credible_set, "l2GPredictions.rows")
        if row["target"]
    ]
    for trait in traits or [study["traitFromSource"]]:
        for gene in genes or [{}]:
            batch.add("Association", key, trait=trait, **gene, **record)


def _add_qtl(batch: Batch, key: str, credible_set: Row, record: Row) -> None:
    """Add cis QTLs only, as in GTEx: a Qtl means that the allele regulates a nearby gene."""
    study = credible_set["study"]
    if study["target"] and not credible_set["isTransQtl"]:
        context = {
            "tissue": get_first_value(study, "biosample.biosampleName"),
            "species": "human",
            "assay": _ASSAYS[study["studyType"]],
        }
        batch.add("Qtl", key, gene=_add_gene(batch, key, study["target"]), **context, **record)
