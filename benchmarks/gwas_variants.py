"""Fit the `gwas` rule set on fine-mapped UK Biobank signals, and report its accuracy.

    python benchmarks/gwas_variants.py DATA_DIR               print the cross-validated figures
    python benchmarks/gwas_variants.py DATA_DIR --fit         also rewrite gwas.rules
    python benchmarks/gwas_variants.py DATA_DIR --tables OUT  write the sets as table sources

DATA_DIR holds variant_ukb/. With --tables, a set is ranked by:

    varweigh rank OUT/matched/variants.tsv --config OUT/matched/config.toml --rules gwas
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from varweigh import rules
from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.tasks.calibrate import build_sample
from varweigh.mediator.tasks.labelled import Labels
from varweigh.scoring.training.calibration import Sample, cross_validate, fit_weights
from varweigh.scoring.training.conditional import compute_group_metrics, compute_group_probability
from varweigh.scoring.training.metrics import RocCurve

SETS = ("matched", "unresolved_sets")
RULES_PATH = Path(rules.__file__).parent / "sets" / "gwas.rules"
FORMS_TRIED = 5
"""Three exploratory regressions on the obtainable columns, and two forms of the rule set."""
FIXED_RULES = ("truncating", "splice_region", "other_element", "conserved_element")
INITIAL_POINTS = {"missense": 2.0}
"""A missense change is also in a coding exon, and only the stronger finding counts."""
RESAMPLES = 1000
PROBABILITY_BREAKS = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 1)
ALLELE = ("chrom", "pos", "ref", "alt")


def read_set(data_directory: Path, name: str) -> pl.DataFrame:
    path = data_directory / "variant_ukb" / f"{name}.tsv.gz"
    return pl.read_csv(path, separator="\t", infer_schema_length=None, null_values=["NA", "."])


def build_records(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return the obtainable columns of `rows` as records, by entity."""
    region, ccre = pl.col("region_class"), pl.col("ccre")

    def select_records(condition: pl.Expr, **fields: pl.Expr | str) -> pl.DataFrame:
        values = {k: pl.lit(v) if isinstance(v, str) else v for k, v in fields.items()}
        return rows.filter(condition).select(*ALLELE, **values)

    # The sets do not name the genes, or distinguish the two UTRs.
    terms = {
        "missense_variant": pl.col("coding_list") == 1,
        "coding_sequence_variant": (region == "CDS") | (pl.col("Coding") == 1),
        "splice_region_variant": (region == "SpliceSite") | (pl.col("SpliceSite") == 1),
        "3_prime_UTR_variant": region == "UTR",
        "intron_variant": region == "OtherIntron",
    }
    kinds = {
        "promoter": (region == "TSS-500bp") | ccre.str.contains("PLS"),
        "enhancer": ccre.str.contains("ELS"),
        "ctcf_site": ccre.str.contains("CTCF-only"),
    }
    elements = [
        *(select_records(condition, kind=kind) for kind, condition in kinds.items()),
        select_records(region == "ABC", kind="enhancer", assay="ABC", feature="ABC"),
        select_records(
            pl.col("blood_atac_count") > 0,
            kind="open_chromatin",
            tissue=pl.col("blood_atac_cells").str.split(","),
        ).explode("tissue"),
    ]
    predictions = [
        select_records(pl.col(method).is_not_null(), method=method, score=pl.col(method) * 1.0)
        for method in ("tss_distance", "phastcons_element")
    ]
    return {
        "Consequence": pl.concat(select_records(test, term=term) for term, test in terms.items()),
        "RegulatoryFeature": pl.concat(elements, how="diagonal"),
        "Prediction": pl.concat(predictions),
        "Qtl": select_records(
            pl.col("blood_eqtl_p").is_not_null(),
            gene="UNKNOWN",
            tissue="whole blood",
            p_value=pl.col("blood_eqtl_p"),
            lead=pl.col("blood_eqtl_lead") == 1,
        ),
    }


def write_tables(rows: pl.DataFrame, output_directory: Path) -> None:
    """Write `rows` as variants.tsv, one table per entity, and their config.toml."""
    output_directory.mkdir(parents=True, exist_ok=True)
    # In `matched`, the PIP defines the label, and the column `pip` is absent.
    variants = rows.select(*ALLELE, pl.col("^(label|pip)$"), credible_set="locus")
    variants.write_csv(output_directory / "variants.tsv", separator="\t")
    config = ['assembly = "GRCh38"']
    for entity, records in build_records(rows).items():
        path = output_directory / f"{entity}.tsv"
        records.unique(maintain_order=True).write_csv(path, separator="\t")
        columns = ", ".join(f'{name} = "{name}"' for name in records.columns)
        config.append(
            f'[sources.{entity.lower()}]\nkind = "table"\npath = "{path.name}"\n'
            f'gives = "{entity}"\ncolumns = {{ {columns} }}'
        )
    (output_directory / "config.toml").write_text("\n\n".join(config) + "\n")


def load_sample(rows: pl.DataFrame) -> tuple[rules.RuleSet, Sample]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_tables(rows, directory)
        labels = Labels(directory / "variants.tsv", group="credible_set")
        mediator = Mediator(directory / "config.toml", offline=True)
        rule_set, sample, _ = run_blocking(build_sample(mediator, labels, "gwas"))
    return rule_set, sample


