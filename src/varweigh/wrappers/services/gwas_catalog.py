"""The GWAS Catalog (REST v2): curated associations, joined to alleles by their effect allele."""

import asyncio
import math
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlencode

from varweigh.errors import SourceError
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.json_paths import get_values
from varweigh.wrappers.runtime.batch import MAX_PAGES
from varweigh.wrappers.runtime.web import Batch, Crowd, HttpResponse, Limits, WebSettings
from varweigh.wrappers.services.common import (
    EBI_TERMS,
    HAS_RSID,
    JsonService,
    Row,
    build_rate_limit_error,
    format_origins,
    group_rows,
    parse_number,
    restrict_keys,
)
from varweigh.wrappers.source import Offer

_REGION_BATCH_LIMITS = {"GRCh38": Crowd(keys=1000, bases=50_000), "GRCh37": Crowd(keys=50, bases=0)}
"""A request takes one rsID, shared by a site's alleles. On GRCh38 it can list a region's rsIDs."""
_MIN_SITES_FOR_REGION_QUERY = 4
_MARGIN = 500
"""Bases added to a region, since the Catalog may locate an indel anywhere in its repeat."""
_REQUESTS_PER_MINUTE = 100
_PAGE_SIZE = 200
_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


class GwasCatalog(JsonService[WebSettings]):
    url = "https://www.ebi.ac.uk/gwas/rest/api/v2"
    # A full page takes about 13 s, and over 30 s under load.
    limits = Limits(rate=_REQUESTS_PER_MINUTE / 60, connections=8, timeout=120, latency=1)
    description = About(
        title="GWAS Catalog",
        licence=EBI_TERMS,
        citation="Cerezo et al. 2025, Nucleic Acids Research 53:D998",
        homepage="https://www.ebi.ac.uk/gwas",
        upstream="gwas-catalog",
    )

    def offers(self) -> Sequence[Offer]:
        offer = self.offer(
            "associations",
            "allele",
            ["Association", "Trait"],
            _fetch_associations,
            crowd=_REGION_BATCH_LIMITS[self.environment.assembly],
            needs=("Variant",),
        )
        return [restrict_keys(offer, HAS_RSID)]

    def inspect(self, page: HttpResponse) -> None:
        if page.status == 429:
            rate = self.settings.rate or self.limits.rate
            raise build_rate_limit_error(page, _REQUESTS_PER_MINUTE / rate)
        super().inspect(page)


async def _fetch_associations(batch: Batch) -> None:
    sites = group_rows(batch.rows, "rsid")
    if batch.assembly == "GRCh38" and len(sites) >= _MIN_SITES_FOR_REGION_QUERY:
        region_rsids = await _fetch_region_rsids(batch)
        sites = [alleles for alleles in sites if alleles[0]["rsid"] in region_rsids]
    for alleles in sites:
        await _add_site_associations(batch, alleles)


async def _add_site_associations(batch: Batch, alleles: list[Row]) -> None:
    """Add the associations of one rsID. After a later failure, those already read are kept."""
    rsid = alleles[0]["rsid"]
    hits, error = await _fetch_hits(batch, rsid)
    effect_alleles = {effect_allele for _, effect_allele in hits if effect_allele in _COMPLEMENT}
    site_alleles: set[str] = set()
    if any(effect_alleles - {allele["ref"], allele["alt"]} for allele in alleles):
        try:
            site_alleles = await _fetch_site_alleles(batch, rsid)
        except SourceError as site_error:
            error = error or site_error
    for allele in alleles:
        if not _is_untested_alt(allele, effect_alleles, site_alleles):
            for hit, effect_allele in hits:
                _add_association(batch, allele, hit, effect_allele, site_alleles)
        if error:
            batch.remark(allele["key"], "failed", f"its associations are incomplete: it {error}")


async def _fetch_rows(
    batch: Batch, path: str, query: Row, matches_query: Callable[[Row], bool]
) -> tuple[list[Row], SourceError | None]:
    """Return the rows of a search, and the error of a page after the first, if one failed.

    The rows are unsorted, because paging by p-value has no stable order in ties.
    """

    async def fetch_page(index: int) -> tuple[list[Row], Row]:
        page = await batch.get(path, params=query | {"size": _PAGE_SIZE, "page": index or None})
        rows = [row for collection in page.data.get("_embedded", {}).values() for row in collection]
        # The service ignores an unknown filter and returns the whole catalogue.
        if rows and not any(map(matches_query, rows)):
            raise SourceError(f"returned records of other variants for {urlencode(query)}")
        # When its database fails after the count, the service sends 200 and no rows.
        if not rows and (index or page.data["page"].get("totalElements")):
            raise SourceError(f"returned none of the rows that it counted on page {index}")
        return rows, page.data["page"]

    rows, paging = await fetch_page(0)
    if paging["totalPages"] > MAX_PAGES:
        raise SourceError(f"has more than {MAX_PAGES} pages for one request")
    later_pages = map(fetch_page, range(1, paging["totalPages"]))
    error = None
    for result in await asyncio.gather(*later_pages, return_exceptions=True):
        if isinstance(result, SourceError):
            error = error or result
        elif isinstance(result, BaseException):
            raise result
        else:
            rows += result[0]
    return rows, error


