"""Accuracy of the ranking of genes at association signals.

    python benchmarks/gwas.py DATA_DIR --scores OUT_DIR    # locus, gene and score; reads no label
    python benchmarks/gwas.py DATA_DIR --report            # cross-validated by chromosome
    python benchmarks/gwas.py DATA_DIR --fit FILE          # the rules, refitted on every locus

DATA_DIR has one directory for each gene set. docs/accuracy.md describes them.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from gwas_gene_fit import fit_strengths
from gwas_gene_sets import GENE_SETS, GeneSet, load_gene_set, read_labels

from varweigh.mediator.study.association.signal_genes import SignalGeneRanking
from varweigh.rules import RuleSet, derive, load_rules, parse_rules, reweigh
from varweigh.scoring.context import Context

REPORTED_GROUPS = {name: (name,) for name in GENE_SETS} | {
    "gene_exome + gene_curated": ("gene_exome", "gene_curated")
}
BOOTSTRAP_COUNT = 2_000
PROBABILITY_BREAKS = (0.05, 0.2, 0.4, 0.6, 0.8)
LOCUS_KEY = ("set", "locus")


def rank_genes(gene_set: GeneSet, rules: RuleSet) -> SignalGeneRanking:
    derivation = derive(rules, gene_set.graph)
    return SignalGeneRanking(gene_set.alleles, gene_set.graph, derivation, Context())


def score_candidates(gene_set: GeneSet, rules: RuleSet) -> pl.DataFrame:
    """Return the candidates with `score` and `probability`, which are 0 without a path."""
    rows = rank_genes(gene_set, rules).rows.select("gene", "score", "probability", number="locus")
    scores = gene_set.candidates.join(
        rows, on=["number", "gene"], how="left", maintain_order="left"
    )
    return scores.with_columns(pl.col("score", "probability").fill_null(0.0))


def select_chromosome(gene_set: GeneSet, chrom: str) -> GeneSet:
    candidates = gene_set.candidates.filter(chrom=chrom)
    alleles = gene_set.alleles.filter(pl.col("locus").is_in(candidates["number"].implode()))
    return replace(gene_set, candidates=candidates, alleles=alleles)


class Trainer:
    def __init__(self, directory: Path, gene_sets: dict[str, GeneSet], rules: RuleSet) -> None:
        self.rules = rules
        links, candidates = [], []
        for name, gene_set in gene_sets.items():
            rows = gene_set.candidates.with_columns(set=pl.lit(name))
            candidates.append(rows.join(read_labels(directory / name), on=["locus", "gene"]))
            counted = rank_genes(gene_set, rules).links.filter("counted")
            counted = counted.select("gene", "rule", "value", "reliability", number="locus")
            links.append(rows.join(counted, on=["number", "gene"]))
        self.links, self.candidates = pl.concat(links), pl.concat(candidates)

    def fit_rules(self, excluded_chrom: str | None = None) -> RuleSet:
        """Refit the rules whose reason starts with 'Fitted', without `excluded_chrom`."""
        weighings = [w for w in self.rules.scheme.weighings if (w.because or "")[:6] == "Fitted"]
        candidates = self.candidates.filter(pl.col("chrom").ne_missing(excluded_chrom))
        return parse_rules(reweigh(self.rules, fit_strengths(weighings, self.links, candidates)))


def score_held_out_chromosomes(trainer: Trainer, gene_sets: dict[str, GeneSet]) -> pl.DataFrame:
    """Score each chromosome with the strengths that were fitted on the others."""
    frames = []
    for chrom in trainer.candidates["chrom"].unique().sort():
        rules = trainer.fit_rules(chrom)
        for name, gene_set in gene_sets.items():
            subset = select_chromosome(gene_set, chrom)
            if subset.candidates.height:
                frames.append(score_candidates(subset, rules).with_columns(set=pl.lit(name)))
    distances = pl.concat(
        gene_set.graph["Proximity"]
        .join(gene_set.alleles, on="variant")
        .select("gene", "distance", number="locus", set=pl.lit(name))
        for name, gene_set in gene_sets.items()
    )
    rows = pl.concat(frames).join(trainer.candidates, on=[*LOCUS_KEY, "gene"])
    return rows.join(distances, on=["set", "number", "gene"], how="left")


def compute_hits(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each locus's top-1 credit by score and by distance. Tied genes share it."""
    label, score, distance = pl.col("label"), pl.col("score"), pl.col("distance")
    rows = rows.filter("is_evaluated").filter(label.max().over(LOCUS_KEY) > 0)
    return rows.group_by(LOCUS_KEY).agg(
        gene=pl.col("gene").filter(label > 0).min(),
        model=label.filter(score == score.max()).mean(),
        nearest=label.filter(distance == distance.min()).mean(),
    )


