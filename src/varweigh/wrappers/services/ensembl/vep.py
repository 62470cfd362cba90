"""Queries to the Variant Effect Predictor, by allele, rsID or HGVS."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.wrappers.runtime.web import Batch, HttpResponse, Rejected
from varweigh.wrappers.services.absences import UnlistedAllele, add_absences
from varweigh.wrappers.services.ensembl.alleles import (
    Edit,
    ReferenceCache,
    parse_edits,
    require_assembly,
)
from varweigh.wrappers.services.ensembl.colocated import find_colocated_sites, parse_site_records
from varweigh.wrappers.services.ensembl.consequences import CONSEQUENCE_FIELDS, Row, parse_effects
from varweigh.wrappers.services.transcript_annotations import convert_annotations

BATCH_SIZE = 200
NO_ANCHOR = "could not give the sequence that places an indel"
BACKEND_ERROR = re.compile(r"DBD::|DBI |mysql|time(d )?out|could not connect", re.IGNORECASE)
"""The service also reports failures of its database with HTTP 400."""

# An option is enabled by its presence, whatever its value.
_OPTIONS = ("AlphaMissense", "canonical", "hgvs", "LoF", "numbers", "vcf_string")
_NON_COMMERCIAL = ("CADD", "REVEL", "SpliceAI")
_LARGE_STUDIES = {"GRCh38": ("gnomAD exomes", "gnomAD genomes"), "GRCh37": ("gnomAD exomes",)}
"""The studies whose frequencies each assembly's host is known to report."""
_NOT_FOUND_PATTERN = re.compile("not found|no variant", re.IGNORECASE)


class VepClient:
    def __init__(self, commercial: bool) -> None:
        self._options = _OPTIONS if commercial else _OPTIONS + _NON_COMMERCIAL

    async def fetch_by_allele(self, batch: Batch) -> None:
        keys_by_allele = {}
        for row in batch.rows:
            if row["chrom"] in CHROMOSOMES:
                keys_by_allele[Edit(row["chrom"], row["pos"], row["ref"], row["alt"])] = [
                    row["key"]
                ]
            else:
                batch.remark(row["key"], "not_covered", "it lies on no chromosome")
        await self._annotate(batch, keys_by_allele)
        _complete_records(batch)

    async def fetch_by_rsid(self, batch: Batch) -> None:
        await self._resolve_identifiers(batch, "id", "ids")
        _complete_records(batch)

    async def fetch_by_hgvs(self, batch: Batch) -> None:
        await self._resolve_identifiers(batch, "hgvs", "hgvs_notations")
        _complete_records(batch)

    async def _post(
        self, batch: Batch, route: str, body: Any, accept: tuple[int, ...] = ()
    ) -> HttpResponse:
        mane = ("mane",) if batch.assembly == "GRCh38" else ()
        params = dict.fromkeys((*self._options, *mane), 1)
        return await batch.post("/vep/human/{}", route, json=body, params=params, accept=accept)

    async def _annotate(self, batch: Batch, keys_by_allele: Mapping[Edit, list[str]]) -> set[Edit]:
        """Add each allele's records under its keys, and return the alleles in the response."""
        annotated: set[Edit] = set()
        for offset in range(0, len(keys_by_allele), BATCH_SIZE):
            alleles = {
                allele.id: allele for allele in list(keys_by_allele)[offset : offset + BATCH_SIZE]
            }
            lines = [f"{a.chrom} {a.start} . {a.ref} {a.alt} . . ." for a in alleles.values()]
            for element in (await self._post(batch, "region", {"variants": lines})).data:
                require_assembly(element["assembly_name"], batch)
                # Indels come back trimmed and renumbered, so only `input` identifies them.
                if allele := alleles.get(_parse_allele_id(element["input"])):
                    annotated.add(allele)
                    label = element["allele_string"].rpartition("/")[2]
                    for key in keys_by_allele[allele]:
                        _add_records(
                            batch, key, element, allele, allele.trim(), label, is_biallelic=True
                        )
        return annotated

    async def _resolve_identifiers(self, batch: Batch, route: str, field: str) -> None:
        page = await self._post(batch, route, {field: batch.keys}, accept=(400,))
        if page.status == 400:
            _mark_unknown_keys(batch, page)
            return
        reference, mapped = ReferenceCache(), []
        for element in page.data:
            require_assembly(element["assembly_name"], batch)
            reference.add_vep_bases(element)
            if element["input"] in batch.results:
                mapped += [(element, label, edit) for label, edit in parse_edits(element).items()]
        for key in {item["input"] for item in page.data} - {item["input"] for item, *_ in mapped}:
            batch.remark(key, "nothing_there", "it has no allele on a chromosome")
        alleles = await reference.normalize_edits(batch, (edit for _, _, edit in mapped))
        ambiguous: dict[Edit, list[str]] = {}
        for element, label, edit in mapped:
            key, is_biallelic = element["input"], element["allele_string"].count("/") == 1
            if edit not in alleles:
                batch.remark(key, "failed", NO_ANCHOR)
            elif is_biallelic or _has_distinct_labels(element):
                _add_records(batch, key, element, alleles[edit], edit, label, is_biallelic)
            else:
                ambiguous.setdefault(alleles[edit], []).append(key)
        for allele in ambiguous.keys() - await self._annotate(batch, ambiguous):
            for key in ambiguous[allele]:
                batch.remark(key, "failed", f"left {allele.id} out of the reply")


