"""ClinVar's classifications, searched by position and matched by allele."""

from collections.abc import Iterator
from datetime import UTC, datetime

from varweigh.schema.entities import Assembly
from varweigh.wrappers.mapping.clinvar_terms import parse_review_stars, parse_significance
from varweigh.wrappers.mapping.json_paths import get_values
from varweigh.wrappers.runtime.web import Batch, Crowd
from varweigh.wrappers.services.common import Row
from varweigh.wrappers.services.ncbi import eutils
from varweigh.wrappers.services.ncbi.spdi import Spdi

BATCH_SIZE = 50
REGION_BATCH_LIMIT = Crowd(keys=500, bases=1000)
_MAX_GAP = 20
"""Positions less than this many bases apart are searched as one range."""
_FIELDS = {"GRCh37": "chrpos37", "GRCh38": "chrpos38"}
_BLOCKS_BY_KIND = {
    "germline": "germline_classification",
    "oncogenicity": "oncogenicity_classification",
    "somatic_impact": "clinical_impact_classification",
}


async def fetch_assertions(batch: Batch) -> None:
    field = _FIELDS[batch.assembly]
    search_terms = [
        f"({chrom}[chr] AND {start}:{end}[{field}])"
        for chrom, start, end in _get_search_ranges(batch)
    ]
    # The service always serves its latest release, without a version.
    today = datetime.now(UTC).date().isoformat()
    batch.release = f"ClinVar {today}"
    for record in await eutils.search_summaries(batch, "clinvar", " OR ".join(search_terms)):
        if spdi := _parse_allele(record, batch.assembly):
            for row in filter(spdi.matches_allele, batch.rows):
                for classification in _parse_classifications(record):
                    batch.add("ClinicalAssertion", row["key"], **classification, date=today)


def _get_search_ranges(batch: Batch) -> list[tuple[str, int, int]]:
    """Return 1-based ranges up to the base after REF, where deletions start and insertions end."""
    ranges: list[tuple[str, int, int]] = []
    for chrom, start, ref in sorted((row["chrom"], row["pos"], row["ref"]) for row in batch.rows):
        end = start + len(ref)
        if ranges and ranges[-1][0] == chrom and start - ranges[-1][2] < _MAX_GAP:
            _, start, previous_end = ranges.pop()
            end = max(end, previous_end)
        ranges.append((chrom, start, end))
    return ranges


def _parse_allele(record: Row, assembly: Assembly) -> Spdi | None:
    """Return the record's allele on `assembly`, or None for a haplotype or a genotype."""
    variations = record["variation_set"]
    if len(variations) != 1 or not (spdi := variations[0]["canonical_spdi"]):
        return None
    starts = {
        location["assembly_name"]: int(location["start"])
        for location in variations[0]["variation_loc"]
        if location["start"]
    }
    if assembly == "GRCh38":
        return Spdi.parse(spdi)
    if not starts.keys() >= _FIELDS.keys():
        return None
    return Spdi.parse(spdi, starts[assembly] - starts["GRCh38"])


def _parse_classifications(record: Row) -> Iterator[Row]:
    """Yield the germline classification and each somatic one that `record` has."""
    genes = get_values(record, "genes.symbol")
    for kind, name in _BLOCKS_BY_KIND.items():
        block = record[name] if kind == "germline" else record.get(name)
        if not (block and (label := block["description"])):
            continue
        traits = get_values(block, "trait_set.trait_name")
        yield {
            "kind": kind,
            "significance": parse_significance(label) if kind == "germline" else "other",
            "label": label,
            "stars": parse_review_stars(block.get("review_status")),
            "trait": next(
                (trait for trait in traits if trait not in ("not provided", "not specified")), None
            ),
            "upstream": "clinvar",
            "accession": record["accession"],
            "gene": genes[0] if len(genes) == 1 else None,
        }