def format_estimate(hits: pl.DataFrame, value: pl.Expr) -> str:
    """Format the mean of `value`, with a 95% bootstrap interval over causal genes."""
    genes = hits.group_by("gene").agg(total=value.sum(), count=pl.len()).sort("gene")
    totals, counts = genes["total"].to_numpy(), genes["count"].to_numpy()
    samples = np.random.default_rng(0).integers(len(totals), size=(BOOTSTRAP_COUNT, len(totals)))
    low, high = np.quantile(totals[samples].sum(1) / counts[samples].sum(1), [0.025, 0.975])
    return f"{totals.sum() / counts.sum():.3f} ({low:.2f} to {high:.2f})"


def print_report(rows: pl.DataFrame) -> None:
    hits, model, nearest = compute_hits(rows), pl.col("model"), pl.col("nearest")
    print("| Set | Loci | Top-1 | Nearest gene | Difference |\n|---|---|---|---|---|")
    for title, names in REPORTED_GROUPS.items():
        if (group := hits.filter(pl.col("set").is_in(names))).height:
            estimates = (format_estimate(group, v) for v in (model, nearest, model - nearest))
            print(f"| {title} | {group.height:,} | {' | '.join(estimates)} |")
    probability, label = pl.col("probability"), pl.col("label")
    bins = (
        rows.group_by(bin=pl.sum_horizontal(probability > limit for limit in PROBABILITY_BREAKS))
        .agg(pl.len(), probability.mean(), label.mean())
        .sort("bin")
    )
    print("\n| Genes | Mean probability | Fraction causal |\n|---|---|---|")
    for _, count, predicted, observed in bins.rows():
        print(f"| {count:,} | {predicted:.3f} | {observed:.3f} |")
    positives = rows.filter(label > 0).group_by(LOCUS_KEY).agg(probability.sum().clip(1e-6))
    print(f"\nLog loss per locus: {-positives['probability'].log().mean():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIR")
    parser.add_argument("--scores", type=Path, metavar="OUT_DIR")
    parser.add_argument("--report", action="store_true")
    parser.add_argument("--fit", type=Path, metavar="FILE")
    parser.add_argument("--rules", default="genes", metavar="NAME|FILE")
    arguments = parser.parse_args()
    directory, rules = arguments.data_directory, load_rules(arguments.rules)
    if not (arguments.scores or arguments.report or arguments.fit):
        parser.error("pass --scores, --report or --fit")
    names = [name for name in GENE_SETS if (directory / name).is_dir()]
    if not names:
        parser.error(f"{directory} has none of the directories {', '.join(GENE_SETS)}")
    gene_sets = {name: load_gene_set(directory / name) for name in names}
    if arguments.scores:
        arguments.scores.mkdir(parents=True, exist_ok=True)
        for name, gene_set in gene_sets.items():
            scores = score_candidates(gene_set, rules).select("locus", "gene", "score")
            scores.write_csv(arguments.scores / f"{name}.tsv", separator="\t")
    if arguments.fit or arguments.report:
        trainer = Trainer(directory, gene_sets, rules)
        if arguments.fit:
            arguments.fit.write_text(trainer.fit_rules().text, encoding="utf-8")
        if arguments.report:
            print_report(score_held_out_chromosomes(trainer, gene_sets))
    if arguments.report and (directory / "variant_ukb").is_dir():
        import gwas_variants

        print()
        gwas_variants.print_report(directory)


if __name__ == "__main__":
    main()
