"""Read the population frequencies that VEP, dbNSFP, ANNOVAR and vcfanno add to a VCF."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from varweigh.io.vcf_annotations import INFO_PREFIX
from varweigh.schema.text_columns import decode_text
from varweigh.wrappers.mapping import frequency_fields
from varweigh.wrappers.mapping.frequency_absence import build_annotation_absences
from varweigh.wrappers.mapping.frequency_fields import THOUSAND_GENOMES, CohortFields

MAXIMUM_POPULATION = "MAX"
"""The population of a maximum over populations, if the file does not name the one that has it."""

_MAX_FOUNDER_FREQUENCY = 0.2
_MAXIMUM_STUDY = "maximum of studies"
_DBNSFP_PATTERN = r"(?i)dbnsfp|gnomad[\d.]*_(exomes|genomes|joint)_\w*a[fc]$|topmed_frz"
_STUDY_PATTERNS = {
    "gnomAD exomes": r"gnomad_?v?[\d_]*(?:exomes?|ex?)(?:_?v?\d+)*",
    "gnomAD genomes": r"gnomad_?v?[\d_]*(?:genomes?|g|wgs)(?:_?v?\d+)*",
    "gnomAD joint": r"gnomad_?v?[\d_]*joint",
    "gnomAD mitochondria": r"gnomad(?:m|_?mito|_?mt)",
    "gnomAD": r"gnomad(?:_?v?\d+)*",
    THOUSAND_GENOMES: r"1000g(?:enomes)?(?:p\d|\d{4}[a-z]{3})?|1kg|tgp",
    "ExAC": r"exac",
    "ESP": r"esp(?:6500(?:si)?(?:v2)?)?",
    "TOPMed": r"topmed(?:_frz\d+)?",
    "ALFA": r"alfa",
    "All of Us": r"allofus",
    "Regeneron": r"regeneronme",
    "UK10K": r"uk10k",
}
_POPULATION_CODES = "afr ami amr asj asn eas eur fin mid nfe oth remaining sas"
_POPULATIONS = {code: code.upper() for code in _POPULATION_CODES.split()} | {
    **dict.fromkeys(("all", "total", "adj"), "ALL"),
    **dict.fromkeys(("max", "popmax", "grpmax"), MAXIMUM_POPULATION),
    **{"aa": "AFR", "ea": "EUR"},
}
_SUBSET_PATTERN = r"controls|non_(?:neuro|cancer|topmed|tcga|psych)|non(?:tcga|psych)"
_FIELD_PATTERN = re.compile(
    rf"(?:(?P<subset>{_SUBSET_PATTERN})_)?(?:(?P<prefix>{'|'.join(_POPULATIONS)})_?)?"
    rf"(?P<measure>af|ac|an|freq)?(?:_(?P<suffix>{'|'.join(_POPULATIONS)}))?"
)


def detect_cohorts(fields: Mapping[str, str], default_study: str | None) -> list[CohortFields]:
    """Group `fields`, a map from name to normalized name, by study and population.

    `default_study` applies to a name without a study. If it is None, such a field is ignored.
    """
    measures: dict[tuple[str, str, str], dict[str, str]] = {}
    # ExAC's adjusted values, which exclude low-quality genotypes, replace its plain ones.
    for name in sorted(fields, key=lambda name: "adj" in fields[name]):
        if parsed := _parse_field_name(fields[name], default_study):
            study, population, measure = parsed
            release = re.sub(r"\D", "", fields[name])
            measures.setdefault((study, population, release), {})[measure] = name
    return [
        CohortFields(study, population, names.get("af"), names.get("ac"), names.get("an"))
        for (study, population, _), names in measures.items()
        if "af" in names or {"ac", "an"} <= names.keys()
    ]


def _parse_field_name(name: str, default_study: str | None) -> tuple[str, str, str] | None:
    """Return the study, population and measure (af, ac or an) in a normalized field name."""
    if name in ("max_af", "popmax_af", "popfreqmax"):
        return _MAXIMUM_STUDY, MAXIMUM_POPULATION, "af"
    study, remainder = _split_study(name)
    if study == "gnomAD mitochondria":
        remainder = remainder.removesuffix("_hom")
    match = _FIELD_PATTERN.fullmatch(remainder)
    if not match or not (match["measure"] or (study and match["prefix"])):
        return None
    population = match["prefix"] or match["suffix"] or "all"
    # VEP names the two populations of ESP without their study.
    study = study or (default_study and ("ESP" if population in ("aa", "ea") else default_study))
    if not study:
        # A maximum over ancestry groups comes from a population study, not the file's samples.
        is_maximum = population in ("popmax", "grpmax") and match["measure"] == "af"
        return (_MAXIMUM_STUDY, MAXIMUM_POPULATION, "af") if is_maximum else None
    if match["subset"]:
        study += f" ({match['subset']})"
    return study, _POPULATIONS[population], (match["measure"] or "af").replace("freq", "af")


def _split_study(name: str) -> tuple[str | None, str]:
    """Split a name such as 'gnomad_nfe_af' or 'af_exac' into its study and the remainder."""
    name = re.sub(r"^(.+)_(joint|exomes|genomes)((?:_[a-z]{3,9})?)$", r"gnomad_\2_\1\3", name)
    name = re.sub(r"(?<=_)gnomad[\d_]*_", "", name)
    for study, pattern in _STUDY_PATTERNS.items():
        prefixed = re.fullmatch(rf"(?:{pattern})(?:_|(?=af$|max))(.+)", name)
        if match := prefixed or re.fullmatch(rf"(a[fcn])_(?:{pattern})", name):
            return study, match[1]
    return None, name


def build_frequencies(
    rows: pl.DataFrame, cohorts: Sequence[CohortFields], population_field: str | None
) -> pl.DataFrame:
    """Build `Frequency` records. `population_field` names the populations of VEP's MAX_AF.

    A maximum is kept only for an allele that has no frequency for a named population.
    """
    records = frequency_fields.build_frequencies(rows, cohorts, _extract_unique_value)
    records = decode_text(records, exclude=["key"])
    if all(cohort.population != MAXIMUM_POPULATION for cohort in cohorts):
        return records
    population = pl.col("population")
    is_maximum = population == MAXIMUM_POPULATION
    has_populations = (~is_maximum & (population != "ALL")).any().over("key")
    records = records.filter(~(is_maximum & has_populations))
    if not population_field:
        return records
    codes = pl.col(population_field).str.to_lowercase().str.extract_all(r"[a-z]+\b")
    named = rows.select("key", code=codes).drop_nulls().unique("key", keep="first")
    is_vep_maximum = pl.col("study") == _MAXIMUM_STUDY
    # The frequency model omits founder groups, but drift does not make a rare allele this common.
    named_population = pl.when(pl.col("frequency") < _MAX_FOUNDER_FREQUENCY).then(
        pl.col("code").replace_strict(_POPULATIONS, default=None)
    )
    return (
        records.join(named, on="key", how="left", maintain_order="left")
        .with_columns(pl.when(is_vep_maximum).then("code"))
        .explode("code", keep_nulls=True)
        .with_columns(population=pl.coalesce(named_population, population))
        .drop("code")
    )


def build_absences(rows: pl.DataFrame, cohorts: Sequence[CohortFields]) -> pl.DataFrame:
    """Build absence records for the alleles whose empty fields mean that a study lacks them.

    dbNSFP has no row for most other alleles than missense and nonsense SNVs. In a record with
    several ALTs, an INFO field may be null only because its value cannot be assigned to one.
    """
    names = {cohort: cohort.frequency or cohort.allele_count or "" for cohort in cohorts}
    dbnsfp_studies = [c.study for c, name in names.items() if re.search(_DBNSFP_PATTERN, name)]
    if any(name.startswith(INFO_PREFIX) for name in names.values()):
        rows = rows.filter(alts=1)
    absences = build_annotation_absences(rows, cohorts)
    if not dbnsfp_studies:
        return absences
    is_snv = pl.col("ref").str.len_bytes() + pl.col("alt").str.len_bytes() == 2
    listed = rows.filter(is_snv, pl.col("Consequence").str.contains("missense|stop_gained"))
    return absences.filter(
        ~pl.col("study").is_in(dbnsfp_studies) | pl.col("key").is_in(listed["key"].implode())
    )


def _extract_unique_value(name: str) -> pl.Expr:
    """Multiple values come from overlapping records, and are used only if they agree."""
    text = pl.col(name)
    has_list = text.str.contains("[&,]")
    items = pl.when(has_list).then(text).str.extract_all(r"[^&,]*\d[^&,]*").list.unique()
    return pl.when(~has_list).then(text).when(items.list.len() == 1).then(items.list.first())
