"""VEP's co-located variants: rsIDs, frequencies, ClinVar and citations, for one allele only."""

from varweigh.schema.entities import Significance
from varweigh.wrappers.mapping.clinvar_terms import parse_significance
from varweigh.wrappers.services.ensembl.alleles import Edit, parse_edits
from varweigh.wrappers.services.ensembl.consequences import EntityRecords, Row

_THOUSAND_GENOMES = ("af", "afr", "amr", "eas", "eur", "sas")
_DEFINITE_CLASSES: dict[Significance, Significance] = {
    "likely_pathogenic": "pathogenic",
    "likely_benign": "benign",
}
_GNOMAD = {"gnomade": "gnomAD exomes", "gnomad": "gnomAD exomes", "gnomadg": "gnomAD genomes"}


def find_colocated_sites(element: Row, edit: Edit) -> list[Row]:
    """Return the dbSNP records that list `edit`, oldest first. COSMIC and HGMD list no alleles."""
    sites = [
        {"seq_region_name": edit.chrom, **site}
        for site in element.get("colocated_variants", ())
        if site["id"].startswith("rs")
    ]
    matching_sites = [
        site for site in sites if any(map(edit.is_equivalent, parse_edits(site).values()))
    ]
    return sorted(matching_sites, key=lambda site: int(site["id"][2:]))


def parse_site_records(site: Row, edit: Edit, label: str) -> EntityRecords:
    """Yield the records of `site` for `edit`. `label` is VEP's allele, which keys frequencies."""
    for name, value in site.get("frequencies", {}).get(label, {}).items():
        prefix, _, population = name.partition("_")
        if name in _THOUSAND_GENOMES:
            study, upstream = "1000 Genomes", "1000genomes"
            population = "" if name == "af" else name
        elif prefix in _GNOMAD:
            study, upstream = _GNOMAD[prefix], "gnomad"
        else:
            continue
        fields = {"study": study, "upstream": upstream, "population": population.upper() or "ALL"}
        yield "Frequency", {"frequency": float(value), **fields}
    if labels := sorted(set(_get_clinical_labels(site, edit))):
        fields = {
            "significance": _combine_labels(labels),
            "label": ";".join(labels),
            "upstream": "clinvar",
        }
        yield "ClinicalAssertion", fields
    for pmid in site.get("pubmed", ()):
        yield "Citation", {"pmid": str(pmid), "match": "rsid"}


def _combine_labels(labels: list[str]) -> Significance:
    """Return the class of separate submissions' `labels`: the most definite, unless they conflict.

    Only one joint label, such as 'pathogenic/likely_pathogenic', resolves to its weaker class.
    """
    combined = parse_significance(";".join(labels))
    definite = _DEFINITE_CLASSES.get(combined)
    return definite if definite and definite in map(parse_significance, labels) else combined


def _get_clinical_labels(site: Row, edit: Edit) -> list[str]:
    """Return the ClinVar labels of `edit`. `clin_sig` merges alleles, so it needs a single ALT."""
    if "clin_sig_allele" not in site:
        return site.get("clin_sig", []) if len(parse_edits(site)) == 1 else []
    pairs = (entry.partition(":") for entry in site["clin_sig_allele"].split(";"))
    return [label for alt, _, label in pairs if _is_clinvar_allele(alt.strip("-"), site, edit)]


def _is_clinvar_allele(alt: str, site: Row, edit: Edit) -> bool:
    """Return whether ClinVar's bare `alt`, empty for any deletion at the site, denotes `edit`."""
    ref = site.get("clin_sig_ref_allele")
    if ref is not None and not (edit.ref and edit.alt):
        return edit.is_equivalent(Edit(edit.chrom, edit.start, ref.strip("-"), alt).trim())
    candidates = [
        candidate
        for candidate in parse_edits(site).values()
        if sorted(candidate.alt) == sorted(alt)
    ]
    return len(candidates) == 1 and edit.is_equivalent(candidates[0])
