"""The offers of Ensembl's REST service, and its region, gene and sequence lookups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from varweigh.errors import SourceError
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.schema.provenance import About
from varweigh.wrappers.runtime.web import Batch, Host, Limits, WebSettings
from varweigh.wrappers.services.common import JsonService, require_list
from varweigh.wrappers.services.ensembl import alleles, linkage, vep
from varweigh.wrappers.source import Environment, Offer, Request

_VEP_ENTITIES = (
    *("Variant", "Gene", "Transcript", "Consequence", "Prediction", "Frequency"),
    *("ClinicalAssertion", "RegulatoryFeature", "MotifChange", "Citation"),
)
_LAST_RELEASE = "116"
"""The public service is frozen at this release."""
_MAX_REGION_LENGTH = 5_000_000
_WINDOW_SIZE = 50_000
"""Bases per variant request. Variants occur every few bases."""
_LD_TIMEOUT_SECONDS = 120
"""LD is computed on request, which can take over 30 s."""
_ACCESSION = re.compile(r"(ENS[A-Z]\d+)(\.\d+)?", re.IGNORECASE)


class Ensembl(JsonService[WebSettings]):
    url: Mapping[Assembly, str] = {
        "GRCh38": "https://rest.ensembl.org",
        "GRCh37": "https://grch37.rest.ensembl.org",
    }
    # A full batch takes about two seconds, and up to three minutes under load.
    limits = Limits(rate=15, connections=10, timeout=30, timeout_per_key=0.75, latency=2.0)
    revision = 2
    description = About(
        title="Ensembl REST and VEP",
        licence="No restrictions; third-party scores keep their own terms",
        citation="McLaren et al. 2016, Genome Biology 17:122",
        homepage="https://rest.ensembl.org",
        imports=("dbsnp", "clinvar", "gnomad", "1000genomes"),
    )

    def __init__(self, name: str, settings: WebSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._linkage_clients: dict[Assembly, linkage.LinkageClient] = {}

    def offers(self) -> Sequence[Offer]:
        client = vep.VepClient(self.environment.commercial)
        return [
            self.offer(
                "vep-rsid", "rsid", _VEP_ENTITIES, client.fetch_by_rsid, batch=vep.BATCH_SIZE
            ),
            self.offer(
                "vep-hgvs", "hgvs", _VEP_ENTITIES, client.fetch_by_hgvs, batch=vep.BATCH_SIZE
            ),
            self.offer(
                "vep", "allele", _VEP_ENTITIES, client.fetch_by_allele, batch=vep.BATCH_SIZE
            ),
            self.offer("region", "region", ["Variant"], _fetch_region_variants, requests=2),
            self.offer("gene", "gene", ["Gene"], _fetch_genes, batch=1000, lists_misses=False),
            self.offer(
                "ld",
                "allele",
                ["Linkage"],
                self._fetch_proxies,
                varies=("population", "min_r2"),
                requests=2,
                needs=("Variant",),
            ),
        ]

    async def _fetch_proxies(self, batch: Batch) -> None:
        if batch.assembly not in self._linkage_clients:
            limits = replace(self.limits, timeout=_LD_TIMEOUT_SECONDS)
            host = Host(self.get_base_url(batch.assembly), limits)
            self._linkage_clients[batch.assembly] = linkage.LinkageClient(host)
        await self._linkage_clients[batch.assembly].fetch_proxies(batch)

    async def close(self) -> None:
        self._linkage_clients = {}
        await super().close()

    def headers(self) -> Mapping[str, str]:
        return {"Content-Type": "application/json"}

    async def find_release(self, batch: Batch) -> str | None:
        if self.get_address() in self.url.values():
            return _LAST_RELEASE
        return str(max((await batch.get("/info/data")).data["releases"]))

    async def fetch_reference_bases(
        self, spans: pl.DataFrame, assembly: Assembly
    ) -> list[str | None]:
        keyed_spans = spans.with_columns(key=pl.format("{}:{}-{}", "chrom", "start", "end"))
        request_keys = keyed_spans.filter(pl.col("chrom").is_in(CHROMOSOMES)).select(
            "key", "chrom", "start", "end"
        )
        request = Request(
            request_keys.unique(maintain_order=True), assembly, frozenset({"Variant"})
        )
        offer = self.offer(
            "sequence", "region", ["Variant"], _fetch_sequences, batch=alleles.SEQUENCE_BATCH_SIZE
        )
        reply = await offer.ask(request)  # type: ignore[misc]
        bases = dict(reply.records["Variant"].select("key", "ref").rows()) if reply.records else {}
        return [bases.get(key) for key in keyed_spans["key"]]


async def _fetch_sequences(batch: Batch) -> None:
    batch.is_optional = True
    keys = {(row["chrom"], row["start"], row["end"]): row["key"] for row in batch.rows}
    try:
        bases_by_span = await alleles.fetch_bases(batch, keys)
    except SourceError:
        return  # the bases are optional, so the batch is not split and retried
    for span in bases_by_span.keys() & keys.keys():
        batch.add("Variant", keys[span], ref=bases_by_span[span])


async def _fetch_region_variants(batch: Batch) -> None:
    (region,) = batch.rows
    key, chrom, start, end = (region[name] for name in ("key", "chrom", "start", "end"))
    if chrom not in CHROMOSOMES:
        batch.remark(key, "not_covered", "it lies on no chromosome")
        return
    if end - start >= _MAX_REGION_LENGTH:
        batch.remark(key, "not_asked", "the region is over 5 Mb; give smaller ones")
        return
    variants: dict[tuple[alleles.Edit, str | None], None] = {}
    for window_start in range(start, end + 1, _WINDOW_SIZE):
        window = f"{chrom}:{window_start}-{min(end, window_start + _WINDOW_SIZE - 1)}"
        page = await batch.get("/overlap/region/human/{}", window, params={"feature": "variation"})
        for row in require_list(page):
            alleles.require_assembly(row["assembly_name"], batch)
            rsid = row["id"] if row["id"].startswith("rs") else None
            row_alleles = row["alleles"] if "alleles" in row else row["alt_alleles"]
            variants |= {
                (edit, rsid): None for edit in alleles.parse_edits(row, row_alleles or "?").values()
            }
    normalized = await alleles.ReferenceCache().normalize_edits(
        batch, (edit for edit, _ in variants)
    )
    for edit, rsid in variants:
        if edit in normalized:
            batch.add("Variant", key, **normalized[edit].fields, rsid=rsid)
        else:
            batch.remark(key, "failed", vep.NO_ANCHOR)


async def _fetch_genes(batch: Batch) -> None:
    by_id: dict[str, list[str]] = {}
    by_symbol: dict[str, list[str]] = {}
    for row in batch.rows:
        if accession := _ACCESSION.fullmatch(row.get("ensembl_id") or row["key"]):
            by_id.setdefault(accession[1].upper(), []).append(row["key"])
        else:
            by_symbol[row["key"]] = [row["key"]]
    routes = (("/lookup/id", "ids", by_id), ("/lookup/symbol/human", "symbols", by_symbol))
    for path, field, keys in routes:
        records = (await batch.post(path, json={field: list(keys)})).data if keys else {}
        if records and records.keys().isdisjoint(keys):
            raise SourceError("returned none of the requested genes, but other fields")
        for name, record in records.items():
            for key in keys.get(name, ()) if record else ():
                _add_gene(batch, key, record)


def _add_gene(batch: Batch, key: str, record: Mapping[str, Any]) -> None:
    if record["object_type"] != "Gene":
        kind, parent = record["object_type"].lower(), record.get("Parent")
        batch.remark(key, "nothing_there", f"it is a {kind} of {parent}, not a gene")
        return
    alleles.require_assembly(record["assembly_name"], batch)
    location = {name: record[name] for name in ("start", "end", "strand")}
    location["chrom"] = str(record["seq_region_name"])
    batch.add(
        "Gene",
        key,
        id=record.get("display_name") or record["id"],
        ensembl_id=record["id"],
        name=(record.get("description") or "").partition(" [Source:")[0] or None,
        biotype=record.get("biotype"),
        **(location if location["chrom"] in CHROMOSOMES else {}),
    )