def reset_fitted_weights(sample: Sample) -> Sample:
    """Return `sample` with neutral weights, so that no fold inherits a fit to its test set."""
    scheme = sample.derivation.scheme
    weighings = tuple(
        rule.model_copy(update={"points": INITIAL_POINTS.get(rule.rule, 1.0)})
        if rule.points and rule.rule not in FIXED_RULES
        else rule
        for rule in scheme.weighings
    )
    scheme = scheme.model_copy(update={"weighings": weighings})
    return replace(sample, derivation=replace(sample.derivation, scheme=scheme))


def add_polyfun_prior(scores: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the peer's score, for comparison only."""
    variant = pl.concat_str(pl.col("chrom").str.strip_prefix("chr"), *ALLELE[1:], separator=":")
    priors = rows.select("polyfun_prior", variant=variant).unique("variant")
    return scores.join(priors, on="variant", how="left").sort("group", "variant")


def print_comparison(
    names: list[str], compute_metric: Callable[[str, np.ndarray], float], group_count: int
) -> None:
    """Print each metric and its difference from the first, with a paired bootstrap over groups."""
    draws = np.random.default_rng(0).multinomial(
        group_count, np.full(group_count, 1 / group_count), RESAMPLES
    )
    multiplicities = np.vstack([np.ones(group_count), draws])
    metrics = {name: np.array([compute_metric(name, m) for m in multiplicities]) for name in names}

    def format_interval(values: np.ndarray) -> str:
        low, high = np.percentile(values[1:], (2.5, 97.5))
        return f"{values[0]:.3f} ({low:.3f} to {high:.3f})"

    for name, values in metrics.items():
        difference = format_interval(metrics[names[0]] - values)
        suffix = "" if name == names[0] else f"; gwas minus this: {difference}"
        print(f"  {name:20}{format_interval(values)}{suffix}")


def print_matched(rows: pl.DataFrame) -> None:
    group = rows["group"].rank("dense").to_numpy() - 1
    label = rows["label"].to_numpy()
    scores = {"gwas": rows["score"], "PolyFun": rows["polyfun_prior"].fill_null(-1)}
    ranks = {name: score.rank("dense", descending=True) for name, score in scores.items()}

    def compute_auprc(name: str, multiplicities: np.ndarray) -> float:
        rank, weight = ranks[name].to_numpy(), multiplicities[group]
        counts = np.array([np.bincount(rank, weight * is_class) for is_class in (label, ~label)])
        is_used = np.r_[True, counts.sum(axis=0)[1:] > 0]
        return RocCurve(*counts[:, is_used].cumsum(axis=1)).auprc

    print(f"variant_ukb/matched: AUPRC, {label.sum():,} positives of {rows.height:,}")
    print_comparison(list(scores), compute_auprc, group.max() + 1)


def print_unresolved(rows: pl.DataFrame) -> None:
    probabilities = {
        "gwas": pl.col("probability"),
        "PIP alone": compute_group_probability(pl.lit(0.0)),
        "PIP x PolyFun": pl.col("posterior") * pl.col("polyfun_prior").fill_null(0).clip(1e-12),
    }
    scored = {name: rows.with_columns(probability=p) for name, p in probabilities.items()}
    metrics = {name: compute_group_metrics(frame) for name, frame in scored.items()}
    group_count = rows["group"].n_unique()
    for column, names in (("top_1", list(metrics)), ("log_loss", ["gwas", "PIP alone"])):
        print(f"variant_ukb/unresolved_sets: {column}, {group_count} sets")
        values = {name: metrics[name][column].to_numpy() for name in names}
        print_comparison(names, lambda name, m, v=values: v[name] @ m / group_count, group_count)
    print("Calibration of the functional posterior: alleles, mean predicted, observed")
    bins = rows.group_by(bin=pl.Series(np.digitize(rows["probability"], PROBABILITY_BREAKS) - 1))
    for index, count, predicted, observed in (
        bins.agg(pl.len(), pl.mean("probability", "label")).sort("bin").iter_rows()
    ):
        name = "{} to {}".format(*PROBABILITY_BREAKS[index : index + 2])
        error = 1.96 * (observed * (1 - observed) / count) ** 0.5
        print(f"  {name:14}{count:6}  {predicted:.3f}  {observed:.3f} +/- {error:.3f}")


def print_report(data_directory: Path, should_fit: bool = False) -> None:
    """Print the figures of both sets, each chromosome scored by a fit to the others."""
    sets = [read_set(data_directory, name) for name in SETS]
    rule_sets, samples = zip(*map(load_sample, sets), strict=True)
    samples = tuple(map(reset_fitted_weights, samples))
    held_out = cross_validate(samples, FIXED_RULES, folds=sets[0]["chrom"].n_unique())
    matched, unresolved = map(add_polyfun_prior, held_out, sets, strict=True)
    print(f"Cross-validated by chromosome, with 95% intervals. Model forms tried: {FORMS_TRIED}.")
    print_matched(matched)
    print_unresolved(unresolved)
    if should_fit:
        weighings = fit_weights(samples, FIXED_RULES).weighings
        fitted = [rule for rule in weighings if (rule.because or "").startswith("Fitted")]
        RULES_PATH.write_text(rules.reweigh(rule_sets[0], fitted))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--tables", type=Path)
    arguments = parser.parse_args()
    if arguments.tables:
        for name in SETS:
            write_tables(read_set(arguments.data_directory, name), arguments.tables / name)
    else:
        print_report(arguments.data_directory, arguments.fit)


if __name__ == "__main__":
    main()