async def _fetch_region_rsids(batch: Batch) -> set[str]:
    """Return the GWAS Catalog rsIDs in the region that the alleles of `batch` span."""
    chrom, positions = batch.rows[0]["chrom"], [row["pos"] for row in batch.rows]
    start, end = max(1, min(positions) - _MARGIN), max(positions) + _MARGIN

    def is_in_region(snp: Row) -> bool:
        return any(start <= pos <= end for pos in get_values(snp, "locations.chromosome_position"))

    region = {"chromosome": chrom, "bp_start": start, "bp_end": end}
    snps, error = await _fetch_rows(batch, "/single-nucleotide-polymorphisms", region, is_in_region)
    if error:
        raise error
    return {snp["rs_id"].lower() for snp in snps}


async def _fetch_hits(batch: Batch, rsid: str) -> tuple[list[tuple[Row, str]], SourceError | None]:
    """Return (association, effect allele) for each association of `rsid`, and any page's error."""

    def get_effect_alleles(row: Row) -> list[str]:
        snps = [snp for snp in get_values(row, "snp_allele") if snp["rs_id"].lower() == rsid]
        return [(snp.get("effect_allele") or "?").upper() for snp in snps]

    rows, error = await _fetch_rows(
        batch, "/associations", {"rs_id": rsid}, lambda row: bool(get_effect_alleles(row))
    )
    # The p-value of an interaction between two variants applies to neither alone.
    hits = [
        (row, effect_allele)
        for row in rows
        if not row.get("snp_interaction")
        for effect_allele in get_effect_alleles(row)
    ]
    return hits, error


def _is_untested_alt(allele: Row, effect_alleles: set[str], site_alleles: set[str]) -> bool:
    """Return whether studies name other ALTs but never this one, so REF effects concern those."""
    orientations = [
        _orient_effect(effect_allele, allele, site_alleles) for effect_allele in effect_alleles
    ]
    return None in orientations and not any(
        orientation and orientation[0] == "allele" for orientation in orientations
    )


async def _fetch_site_alleles(batch: Batch, rsid: str) -> set[str]:
    """Return the alleles in 'C/A/T (forward)'. This endpoint fails for heavily studied variants."""
    page = await batch.get("/single-nucleotide-polymorphisms/{}", rsid, accept=(404, 500))
    allele_text = page.data.get("alleles") if page.status == 200 else None
    return set(allele_text.split()[0].split("/")) if allele_text else set()


def _orient_effect(
    effect_allele: str, allele: Row, site_alleles: set[str]
) -> tuple[str, int | None] | None:
    """Return the match level of `effect_allele`, and the sign that converts its beta to ALT's.

    The result is None for another ALT of the site. The sign is None if the strand is ambiguous.
    """
    ref, alt = allele["ref"], allele["alt"]
    if len(ref) > 1 or len(alt) > 1 or effect_allele not in _COMPLEMENT:
        return ("allele", 1) if effect_allele == alt else ("rsid", None)
    palindromic = _COMPLEMENT.get(ref) == alt
    if effect_allele not in (ref, alt):
        if effect_allele in site_alleles:
            return None
        if not site_alleles or _COMPLEMENT.get(effect_allele) not in site_alleles:
            return "rsid", None
        return _orient_effect(_COMPLEMENT[effect_allele], allele, site_alleles)
    # An effect of REF is against whichever ALT the study had, which the Catalog does not say.
    match, sign = ("allele", 1) if effect_allele == alt else ("rsid", -1)
    return match, None if palindromic else sign


def _parse_beta(hit: Row) -> float | None:
    """Return the beta in text such as '0.2169 unit decrease', or else the log odds ratio."""
    if match := re.fullmatch(r"(\S+) .*?(increase|decrease)", hit.get("beta") or ""):
        magnitude = parse_number(match[1])
        return magnitude and abs(magnitude) * (1 if match[2] == "increase" else -1)
    odds_ratio = parse_number(hit.get("or_per_copy_num") or hit.get("or_value"))
    return math.log(odds_ratio) if odds_ratio and odds_ratio > 0 else None


def _add_association(
    batch: Batch, allele: Row, hit: Row, effect_allele: str, site_alleles: set[str]
) -> None:
    orientation = (
        ("rsid", None)
        if hit.get("multi_snp_haplotype")
        else _orient_effect(effect_allele, allele, site_alleles)
    )
    if orientation is None:
        return
    (match, sign), beta, study = orientation, _parse_beta(hit), hit["accession_id"]
    # The row's own p_value is 0 below 1e-308.
    mantissa, exponent = hit["pvalue_mantissa"], hit["pvalue_exponent"]
    record = {
        "match": match,
        "study": study,
        "neg_log_p": -exponent - math.log10(mantissa) if mantissa else None,
        "beta": beta * sign if beta is not None and sign else None,
        "accession": str(hit["association_id"]),
        "origins": format_origins(pmid=hit.get("pubmed_id"), study=study),
    }
    traits = {trait["efo_id"]: trait["efo_trait"] for trait in get_values(hit, "efo_traits")}
    for trait, name in traits.items():
        batch.add("Trait", allele["key"], id=trait, name=name)
    for trait in traits or get_values(hit, "reported_trait") or [None]:
        batch.add("Association", allele["key"], trait=trait, **record)
