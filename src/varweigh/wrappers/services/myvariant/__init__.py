"""MyVariant.info: dbSNP, dbNSFP, CADD, gnomAD, ClinVar and SnpEff in one document per allele."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.normalization import trim_allele
from varweigh.schema.identifiers import is_rsid, normalize_contig_name
from varweigh.schema.provenance import About, Outcome
from varweigh.wrappers.mapping.json_paths import get_first_value, get_values
from varweigh.wrappers.runtime.batching import split_chunks
from varweigh.wrappers.runtime.web import Batch, HttpResponse, WebSettings
from varweigh.wrappers.services import biothings
from varweigh.wrappers.services.common import (
    ON_CHROMOSOME,
    JsonService,
    Row,
    restrict_keys,
)
from varweigh.wrappers.services.myvariant.document import ENTITY_PARSERS, RSID_FIELDS, get_rsid
from varweigh.wrappers.services.transcript_annotations import convert_annotations
from varweigh.wrappers.source import Offer

_BUILDS = {"GRCh37": "hg19", "GRCh38": "hg38"}
_IDENTITY_FIELDS = ("chrom", "vcf", "hg19", "hg38", *RSID_FIELDS)
_EVIDENCE_ENTITIES = ("Prediction", "Frequency", "ClinicalAssertion")
_MAX_REGION_DOCUMENTS = 100_000
"""A request returns 1000 documents."""
_MAX_WINDOW_LENGTH = 1_000_000
"""The service rejects a longer range."""
_MAX_HITS_PER_REQUEST = 50_000
"""Half of the service's limit on queries times `size`."""
_HITS_PER_RSID = (50, 1000)
"""The `size` of a query, and of its repetition for an rsID that fills the first."""

# Entities for which a missing record is no evidence about the allele.
_NO_RECORD_REASONS = {
    "Consequence": "it annotates only the alleles that its databases list",
    "Prediction": "it has no scores for this allele; on GRCh38, only coding and splice SNVs do",
}


class MyVariant(JsonService[WebSettings]):
    url = "https://myvariant.info/v1"
    limits = biothings.LIMITS
    revision = 2
    description = About(
        title="MyVariant.info",
        licence="that of each database it holds; dbNSFP and CADD are non-commercial",
        citation="Xin et al. 2016, Genome Biology 17:91",
        homepage="https://myvariant.info",
        imports=("dbsnp", "clinvar", "dbnsfp", "cadd", "gnomad", "snpeff"),
    )

    def offers(self) -> Sequence[Offer]:
        make_batch_offer = partial(self.offer, batch=biothings.BATCH_SIZE)
        make_allele_offer = partial(
            make_batch_offer, takes="allele", fetch=_fetch_by_allele, varies=["entities"]
        )
        rsids = make_batch_offer(
            "rsids", "rsid", ["Variant"], _resolve_rsids, fallback_for="ensembl"
        )
        region = self.offer("region", "region", ["Variant"], _fetch_region, fallback_for="ensembl")
        effects = make_allele_offer(
            "consequences", gives=["Consequence", "Variant"], fallback_for="ensembl"
        )
        evidence = make_allele_offer("evidence", gives=_EVIDENCE_ENTITIES)
        prefetch = make_batch_offer(
            "evidence-rsid",
            "rsid",
            ["Variant", *_EVIDENCE_ENTITIES],
            _prefetch_by_rsid,
            varies=["entities"],
            is_prefetch=True,
        )
        rsid_condition = is_rsid(pl.col("key")), "it is not an rsID"
        return [
            *(restrict_keys(offer, rsid_condition) for offer in (rsids, prefetch)),
            *(restrict_keys(offer, ON_CHROMOSOME) for offer in (region, effects, evidence)),
        ]

    async def find_release(self, batch: Batch) -> str:
        return await biothings.fetch_build(batch, assembly=_BUILDS[batch.assembly])


def _format_document_id(allele: Row) -> str:
    """Return the service's id of `allele`: HGVS syntax, but with indels left-aligned as in VCF."""
    start, ref, alt = trim_allele(allele["pos"], allele["ref"], allele["alt"])
    span = str(start) if len(ref) == 1 else f"{start}_{start + len(ref) - 1}"
    if not ref:
        change = f"{start - 1}_{start}ins{alt}"
    elif not alt:
        change = f"{span}del"
    else:
        change = f"{span}{ref}>{alt}" if len(ref) == len(alt) == 1 else f"{span}delins{alt}"
    return f"chr{allele['chrom']}:g.{change}"


