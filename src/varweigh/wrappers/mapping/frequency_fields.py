"""Recognize the ALT allele frequency fields of the large population studies and of VEP.

Minor allele fields (GMAF, *_MAF) and subset fields (AF_popmax, AF_XX) are ignored.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from varweigh.io import vcf
from varweigh.schema.text_columns import create_categorical_dtype

THOUSAND_GENOMES = "1000 Genomes"
_POPULATIONS = "AFR|AMI|AMR|ASJ|ASN|EAS|EUR|FIN|MID|NFE|OTH|REMAINING|SAS"
_FIELD_PATTERN = re.compile(
    rf"(?:(?P<study_prefix>gnomAD[eg]?[\d.]*|ExAC|1000G)_?)?(?:(?P<population_prefix>{_POPULATIONS})_)?"
    rf"(?P<measure>AF|AC)(?:_(?P<study_suffix>joint|exomes|genomes|TGP|EXAC|ESP))?(?:_(?P<population_suffix>{_POPULATIONS}|Adj))?",
    re.IGNORECASE,
)
_STUDIES = {
    **dict.fromkeys(("gnomade", "exomes", "gnomad_exomes"), "gnomAD exomes"),
    **dict.fromkeys(("gnomadg", "genomes", "gnomad_genomes"), "gnomAD genomes"),
    **dict.fromkeys(("tgp", "1000g", "1000genomes", "caf"), THOUSAND_GENOMES),
    "gnomad": "gnomAD",
    **{"joint": "gnomAD joint", "exac": "ExAC", "esp": "ESP", "topmed": "TOPMed"},
}
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("key", "study", "upstream", "population"), pl.String()),
        "frequency": pl.Float64(),
        **dict.fromkeys(("allele_count", "allele_number"), pl.Int64()),
    }
)
_VALUE_COLUMNS = ("frequency", "allele_count", "allele_number")
_IS_VALID = pl.col("frequency").is_between(0, 1) & pl.col("allele_number").ne_missing(0)
"""False for placeholders such as -1, and for an allele number of 0."""


class CohortFields(NamedTuple):
    """One population of one study, and the names of its frequency and count fields."""

    study: str | None
    population: str
    frequency: str | None
    allele_count: str | None
    allele_number: str | None

    @property
    def field_types(self) -> dict[str, pl.DataType]:
        """The type of each field, by its name in the file."""
        names = {column: getattr(self, column) for column in _VALUE_COLUMNS}
        return {name: _SCHEMA[column] for column, name in names.items() if name}


def detect_cohorts(fields: Sequence[str], default_study: str | None) -> list[CohortFields]:
    """Group frequency field names by study and population.

    `default_study` applies to fields whose name does not include a study.
    """
    cohorts: dict[tuple[str | None, str], CohortFields] = {}
    for match in filter(None, map(_FIELD_PATTERN.fullmatch, fields)):
        study_label = match["study_prefix"] or match["study_suffix"]
        cohort_study = (
            _STUDIES.get(study_label.lower(), study_label) if study_label else default_study
        )
        population = (match["population_prefix"] or match["population_suffix"] or "ALL").upper()
        start, end = match.span("measure")
        field_names = (
            match[0][:start]
            + (name if match["measure"].isupper() else name.lower())
            + match[0][end:]
            for name in ("AF", "AC", "AN")
        )
        frequency, count, number = (name if name in fields else None for name in field_names)
        if frequency or (count and number):
            cohorts[cohort_study, population] = CohortFields(
                cohort_study, population, frequency, count, number
            )
    # ExAC's plain AC and AN include the genotypes that failed its quality filters.
    for cohort_study, population in [key for key in cohorts if key[1] == "ADJ"]:
        cohorts[cohort_study, "ALL"] = cohorts.pop((cohort_study, population))._replace(
            population="ALL"
        )
    return list(cohorts.values())


def build_frequencies(
    rows: pl.DataFrame, cohorts: Sequence[CohortFields], extract_field: Callable[[str], pl.Expr]
) -> pl.DataFrame:
    """Build `Frequency` records. `extract_field(name)` is a field's value for the row's allele.

    The names of studies and populations are encoded.
    """

    def read_field(field: str | None, column: str) -> pl.Expr:
        value = extract_field(field) if field else pl.lit(None)
        return value.cast(_SCHEMA[column], strict=False).alias(column)

    count_ratio = pl.col("allele_count") / pl.col("allele_number")
    frames = [
        rows.lazy()
        .select(
            "key",
            *(read_field(getattr(cohort, column), column) for column in _VALUE_COLUMNS),
            cohort=pl.lit(index, pl.UInt32),
        )
        .with_columns(pl.coalesce("frequency", count_ratio))
        .filter(_IS_VALID)
        for index, cohort in enumerate(cohorts)
    ]
    if not frames:
        return _build_empty_frame(rows).collect()
    records = pl.concat(frames, rechunk=True).collect(engine="in-memory")
    names = pl.DataFrame(
        [c[:2] for c in cohorts], dict.fromkeys(("study", "population"), pl.String), orient="row"
    )
    names = names.with_columns(upstream=get_upstream_database(pl.col("study")))
    names = names.cast(create_categorical_dtype())[records["cohort"]]
    records = records.hstack(names).select(_SCHEMA.names())
    has_duplicates = rows["key"].n_unique() < rows.height or len(
        {cohort[:2] for cohort in cohorts}
    ) < len(cohorts)
    return records.unique(maintain_order=True) if has_duplicates else records


def build_dbsnp_frequencies(rows: pl.DataFrame, fields: Sequence[str]) -> pl.DataFrame:
    """Build `Frequency` records from FREQ=study:REF,ALT,...|study:..., or legacy CAF and TOPMED."""
    lists = (
        vcf.extract_info(name, number=".")
        if name == "FREQ"
        else f"{name}:" + vcf.extract_info(name, number=".")
        for name in fields
    )
    entry = pl.col("entry").str.splitn(":", 2).struct
    study = entry[0].str.to_lowercase().replace_strict(_STUDIES, default=entry[0])
    joined = pl.concat_str(lists, separator="|", ignore_nulls=True)
    records = (
        rows.lazy()
        .select("key", "allele", "alts", entry=joined.str.split("|"))
        .explode("entry")
        .select(
            "key",
            study=study,
            population=pl.lit("ALL"),
            frequency=vcf.select_allele_value(entry[1], "R").cast(pl.Float64, strict=False),
        )
    )
    return (
        pl.concat([_build_empty_frame(rows), records], how="diagonal")
        .filter(_IS_VALID)
        .with_columns(upstream=get_upstream_database(pl.col("study")))
        .unique(maintain_order=True)
        .collect(engine="in-memory")
    )


def _build_empty_frame(rows: pl.DataFrame) -> pl.LazyFrame:
    return pl.LazyFrame(schema=_SCHEMA | {"key": rows.schema["key"]})


def get_upstream_database(study: pl.Expr) -> pl.Expr:
    return study.str.to_lowercase().str.replace(" ", "").str.extract("^(gnomad|1000genomes|exac)")
