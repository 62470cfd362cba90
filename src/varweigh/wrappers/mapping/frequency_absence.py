"""`Frequency` records for the alleles that a large study covers and does not list."""

import re
from collections.abc import Sequence

import polars as pl

from varweigh.schema.frequency_model import estimate_allele_number
from varweigh.schema.identifiers import CHROMOSOMES, parse_allele_id
from varweigh.wrappers.mapping.frequency_fields import CohortFields, get_upstream_database

COVERAGE_DISTANCE = 50
"""A study covers a site if it lists a rare allele within this many bases on each side."""

_MIN_ALLELE_NUMBER = 20_000
"""No copy in this many alleles puts the upper 95% bound of the frequency at 0.00015."""
_MAX_RARE_FREQUENCY = 0.001
_MAX_INDEL_LENGTH = 50
_WHOLE_GENOME_STUDY_PATTERN = "(?i)genomes|joint|topmed"
_DBNSFP_FIELD_PATTERN = r"(?i)dbnsfp|gnomad[\d._]*_(exomes|genomes|joint)|exac_|topmed_frz"
_EXOME_TERM_PATTERN = (
    "missense|synonymous|stop_|start_|frameshift|inframe|protein_altering"
    "|splice_(donor|acceptor)_variant"
)


def filter_large_samples(records: pl.DataFrame) -> pl.DataFrame:
    """Return the pooled `records` whose sample is large enough for absence to imply rarity."""
    is_large = estimate_allele_number(records) >= _MIN_ALLELE_NUMBER
    return records.filter(is_large, population="ALL")


def list_large_cohorts(cohorts: Sequence[CohortFields]) -> list[CohortFields]:
    """Return the pooled `cohorts` whose study is known to be large."""
    counts = pl.lit(None, pl.Int64)
    records = pl.DataFrame(
        [(cohort.study, cohort.population) for cohort in cohorts],
        schema={"study": pl.String, "population": pl.String},
        orient="row",
    ).with_columns(frequency=0.0, allele_count=counts, allele_number=counts)
    indexes = filter_large_samples(records.with_row_index())["index"]
    return [cohorts[index] for index in indexes]


def build_flanked_absences(unlisted: pl.DataFrame, neighbors: pl.DataFrame) -> pl.DataFrame:
    """Build a record for each `unlisted` allele (`key chrom pos ref alt`) at a covered site.

    `neighbors` are frequency records with `chrom pos`. Only rare ones demonstrate coverage,
    because a file may be restricted to common alleles.
    """
    rare = filter_large_samples(neighbors).filter(pl.col("frequency") <= _MAX_RARE_FREQUENCY)
    rare = rare.select("chrom", "pos", "study").sort("pos", "study")
    covered = unlisted.filter(_is_callable()).select("key", "chrom", "pos").sort("pos")
    for strategy in ("backward", "forward"):
        covered = (
            covered.select("key", "chrom", "pos")
            .join_asof(
                rare.with_columns(is_flanked=True),
                on="pos",
                by="chrom",
                strategy=strategy,
                tolerance=COVERAGE_DISTANCE,
                check_sortedness=False,
            )
            .filter("is_flanked")
        )
    return _build_absences(covered)


def build_annotation_absences(
    entries: pl.DataFrame, cohorts: Sequence[CohortFields]
) -> pl.DataFrame:
    """Build a record for each allele whose fields for every large cohort are empty.

    `entries` has `key`, `alts`, `Consequence` and the fields of `cohorts`. A multi-allelic record
    is skipped, because a value that cannot be assigned to one ALT is also read as empty.
    """
    frames = [entries.clear().select("key").with_columns(study=pl.lit(None, pl.String))]
    if large_cohorts := list_large_cohorts(cohorts):
        studies = {cohort.study for cohort in large_cohorts}
        fields = [_get_value_field(cohort) for cohort in cohorts if cohort.study in studies]
        has_value = pl.any_horizontal(pl.col(name).str.contains(r"\d") for name in fields)
        unlisted = (
            entries.filter(~has_value.any().over("key"), pl.col("alts") == 1)
            .select("key", "Consequence", *parse_allele_id(pl.col("key").cast(pl.String)))
            .filter(_is_callable(), pl.col("chrom").is_in(CHROMOSOMES[:23]))
        )
        frames += [
            unlisted.filter(_is_covered_by(cohort))
            .select("key")
            .with_columns(study=pl.lit(cohort.study))
            for cohort in large_cohorts
        ]
    return _build_absences(pl.concat(frames).unique(maintain_order=True))


def _get_value_field(cohort: CohortFields) -> str:
    return cohort.frequency or cohort.allele_count or ""


def _is_covered_by(cohort: CohortFields) -> pl.Expr:
    """Whether the annotation would have a value for an allele that `cohort` observed.

    It has no coverage data, so a genome study is assumed to cover every site, and an exome study
    the coding sequence and splice sites. dbNSFP's copies hold only non-synonymous SNVs.
    """
    terms, study = pl.col("Consequence"), cohort.study or ""
    if "mitochondria" in study:
        return pl.lit(False)
    if re.search(_DBNSFP_FIELD_PATTERN, _get_value_field(cohort)):
        is_snv = pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()
        return is_snv & terms.str.contains("missense|stop_gained")
    if re.search(_WHOLE_GENOME_STUDY_PATTERN, study):
        return pl.lit(True)
    return terms.str.contains(_EXOME_TERM_PATTERN)


def _is_callable() -> pl.Expr:
    """Whether a short-variant call set, which splits MNVs into SNVs, could list the allele."""
    lengths = [pl.col(name).str.len_bytes() for name in ("ref", "alt")]
    return (pl.min_horizontal(lengths) == 1) & (pl.max_horizontal(lengths) <= _MAX_INDEL_LENGTH)


def _build_absences(covered: pl.DataFrame) -> pl.DataFrame:
    return covered.select("key", "study").with_columns(
        upstream=get_upstream_database(pl.col("study")),
        population=pl.lit("ALL"),
        frequency=0.0,
        allele_count=pl.lit(0, pl.Int64),
        absent=True,
    )
