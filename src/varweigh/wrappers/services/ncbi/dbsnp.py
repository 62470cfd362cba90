"""dbSNP: an rsID's alleles, validation status and frequencies, and why an rsID is missing."""

import re
from collections.abc import Iterator

from varweigh.genomics.normalization import trim_allele
from varweigh.io.fasta import Genome
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import ACCESSIONS, CHROMOSOMES
from varweigh.wrappers.mapping.json_paths import get_values
from varweigh.wrappers.runtime.web import Batch, Host
from varweigh.wrappers.services.common import Row
from varweigh.wrappers.services.ncbi import eutils
from varweigh.wrappers.services.ncbi.spdi import Spdi

DBSNP = {"upstream": "dbsnp"}

_CONFIDENCE = (0.7, 0.9, 1.0)
"""Pr for zero, one and more kinds of validation. The SNPit paper gives the idea but no values."""

# The other studies are small or count only carriers, so one person can make an allele look common.
_STUDIES = {
    "1000Genomes": ("1000 Genomes", "1000genomes"),
    "GnomAD": ("gnomAD genomes", "gnomad"),
    "GnomAD_genomes": ("gnomAD genomes", "gnomad"),
    "GnomAD_exomes": ("gnomAD exomes", "gnomad"),
    "ExAC": ("ExAC", "exac"),
    "TOPMED": ("TOPMed", "topmed"),
    "ALFA": ("ALFA", "dbsnp"),
}
_NOT_FOUND_ERROR = "cannot get document summary"
_MISSING_REASONS = {
    "withdrawn_snapshot_data": "withdrawn from dbSNP",
    "unsupported_snapshot_data": "no submission to dbSNP supports it any more",
    "nosnppos_snapshot_data": "dbSNP has no position for it",
}


async def _fetch_summaries(batch: Batch, rsids: list[str], xml: bool) -> dict[str, Row]:
    fetch = eutils.fetch_xml_summaries if xml else eutils.fetch_summaries
    summaries = await fetch(batch, "snp", sorted({str(int(rsid[2:])) for rsid in rsids}))
    if builds := [
        int(summary["upd_build"]) for summary in summaries.values() if summary.get("upd_build")
    ]:
        batch.release = f"dbSNP {max(builds)}"
    # Any other error is a failure. Its key is omitted, so that the runtime retries it.
    summaries = {
        uid: summary
        for uid, summary in summaries.items()
        if _NOT_FOUND_ERROR in summary.get("error", _NOT_FOUND_ERROR)
    }
    return {rsid: summaries[uid] for rsid in rsids if (uid := str(int(rsid[2:]))) in summaries}


def _parse_alleles(summary: Row, assembly: Assembly) -> list[Spdi]:
    """Return the alleles of a GRCh38 `summary` on `assembly`.

    On GRCh37, SNVs come from the HGVS names, which allow for a different REF or strand.
    """
    spdi_strings = [text for text in summary["spdi"].split(",") if text]
    grch38_alleles = [spdi for spdi in map(Spdi.parse, spdi_strings) if spdi.chrom in CHROMOSOMES]
    if assembly == "GRCh38" or not grch38_alleles or grch38_alleles[0].chrom == "MT":
        return grch38_alleles
    chrom = grch38_alleles[0].chrom
    grch38_hgvs, grch37_hgvs = (
        re.findall(
            re.escape(ACCESSIONS[build][chrom]) + r":g\.(\d+)(?:(\w)>(\w))?", summary["docsum"]
        )
        for build in ("GRCh38", "GRCh37")
    )
    if all(spdi.is_snv for spdi in grch38_alleles):
        return [
            Spdi(chrom, int(pos) - 1, ref, alt)
            for pos, ref, alt in dict.fromkeys(grch37_hgvs)
            if ref
        ]
    if not (grch38_hgvs and grch37_hgvs):
        return []
    # For an indel, the summary's own two positions do not have the same origin.
    shift = int(grch37_hgvs[0][0]) - int(grch38_hgvs[0][0])
    return [spdi._replace(start=spdi.start + shift) for spdi in grch38_alleles]


