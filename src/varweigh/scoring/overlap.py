"""Evidence deduplication: copies merge into one unit, and dependent units into one term."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import polars as pl

from varweigh.errors import InputError
from varweigh.scoring.likelihoods import Calibration, Claim, Joint

CLAIM_KEY = ("claim", "gene", "partner")
_NAMES = pl.List(pl.String)
REPORT_SCHEMA = pl.Schema(
    dict.fromkeys(CLAIM_KEY, pl.String())
    | {
        "sources": _NAMES,
        "database": pl.String,  # that made the record: its upstream, or else its source
        "accession": pl.String,
        "publication": pl.String,
        "imports": _NAMES,  # the databases that its sources hold data from
        "marks": _NAMES,  # other identifiers that a copy would share
        "weight": pl.Float64,
    }
)


def assign_units(reports: pl.DataFrame) -> pl.DataFrame:
    """Add to `reports` the evidence `unit` and, in `unit_by`, the criterion that assigned it.

    A publication is a unit. An uncited report is not provably new, so it joins a report of the
    same claim with its accession, or else with its lineage; failing that, its database is the
    unit. Publications are never merged, so one review cannot link many studies.
    """
    uncited, row = pl.col("publication").is_null(), pl.col("row")
    unit = pl.coalesce("publication", "database:" + pl.col("database"))
    # A copy joins the first report that it may be a copy of, so the strongest originals go first.
    order = (uncited, pl.col("imports").list.len(), -pl.col("weight"), "unit", "accession")
    rows = reports.with_columns(unit=unit).sort(order).with_row_index("row")
    # IMEx partners share their accessions; any other database's are its own.
    issuer = pl.when(pl.col("accession").str.starts_with("IM-")).then(pl.lit("imex"))
    accession = issuer.otherwise("database") + ":" + pl.col("accession")
    lineage = pl.concat_list("database", "sources", "imports", pl.col("marks").fill_null([]))
    accession_match = pl.when(uncited & accession.is_not_null()).then(
        row.min().over(*CLAIM_KEY, accession)
    )
    rows = rows.with_columns(twin=accession_match.otherwise(row))
    first_linked = _find_first_linked_rows(rows, pl.concat_list(lineage, accession))
    # The report with its accession takes precedence over others of its lineage.
    original = first_linked.gather(rows["twin"])
    reason = (
        pl.when(~uncited)
        .then(pl.lit("publication"))
        .when(pl.col("twin") != row)
        .then(pl.lit("accession"))
        .when(row != original)
        .then(pl.lit("lineage"))
        .otherwise(pl.lit("database"))
    )
    return rows.with_columns(pl.col("unit").gather(original), unit_by=reason).drop("row", "twin")


def _find_first_linked_rows(rows: pl.DataFrame, marks: pl.Expr) -> pl.Series:
    """Return, for each uncited row, the first row of its claim connected by shared `marks`."""
    first, uncited = rows["row"], rows["publication"].is_null()
    if not uncited.any():
        return first
    marked = rows.select("row", *CLAIM_KEY, mark=marks).explode("mark").drop_nulls("mark")
    marked = marked.with_row_index().select("row", group=pl.min("index").over(*CLAIM_KEY, "mark"))
    while True:
        minima = marked.with_columns(first=first.gather(marked["row"]))
        minima = (
            minima.select("row", pl.min("first").over("group")).group_by("row").min().sort("row")
        )
        earlier = minima["first"].zip_with(uncited, first)
        if earlier.equals(first):
            return first
        first = earlier


def select_calibrated_ratio(calibration: Calibration) -> pl.Expr:
    """Return a report's calibrated likelihood ratio: the one nearest 1 if its sources differ."""
    ratios = sorted(calibration.ratio, key=lambda ratio: abs(math.log(ratio.value)))
    candidates = (pl.when(_is_reported_by(r.source, r.claim)).then(r.value) for r in ratios)
    return pl.coalesce(*candidates, pl.lit(None, pl.Float64))


def _is_reported_by(source: str, claim: Claim) -> pl.Expr:
    return (pl.col("claim") == claim) & pl.col("sources").list.contains(source)


def aggregate_units(reports: pl.DataFrame, default: float, joint: Iterable[Joint]) -> pl.DataFrame:
    """Return one row per unit of `reports`, which have `unit` and `ratio` (null: `default`).

    `log_ratio` is the unit's contribution to its claim's score: `weight * ln(ratio)`.
    """
    is_calibrated = pl.col("ratio").is_not_null()
    units = (
        reports.sort(is_calibrated, "weight", -pl.col("ratio").log().abs(), "ratio")
        .group_by(*CLAIM_KEY, "unit")
        .agg(
            pl.col("sources").explode().unique().sort(),
            pl.last("weight", "ratio"),
            databases=pl.col("database").unique().sort(),
            reports=pl.col("sources").list.len().sum(),
        )
        .with_columns(pl.col("ratio").fill_null(default), calibrated=is_calibrated, counted=True)
        .with_columns(
            log_ratio=pl.col("weight") * pl.col("ratio").log(), note=pl.lit(None, pl.String)
        )
    )
    for table in joint:
        units = _apply_joint_table(units, table)
    return units.sort(*CLAIM_KEY, -pl.col("log_ratio").abs(), "unit")