def _format_duplication_id(allele: Row) -> str | None:
    """Return the id under which ClinVar's record is stored if the insertion is a duplication."""
    start, ref, _ = trim_allele(allele["pos"], allele["ref"], allele["alt"])
    return None if ref else f"chr{allele['chrom']}:g.{start - 1}_{start}dup"


def _add_duplication_assertions(batch: Batch, allele: Row, documents: list[Row]) -> None:
    """Add the records that match `allele`. The id omits the bases, so other lengths share it."""
    _, parse = ENTITY_PARSERS["ClinicalAssertion"]
    for document in documents:
        _require_build(document, batch)
        for block in get_values(document, "clinvar"):
            if (block.get("ref"), block.get("alt")) == (allele["ref"], allele["alt"]):
                for record in parse({"clinvar": block}, allele):
                    batch.add("ClinicalAssertion", allele["key"], **record)


async def _fetch_by_id(batch: Batch, ids: list[str], fields: Sequence[str]) -> dict[str, list[Row]]:
    documents_by_id: dict[str, list[Row]] = {}
    for chunk in split_chunks(list(dict.fromkeys(ids)), biothings.BATCH_SIZE):
        documents_by_id |= await biothings.fetch_documents(
            batch, "/variant", {"ids": ",".join(chunk)}, fields, assembly=_BUILDS[batch.assembly]
        )
    return documents_by_id