def _complete_records(batch: Batch) -> None:
    """Derive the fields and records that are computed once for the whole batch."""
    convert_annotations(batch, has_canonical_flags=True)
    add_absences(batch, list(_iter_unlisted_alleles(batch)), _LARGE_STUDIES[batch.assembly])


def _iter_unlisted_alleles(batch: Batch) -> Iterator[UnlistedAllele]:
    """Yield the alleles that have no frequency in any study.

    A known indel is omitted, because its frequencies may be keyed by another representation.
    """
    for key, result in batch.results.items():
        listed_ids = {record["variant"] for record in result.records.get("Frequency", ())}
        for variant in result.records.get("Variant", ()):
            allele_id = "{chrom}:{pos}:{ref}:{alt}".format(**variant)
            is_known_indel = "rsid" in variant and len(variant["ref"]) != len(variant["alt"])
            if allele_id not in listed_ids and not is_known_indel:
                consequences = result.records.get("Consequence", ())
                terms = {row["term"] for row in consequences if row["variant"] == allele_id}
                yield UnlistedAllele(key, allele_id, "&".join(terms))


def _parse_allele_id(line: str) -> str:
    """Return chrom:pos:ref:alt from a VEP input: '7 100 . A T . . .' or '7 100 100 A/T 1'."""
    chrom, pos, _, ref, alt = line.replace("/", " ").split()[:5]
    return f"{chrom}:{pos}:{ref}:{alt}"


def _has_distinct_labels(element: Row) -> bool:
    """Return False if the rows' alleles are trimmed, so that two deletions are both '-'."""
    labels = {row["variant_allele"] for name in CONSEQUENCE_FIELDS for row in element.get(name, ())}
    return labels == set(element["allele_string"].split("/")[1:])


def _add_records(
    batch: Batch, key: str, element: Row, allele: Edit, edit: Edit, label: str, is_biallelic: bool
) -> None:
    sites = find_colocated_sites(element, edit)
    rsids = [site["id"] for site in sites]
    rsid = key if key.startswith("rs") and (key in rsids or not rsids) else next(iter(rsids), None)
    if key.startswith("rs") and rsid != key:
        batch.remark(key, "answered", f"{key} is now {rsid}")
    batch.add("Variant", key, **allele.fields, rsid=rsid)
    records = [*parse_effects(element, None if is_biallelic else label)]
    records += [record for site in sites for record in parse_site_records(site, edit, label)]
    variant = allele.id
    for entity, fields in records:
        is_identified_entity = entity in ("Gene", "Transcript")
        batch.add(entity, key, **fields, variant=None if is_identified_entity else variant)


def _mark_unknown_keys(batch: Batch, page: HttpResponse) -> None:
    """Mark the keys that an HTTP 400 names as having no records. The runtime retries the rest."""
    error = page.data["error"]
    messages = (
        [str(message) for message in error] if isinstance(error, list) else str(error).splitlines()
    )
    if any(map(BACKEND_ERROR.search, messages)):
        raise Rejected(f"answered {page.format_excerpt()}")
    for key in batch.keys:
        key_pattern = re.compile(rf"(?<!\w){re.escape(key)}(?!\w)")
        for message in messages:
            if key_pattern.search(message) or (
                len(batch.keys) == 1 and _NOT_FOUND_PATTERN.search(message)
            ):
                reason = (
                    None if _NOT_FOUND_PATTERN.search(message) else " ".join(message.split())[:200]
                )
                batch.remark(key, "nothing_there", reason)
    if not any(result.outcome for result in batch.results.values()):
        raise Rejected(f"answered {page.format_excerpt()}")