async def resolve_rsids(batch: Batch, xml: bool, genome: Genome | None) -> list[str]:
    """Add the alleles of the batch's rsIDs, and return the rsIDs that have no summary."""
    missing = []
    for key, summary in (await _fetch_summaries(batch, batch.keys, xml)).items():
        if "error" in summary:
            batch.remark(key, "nothing_there", "not in dbSNP: withdrawn, or never assigned")
            missing.append(key)
            continue
        rsid, validation_count = (
            f"rs{summary['snp_id']}",
            len(re.findall("[^,]+", summary["validated"])),
        )
        fields = {"rsid": rsid, "confidence": _CONFIDENCE[min(validation_count, 2)], **DBSNP}
        vcf_alleles = await _to_vcf_alleles(batch, _parse_alleles(summary, batch.assembly), genome)
        for allele in vcf_alleles:
            batch.add("Variant", key, **allele, **fields)
        if not vcf_alleles:
            batch.remark(key, "not_covered", f"dbSNP does not place {rsid} on {batch.assembly}")
        elif rsid != key:
            batch.remark(key, "answered", f"merged into {rsid}")
    return missing


async def _to_vcf_alleles(batch: Batch, alleles: list[Spdi], genome: Genome | None) -> list[Row]:
    """Add the anchor base to each indel. Comparing the repeat's bases validates a GRCh37 shift."""
    vcf_alleles, bases_by_span = [], {}
    for chrom, start, deleted, inserted in alleles:
        if len(deleted) == len(inserted) == 1:
            vcf_alleles.append({"chrom": chrom, "pos": start + 1, "ref": deleted, "alt": inserted})
            continue
        if (span := (start, start + len(deleted))) not in bases_by_span:
            bases = genome.fetch(chrom, *span).decode() if genome else "N"
            if "N" in bases:
                bases = await eutils.fetch_bases(batch, ACCESSIONS[batch.assembly][chrom], *span)
            bases_by_span[span] = bases
        if (ref := bases_by_span[span])[1:] == deleted:
            vcf_alleles.append({"chrom": chrom, "pos": start, "ref": ref, "alt": ref[0] + inserted})
    return vcf_alleles


async def fetch_frequencies(batch: Batch, xml: bool) -> None:
    summaries = await _fetch_summaries(batch, [row["rsid"] for row in batch.rows], xml)
    for row in batch.rows:
        if (summary := summaries.get(row["rsid"])) is None:
            continue
        records = (
            [] if "error" in summary else list(_parse_frequencies(summary, row, batch.assembly))
        )
        for record in records:
            batch.add("Frequency", row["key"], **record)
        if not records:
            batch.remark(row["key"], "not_covered", "dbSNP gives no frequency for this allele")


def _parse_frequencies(summary: Row, allele: Row, assembly: Assembly) -> Iterator[Row]:
    """Yield each study's frequency of `allele`.

    A study reports one GRCh38 allele, which may be REF, as 'A=0.027356/137'.
    """
    site_alleles, grch38_alleles = (
        _parse_alleles(summary, assembly),
        _parse_alleles(summary, "GRCh38"),
    )
    match = next((spdi for spdi in site_alleles if spdi.matches_allele(allele)), None)
    if match is None or match[2:] not in [spdi[2:] for spdi in grch38_alleles]:
        return
    _, ref, alt = trim_allele(0, match.deleted, match.inserted)
    for study in summary["global_mafs"] or ():
        if study["study"] in _STUDIES:
            study_allele, frequency, count = re.split("[=/]", study["freq"])
            name, upstream = _STUDIES[study["study"]]
            fields = {"study": name, "upstream": upstream}
            # At a site of several lengths, the bases that a study names could be any allele's.
            if study_allele == (alt or "-") and (match.is_snv or len(site_alleles) == 1):
                yield {"frequency": float(frequency), "allele_count": int(count), **fields}
            elif study_allele == (ref or "-") and len(site_alleles) == 1:
                yield {"frequency": round(1 - float(frequency), 6), **fields}


async def explain_missing_rsid(batch: Batch, key: str, host: Host) -> None:
    """Query Variation Services, which distinguishes withdrawn rsIDs from unassigned ones."""
    page = await batch.get("/refsnp/{}", int(key[2:]), accept=[404], host=host)
    if page.status == 404:
        if b"RefSNP not found" not in page.body:
            raise page.to_error()
        batch.remark(key, "nothing_there", "dbSNP never assigned this rsID")
    elif "primary_snapshot_data" in page.data:
        batch.remark(key, "not_covered", "it is live in dbSNP, but not yet in its summaries")
    elif successors := get_values(page.data, "merged_snapshot_data.merged_into"):
        batch.remark(key, "nothing_there", f"merged into rs{successors[0]}; ask for that")
    else:
        for state in _MISSING_REASONS.keys() & page.data:
            batch.remark(key, "nothing_there", _MISSING_REASONS[state])
