"""URLs of source records, built from fixed templates. No URL is taken from a source."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from varweigh.mediator.results.explanation import Evidence
from varweigh.schema.identifiers import RSID_PATTERN
from varweigh.schema.results import RankedRow

_NCBI, _EBI = "https://www.ncbi.nlm.nih.gov", "https://www.ebi.ac.uk"
_ENSEMBL = {"GRCh37": "https://grch37.ensembl.org", "GRCh38": "https://www.ensembl.org"}
_URLS_BY_PATTERN = {
    f"({RSID_PATTERN})": _NCBI + "/snp/{}",
    r"pmid:(\d+)": "https://pubmed.ncbi.nlm.nih.gov/{}/",
    r"VCV0*(\d+)(?:\.\d+)?": _NCBI + "/clinvar/variation/{}/",
    r"(RCV\d+)(?:\.\d+)?": _NCBI + "/clinvar/{}/",
    r"([NX][MR]_\d+(?:\.\d+)?)": _NCBI + "/nuccore/{}",
    r"(ENS[GTR]\d+)(?:\.\d+)?": "{ensembl}/id/{}",
    r"(?:study:)?(GCST\d+)": _EBI + "/gwas/studies/{}",
    r"((?:EFO|MONDO|HP|OBA)_\d+)": _EBI + "/gwas/efotraits/{}",
    r"(R-[A-Z]{3}-\d+)": "https://reactome.org/content/detail/{}",
    r"(?:imex:)?(IM-[\d-]+|EBI-\d+)": _EBI + "/intact/search?query={}",
    r"(MA\d{4}\.\d+)": "https://jaspar.elixir.no/matrix/{}/",
    r"(EH38E\d+)": "https://screen.encodeproject.org/search/?assembly=GRCh38&q={}",
    r"doi:(10\.\d+/[\w.()/-]+)": "https://doi.org/{}",
}
_URLS_BY_UPSTREAM = {
    "clinvar": (r"\d+", _NCBI + "/clinvar/variation/{}/"),
    "open-targets": (r"[0-9a-f]{32}", "https://platform.opentargets.org/credible-set/{}"),
}


def get_accession_url(value: object, assembly: str) -> str | None:
    """Return the URL of `value` if its format identifies a database, or else None."""
    for pattern, url_template in _URLS_BY_PATTERN.items():
        if match := re.fullmatch(pattern, str(value), re.ASCII):
            return url_template.format(quote(match[1]), ensembl=_ENSEMBL[assembly])
    return None


def get_record_url(record: Evidence, assembly: str) -> str | None:
    accession = record.provenance.get("accession", "")
    pattern, url_template = _URLS_BY_UPSTREAM.get(
        record.provenance.get("upstream", ""), ("(?!)", "")
    )
    if re.fullmatch(pattern, accession, re.ASCII):
        return url_template.format(accession)
    return get_accession_url(accession, assembly)


def iter_browser_links(row: RankedRow, assembly: str) -> Iterator[tuple[str, str]]:
    """Yield `(site name, URL)` for each external browser that can show the allele of `row`."""
    if row.rsid and re.fullmatch(RSID_PATTERN, row.rsid):
        yield "dbSNP", f"{_NCBI}/snp/{row.rsid}"
        yield "Ensembl", f"{_ENSEMBL[assembly]}/Homo_sapiens/Variation/Explore?v={row.rsid}"
        yield "GWAS Catalog", f"{_EBI}/gwas/variants/{row.rsid}"
        yield "GTEx", f"https://gtexportal.org/home/snp/{row.rsid}"
    if match := re.fullmatch(r"([0-9]+|[XY]):([0-9]+):([ACGT]+):([ACGT]+)", row.variant or ""):
        dataset, build = ("gnomad_r2_1", "hg19") if assembly == "GRCh37" else ("gnomad_r4", "hg38")
        allele, position = "-".join(match.groups()), quote(f"chr{match[1]}:{match[2]}")
        yield "gnomAD", f"https://gnomad.broadinstitute.org/variant/{allele}?dataset={dataset}"
        yield "UCSC", f"https://genome.ucsc.edu/cgi-bin/hgTracks?db={build}&position={position}"