async def _fetch_by_rsid(
    batch: Batch, scopes: Sequence[str], fields: Sequence[str]
) -> dict[str, list[Row]]:
    documents_by_rsid: dict[str, list[Row]] = {}
    rsids = batch.keys
    for size in _HITS_PER_RSID:
        for chunk in split_chunks(rsids, _MAX_HITS_PER_REQUEST // size):
            form = {"q": ",".join(chunk), "scopes": ",".join(scopes), "size": str(size)}
            documents_by_rsid |= await biothings.fetch_documents(
                batch, "/query", form, fields, assembly=_BUILDS[batch.assembly]
            )
        rsids = [rsid for rsid in rsids if len(documents_by_rsid.get(rsid, ())) >= size]
    return documents_by_rsid


def _require_build(document: Row, batch: Batch) -> None:
    """Raise for a document on another assembly. Ids do not state it, and the default is GRCh37."""
    if _BUILDS[batch.assembly] not in document and document.keys() & _BUILDS.values():
        raise SourceError(f"returned a document on another assembly than {batch.assembly}")


def _select_parsers(entities: frozenset[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the parsers and request fields for `entities`. A full document can exceed 300 kB."""
    parsers = {entity: ENTITY_PARSERS[entity] for entity in sorted(entities)}
    return parsers, (
        *_IDENTITY_FIELDS,
        *(field for entity_fields, _ in parsers.values() for field in entity_fields),
    )


async def _fetch_by_allele(batch: Batch) -> None:
    parsers, fields = _select_parsers(batch.entities)
    ids = {row["key"]: _format_document_id(row) for row in batch.rows}
    duplication_ids = {
        row["key"]: duplication_id
        for row in batch.rows
        if "ClinicalAssertion" in parsers and (duplication_id := _format_duplication_id(row))
    }
    if duplication_ids:
        fields += ("clinvar.ref", "clinvar.alt")
    documents_by_id = await _fetch_by_id(batch, [*ids.values(), *duplication_ids.values()], fields)
    for row in batch.rows:
        key = row["key"]
        if not documents_by_id.keys() >= {ids[key], duplication_ids.get(key, ids[key])}:
            continue
        documents = documents_by_id[ids[key]]
        for document in documents:
            _require_build(document, batch)
            for entity, (_, parse) in parsers.items():
                for record in parse(document, row):
                    batch.add(entity, key, **record)
        if key in duplication_ids and "ClinicalAssertion" not in batch.results[key].records:
            _add_duplication_assertions(batch, row, documents_by_id[duplication_ids[key]])
        batch.seen(key)
        if not documents and len(row["ref"]) != len(row["alt"]):
            outcome: Outcome = "answered" if batch.results[key].records else "not_covered"
            batch.remark(key, outcome, "it misses an indel that it has placed differently")
        else:
            _mark_missing_entities(batch, key, parsers.keys() - {"Variant"})
    convert_annotations(batch, has_canonical_flags=False)


async def _prefetch_by_rsid(batch: Batch) -> None:
    """Add the records that `_fetch_by_allele` would return for the SNVs of the batch's rsIDs.

    Indels are skipped, since their position here may differ from the normalized one.
    """
    parsers, fields = _select_parsers(batch.entities - {"Variant"})
    documents_by_rsid = await _fetch_by_rsid(batch, RSID_FIELDS, fields)
    for key, documents in documents_by_rsid.items():
        batch.seen(key)
        for document in documents:
            row = _parse_allele(document, batch)
            if (
                not row
                or len(row["ref"] + row["alt"]) != 2
                or document["_id"] != _format_document_id(row)
            ):
                continue
            records = [
                (entity, record)
                for entity, (_, parse) in parsers.items()
                for record in parse(document, row)
            ]
            # With no record, the outcome needs a reason, which only a look-up by allele can carry.
            if records:
                batch.add("Variant", key, **row)
            for entity, record in records:
                batch.add(entity, key, variant="{chrom}:{pos}:{ref}:{alt}".format(**row), **record)
        _mark_missing_entities(batch, key, set(parsers))


def _mark_missing_entities(batch: Batch, key: str, entities: set[str]) -> None:
    """Record why entities have no records. With several `entities`, only the reason shows it."""
    for entity in (entities & _NO_RECORD_REASONS.keys()) - batch.results[key].records.keys():
        outcome: Outcome = "nothing_there" if entities - {entity} else "not_covered"
        batch.remark(key, outcome, _NO_RECORD_REASONS[entity])


def _parse_allele(document: Row, batch: Batch) -> Row | None:
    _require_build(document, batch)
    if not (vcf := get_first_value(document, "vcf")):
        return None
    chrom = normalize_contig_name(str(document["chrom"]))
    return {"chrom": chrom, "pos": int(vcf["position"]), "ref": vcf["ref"], "alt": vcf["alt"]}


def _add_allele(batch: Batch, key: str, document: Row) -> bool:
    if allele := _parse_allele(document, batch):
        batch.add("Variant", key, **allele, rsid=get_rsid(document), upstream="dbsnp")
    return bool(allele)


async def _resolve_rsids(batch: Batch) -> None:
    scopes = (*RSID_FIELDS, "dbsnp.dbsnp_merges.rsid")
    documents_by_rsid = await _fetch_by_rsid(batch, scopes, _IDENTITY_FIELDS)
    for key, documents in documents_by_rsid.items():
        allele_documents = [document for document in documents if _add_allele(batch, key, document)]
        current_rsids = {get_rsid(document) for document in allele_documents} - {None}
        if current_rsids and key not in current_rsids:
            batch.remark(key, "answered", f"merged into {min(map(str, current_rsids))}")
        elif documents and not allele_documents:
            batch.remark(key, "not_covered", "it lists the rsID without its alleles")
        batch.seen(key)


async def _fetch_region(batch: Batch) -> None:
    (row,) = batch.rows
    # An indel that spans two windows is returned for both.
    documents_by_id: dict[str, Row] = {}
    for start in range(row["start"], row["end"] + 1, _MAX_WINDOW_LENGTH):
        window = f"chr{row['chrom']}:{start}-{min(row['end'], start + _MAX_WINDOW_LENGTH - 1)}"
        documents = await _fetch_window(batch, window, len(documents_by_id))
        documents_by_id |= {document["_id"]: document for document in documents}
    for document in documents_by_id.values():
        _add_allele(batch, batch.key, document)


async def _fetch_window(batch: Batch, window: str, previous_count: int) -> list[Row]:
    """Return the dbSNP documents in `window`. `previous_count` counts towards the limit."""
    params = {
        "q": f"{window} AND _exists_:dbsnp",
        "fields": biothings.format_fields(_IDENTITY_FIELDS),
        "assembly": _BUILDS[batch.assembly],
        "size": biothings.BATCH_SIZE,
        "search_after": "*",
    }
    documents, total = [], 0
    async for page in batch.pages("/query", params=params, following=_get_next_page_params):
        documents += page.data["hits"]
        total = page.data["total"]
        if previous_count + total > _MAX_REGION_DOCUMENTS:
            raise SourceError(f"has over {_MAX_REGION_DOCUMENTS:,} alleles there")
    if len(documents) < total:
        raise SourceError(f"ended after {len(documents):,} of {total:,} alleles")
    return documents


def _get_next_page_params(page: HttpResponse, _page_count: int) -> Row | None:
    cursor = page.data.get("_search_after")
    return {"search_after": cursor} if cursor else None