def _apply_joint_table(units: pl.DataFrame, joint: Joint) -> pl.DataFrame:
    """Merge the units of the two sources of `joint` into one term per claim."""
    first, second = (_is_reported_by(source, joint.claim) for source in joint.sources)
    covered = (first | second) & pl.col("note").is_null()
    weight = pl.col("weight")
    joint_units = units.filter(covered).sort(-weight, -(first & second).cast(int), "unit")
    is_strongest = pl.int_range(pl.len()).over(CLAIM_KEY) == 0
    # The strongest unit represents one source, and the strongest remaining unit the other.
    is_complementary = (second & first.first().over(CLAIM_KEY)) | (
        first & second.first().over(CLAIM_KEY)
    )
    shared = (
        pl.when(~is_strongest & is_complementary).then(weight).max().over(CLAIM_KEY).fill_null(0.0)
    )
    first_ratio, second_ratio = joint.marginals
    conservative_ratio = min(first_ratio, second_ratio, key=lambda ratio: abs(math.log(ratio)))
    marginal_ratio = (
        pl.when(first & second)
        .then(conservative_ratio)
        .when(first)
        .then(first_ratio)
        .otherwise(second_ratio)
    )
    term = shared * math.log(joint.ratio) + (weight - shared) * marginal_ratio.log()
    names = " and ".join(joint.sources)
    joint_units = joint_units.with_columns(
        ratio=pl.when(shared > 0).then(joint.ratio).otherwise(marginal_ratio),
        log_ratio=pl.when(is_strongest).then(term).otherwise(0.0),
        calibrated=True,
        counted=is_strongest,
        note=pl.when(is_strongest)
        .then(pl.lit(f"ratio from the joint table of {names}"))
        .otherwise(pl.lit(f"within the joint term of {names}")),
    )
    return pl.concat([units.filter(~covered), joint_units])


def compute_inclusion_probability(baseline: float, score: pl.Expr, kappa: float = 1.0) -> pl.Expr:
    """Return P such that `logit(P) = logit(baseline) + kappa * score`."""
    if not 0 < baseline < 1:
        raise InputError(f"The prior probability must be between 0 and 1, got {baseline}.")
    return 1 / (1 + (1 - baseline) / baseline * (-kappa * score).exp())


@dataclass(frozen=True)
class Report:
    """One source's report of a claim, with its calibrated likelihood ratio."""

    source: str
    ratio: float | None = None
    """Optional for a source in a joint table."""
    publication: str | None = None
    accession: str | None = None
    upstream: str | None = None
    """The database that it was copied from."""
    claim: Claim = "physical"
    weight: float = 1.0
    """Confidence times relevance, which tempers the ratio."""


@dataclass(frozen=True)
class CombinedEvidence:
    probability: float
    ratio: float
    """The likelihood ratio of all reports together."""
    units: pl.DataFrame


def combine(
    prior: float, reports: Iterable[Report], joint: Iterable[Joint] = ()
) -> CombinedEvidence:
    """Bayes' rule over reports of one claim. Units are independent unless `joint` says otherwise.

    >>> twice = [Report(source, 5, publication="pmid:1") for source in ("one", "other")]
    >>> round(combine(0.2, twice).probability, 4)
    0.5556
    """
    reports, tables = list(reports), Calibration(joint=tuple(joint))
    if len(claims := sorted({report.claim for report in reports})) > 1:
        raise InputError(f"{' and '.join(claims)} are different claims. Combine each by itself.")
    for report in reports:
        in_table = (report.source, report.claim) in tables.list_calibrated_pairs()
        if not (in_table if report.ratio is None else 0 < report.ratio < math.inf):
            raise InputError(f"{report.source} needs a likelihood ratio above 0, or a joint table.")
        if not 0 <= report.weight <= 1:
            raise InputError(f"weight of {report.source} must be from 0 to 1, got {report.weight}.")
    rows = [
        asdict(report)
        | {"sources": [report.source], "database": report.upstream or report.source, "imports": []}
        for report in reports
    ]
    frame = pl.DataFrame(rows, schema={**REPORT_SCHEMA, "ratio": pl.Float64})
    units = aggregate_units(assign_units(frame), 1.0, tables.joint).drop("gene", "partner")
    score = pl.sum("log_ratio")
    probability, ratio = units.select(
        p=compute_inclusion_probability(prior, score), ratio=score.exp()
    ).row(0)
    return CombinedEvidence(probability, ratio, units)
