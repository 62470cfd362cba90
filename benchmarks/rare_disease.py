"""The rank of the causal gene when each solved case is added to a healthy exome.

    python benchmarks/rare_disease.py DATA_DIRECTORY [--rules FILE]

The directory holds hpo/, genes/, cases/cases.tsv.gz and exome/na12878.vep107.grch38.vcf.gz.
An allele's score depends on no other allele, so the exome and the cases' alleles are each ranked
once. The product's own functions then build and score every case's candidates.
"""

import argparse
import gzip
import hashlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize

from varweigh import Mediator, Result
from varweigh.genomics.inheritance import Person
from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.study.family.calls import Family
from varweigh.mediator.study.family.segregation import IS_POLYMORPHISM, Segregation
from varweigh.mediator.study.rare_disease.candidate_genotypes import build_genotypes
from varweigh.mediator.study.rare_disease.candidate_scoring import ScoredCandidates
from varweigh.mediator.study.rare_disease.phenotype_terms import resolve_terms
from varweigh.rules import RuleSet, load_rules
from varweigh.scoring.candidates import add_diseases
from varweigh.scoring.evidence import ODDS_PER_POINT

SAMPLE = "NA12878"
MATCH_COLUMNS = ("log_ratio", "term_count", "coverage")
MIN_COMPETITOR_SCORE = -6
"""The exome's alleles at or below this score, most of them common, are left out to save time."""
FITTED_RULES = ("phenotype_match", "phenotype_coverage")
"""No allele rule is fitted: the added alleles have no scores, no frequency and perfect calls."""
CURVE_POINTS = pl.col("^.* at .*$")
RIDGE_PENALTY = 0.05
NEW_DISEASE_WEIGHT = 0.15
"""Papers favour new diseases. This weight makes them about a fifth of the fitted cases."""
FOLD_COUNT, FITTED_GENE_COUNT, BATCH_SIZE = 5, 40, 100
CALLS = {"homozygous": "1/1", "heterozygous": "0/1", "hemizygous": "1"}
TERMS_BY_PATTERN = {
    r"p\..*fs": "frameshift_variant",
    r"p\..*ext": "stop_lost",
    r"p\.\(?Met1\D": "start_lost",
    r"p\..*Ter": "stop_gained",
    r"p\..*=": "synonymous_variant",
    r"p\..*del": "inframe_deletion",
    r"p\..*(ins|dup)": "inframe_insertion",
    r"p\.\(?[A-Z]": "missense_variant",
    r"c\..*\d\+[12]\D": "splice_donor_variant",
    r"c\..*\d-[12]\D": "splice_acceptor_variant",
    r"c\..*\d[+-][3-8]\D": "splice_region_variant",
    r"c\..*\d[+-]\d": "intron_variant",
    r"c\.-": "5_prime_UTR_variant",
    r"c\.\*": "3_prime_UTR_variant",
    r"c\.[123][ACGTd_]": "start_lost",
    r"n\.": "non_coding_transcript_exon_variant",
    "": "coding_sequence_variant",
}


def read_cases(directory: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the cases, and one row for each of their alleles."""
    cases = pl.read_csv(directory / "cases/cases.tsv.gz", separator="\t").with_row_index("case")
    columns = ("variants", "hgvs_c", "hgvs_p")
    alleles = cases.select("case", "gene", pl.col(columns).str.split(",")).explode(columns)
    return cases, alleles.with_columns(
        input=pl.col("variants").str.extract(r"^(?:chr)?(.*):"),
        call=pl.col("variants").str.extract(r"(\w+)$").replace_strict(CALLS),
    )


def write_vcfs(directory: Path, alleles: pl.DataFrame, output_directory: Path) -> list[Path]:
    """Write the exome without predictor scores, and the cases' alleles under the same header."""
    with gzip.open(directory / "exome/na12878.vep107.grch38.vcf.gz", "rt") as stream:
        lines = stream.read().splitlines()
    header = [line for line in lines if line.startswith("#")]
    exome, added = [], []
    for line in lines[len(header) :]:
        cells = line.split("\t")
        info = [field for field in cells[7].split(";") if not field.startswith("CADD")]
        # SIFT, PolyPhen and REVEL are the last three fields of each CSQ entry.
        cells[7] = re.sub(r"(\|[^|,;]*){3}(?=[,;]|$)", "|||", ";".join(info)) or "."
        exome.append("\t".join(cells))
    for row in alleles.unique("input", maintain_order=True).iter_rows(named=True):
        chrom, pos, ref, alt = row["input"].split(":")
        hgvs = f"{row['hgvs_c']} {row['hgvs_p']}"
        term = next(term for pattern, term in TERMS_BY_PATTERN.items() if re.search(pattern, hgvs))
        allele = (alt[1:] or "-") if len(ref) != len(alt) and ref[0] == alt[0] else alt
        names = f"{row['hgvs_c']}|{row['hgvs_p'].strip('.').replace('=', '%3D')}"
        gene = row["gene"]
        info = f"CSQ={allele}|{term}||{gene}||{gene}|Transcript|protein_coding|{names}|||"
        added.append("\t".join((f"chr{chrom}", pos, ".", ref, alt, ".", ".", info, "GT", "0/1")))
    paths = [output_directory / "exome.vcf", output_directory / "cases.vcf"]
    for path, records in zip(paths, (exome, added), strict=True):
        path.write_text("\n".join([*header, *records, ""]))
    return paths


def open_mediator(directory: Path) -> Mediator:
    files = ("hp.obo.gz", "phenotype.hpoa.gz", "genes_to_phenotype.txt.gz")
    hpo = {
        key: str(directory / "hpo" / name)
        for key, name in zip(("ontology", "annotations", "genes"), files, strict=True)
    }
    hgnc = {"kind": "hgnc", "path": str(directory / "genes/hgnc_complete_set.txt.gz")}
    return Mediator({"sources": {"hpo": {"kind": "hpo", **hpo}, "hgnc": hgnc}}, local=True)


def get_gene_alleles(result: Result) -> pl.DataFrame:
    """Return each scored allele once for each gene that it is a candidate for."""
    return result.study_stage.gene_alleles.drop_nulls("score")


def build_causal_genotypes(alleles: pl.DataFrame, exome: Result, added: Result) -> pl.DataFrame:
    """Return the genotypes in each case's causal gene, the exome's own alleles included."""
    ids = added.entries.select(
        "variant", input=pl.col("input").str.replace("^chr", "")
    ).drop_nulls()
    spiked = alleles.join(ids, on="input").select("case", "variant", "call")
    spiked = spiked.join(get_gene_alleles(added), on="variant")
    own = (
        spiked.select("case", "gene")
        .unique()
        .join(get_gene_alleles(exome), on="gene")
        .join(exome.family.to_rows(), on="variant")
        .join(spiked, on=["case", "variant"], how="anti")
    )
    # A suffix on each id keeps the cases apart within one family.
    rows = pl.concat([own, spiked], how="diagonal").with_columns(
        variant=pl.format("{}#{}", "variant", "case"),
        gene=pl.format("{}#{}", "gene", "case"),
        sample=pl.lit(SAMPLE),
    )
    rows = rows.unique("variant").sort("variant")
    family = Family.from_rows([Person(SAMPLE, affected=True)], rows, "GRCh38")
    segregation = Segregation(
        family, rows.filter(~IS_POLYMORPHISM).select("variant", "gene", "consequence", "score")
    )
    return build_genotypes(rows, segregation).with_columns(
        case=pl.col("gene").str.extract(r"#(\d+)").cast(pl.UInt32),
        gene=pl.col("gene").str.replace("#.*", ""),
        is_causal=True,
    )


def iter_candidates(
    directory: Path, cases: pl.DataFrame, alleles: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Yield the candidates of each batch of cases, with `case` and `is_causal`."""
    mediator = open_mediator(directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        paths = write_vcfs(directory, alleles, Path(temporary_directory))
        exome, added = (run_blocking(mediator.rank(path, hpo="Seizure")) for path in paths)
    links = pl.concat([exome.diseases.diseases, added.diseases.diseases])
    links = links.unique(["gene", "disease", "mode"], maintain_order=True)
    causal = add_diseases(build_causal_genotypes(alleles, exome, added), links)
    competitors = build_genotypes(get_gene_alleles(exome).drop_nulls("gene"), exome.segregation)
    competitors = competitors.filter(pl.col("allele_score") > MIN_COMPETITOR_SCORE)
    competitors = add_diseases(competitors, links).with_columns(is_causal=False)
    ontology = mediator.sources["hpo"].get_ontology()
    diseases = pl.concat([causal["disease"], competitors["disease"]]).unique()
    for batch in cases.iter_slices(BATCH_SIZE):
        matches = [
            ontology.match_diseases(resolve_terms(ontology, [terms])[0].terms, diseases)[
                0
            ].with_columns(case=pl.lit(case, pl.UInt32))
            for case, terms in batch.select("case", "observed").rows()
        ]
        causal_rows = causal.join(batch, on="case", how="semi")
        other_rows = batch.select("case").join(competitors, how="cross")
        other_rows = other_rows.join(causal_rows, on=["case", "gene"], how="anti")
        rows = pl.concat([causal_rows, other_rows], how="diagonal").drop(MATCH_COLUMNS)
        rows = rows.join(pl.concat(matches), on=["case", "disease"], how="left")
        yield rows.with_columns(pl.max("term_count").over("case"))


def score_candidates(candidates: pl.DataFrame, rule_set: RuleSet) -> pl.DataFrame:
    return candidates.with_columns(score=ScoredCandidates(candidates, rule_set).rows["score"])


def score_without_terms(candidates: pl.DataFrame, rule_set: RuleSet) -> pl.DataFrame:
    """Score each distinct candidate once: without phenotypes, the cases share the exome's."""
    rows = candidates.drop(MATCH_COLUMNS)
    rows = rows.with_columns(key=rows.drop("case").hash_rows())
    scores = score_candidates(rows.unique("key"), rule_set)
    return rows.join(scores.select("key", "score"), on="key")


def rank_causal_genes(scored: pl.DataFrame) -> pl.DataFrame:
    """Return `case rank`. The causal gene loses every tie."""
    genes = scored.group_by("case", "gene").agg(pl.max("score"), pl.first("is_causal"))
    causal_score = pl.col("score").filter("is_causal").max()
    ranks = genes.group_by("case").agg(rank=(pl.col("score") >= causal_score).sum())
    return ranks.filter(pl.col("rank") > 0)


def build_fitting_rows(scored: pl.DataFrame, rule_set: RuleSet) -> pl.DataFrame:
    """Return the candidates of each case's best and causal genes, for refitting `FITTED_RULES`.

    `score` omits those rules, and each column `RULE at X` is the weight of one point of a curve.
    """
    best_scores = scored.group_by("case", "gene").agg(pl.max("score"), pl.first("is_causal"))
    is_best = pl.col("score").rank("min", descending=True).over("case") <= FITTED_GENE_COUNT
    genes = best_scores.filter(is_best | pl.col("is_causal"))
    rows = scored.join(genes, on=["case", "gene"], how="semi")
    findings = ScoredCandidates(rows, rule_set).findings
    columns = {"score": rows["score"].to_numpy().copy()}
    for weight in (w for w in rule_set.scheme.weighings if w.rule in FITTED_RULES):
        fired = findings.filter(rule=weight.rule)
        indexes, knots = fired["index"].to_numpy(), [x for x, _ in weight.curve]
        columns["score"][indexes] -= fired["points"].to_numpy()
        for knot, unit_vector in zip(knots, np.eye(len(knots)), strict=True):
            column = columns[f"{weight.rule} at {knot:g}"] = np.zeros(rows.height)
            column[indexes] = np.interp(fired["value"].to_numpy(), knots, unit_vector)
    return rows.select("case", "gene", "is_causal").hstack(pl.DataFrame(columns))


def apply_curves(rows: pl.DataFrame, points: np.ndarray) -> pl.DataFrame:
    return rows.with_columns(score=rows["score"] + rows.select(CURVE_POINTS).to_numpy() @ points)


def fit_curves(rows: pl.DataFrame) -> np.ndarray:
    """Fit non-decreasing curves by the conditional likelihood of the causal gene in each case."""
    rules = np.array([name.split()[0] for name in rows.select(CURVE_POINTS).columns])
    accumulate = np.tril(rules[:, None] == rules).astype(float)

    def compute_loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        genes = apply_curves(rows, accumulate @ steps)
        genes = genes.filter(pl.col("score") == pl.max("score").over("group")).unique("group")
        odds = ODDS_PER_POINT ** pl.col("score")
        share, weight = genes.select(odds / odds.sum().over("case"), "weight").to_numpy().T
        is_causal = genes["is_causal"].to_numpy()
        residuals = (share - is_causal) * weight * np.log(ODDS_PER_POINT)
        gradient = residuals @ genes.select(CURVE_POINTS).to_numpy() @ accumulate
        loss = -(weight * np.log(share))[is_causal].sum() + RIDGE_PENALTY * steps @ steps
        return loss, gradient + 2 * RIDGE_PENALTY * steps

    rows = rows.filter(pl.col("is_causal").any().over("case"))
    rows = rows.with_columns(group=pl.struct("case", "gene").rank("dense"))
    # The first curve has the only intercept.
    bounds = [(0, None if is_step else 0) for is_step in accumulate.sum(axis=1) > 1]
    bounds[0] = (None, None)
    solution = minimize(compute_loss, np.ones(len(rules)), jac=True, bounds=bounds, tol=1e-6)
    return accumulate @ solution.x


def cross_validate(rows: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """Rank each fold of genes with curves fitted on the other folds' cases of uncited papers."""
    folds = [hashlib.sha256(gene.encode()).digest()[0] % FOLD_COUNT for gene in cases["gene"]]
    labels = cases.select(
        "case",
        fold=pl.Series(folds),
        is_cited=pl.col("pmid_in_hpoa") == "yes",
        weight=pl.when(pl.col("disease_in_hpo") == "yes").then(1).otherwise(NEW_DISEASE_WEIGHT),
    )
    rows = rows.join(labels, on="case")
    training_rows = rows.filter(~pl.col("is_cited"))
    print("Fitted on every fold")
    for name, value in zip(
        rows.select(CURVE_POINTS).columns, fit_curves(training_rows), strict=True
    ):
        print(f"  {name}: {value:+.1f}")
    ranks = []
    for fold in range(FOLD_COUNT):
        points = fit_curves(training_rows.filter(pl.col("fold") != fold))
        ranks.append(rank_causal_genes(apply_curves(rows.filter(fold=fold), points)))
    return pl.concat(ranks)


def print_ranks(title: str, ranks: pl.DataFrame, cases: pl.DataFrame) -> None:
    is_autosomal = ~pl.col("variants").str.contains("chr[XYM]")
    is_uncited, is_known = pl.col("pmid_in_hpoa") == "no", pl.col("disease_in_hpo") == "yes"
    groups = {
        "autosomal, paper not cited, disease known": is_autosomal & is_uncited & is_known,
        "disease not in the release": ~is_known,
        "all": pl.lit(True),
    }
    print(title)
    for name, condition in groups.items():
        values = cases.filter(condition).join(ranks, on="case", how="left")["rank"].fill_null(10**6)
        first, top_ten = ((values <= limit).mean() for limit in (1, 10))
        print(f"  {name}: {len(values)} cases, first {first:.1%}, top ten {top_ten:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rules", default="candidates")
    arguments = parser.parse_args()
    rule_set = load_rules(arguments.rules)
    cases, alleles = read_cases(arguments.directory)
    ranks, ranks_without_terms, fitted_rows = [], [], []
    for candidates in iter_candidates(arguments.directory.absolute(), cases, alleles):
        scored = score_candidates(candidates, rule_set)
        ranks.append(rank_causal_genes(scored))
        fitted_rows.append(build_fitting_rows(scored, rule_set))
        ranks_without_terms.append(rank_causal_genes(score_without_terms(candidates, rule_set)))
    print_ranks("With the rules as given", pl.concat(ranks), cases)
    print_ranks("Without phenotypes", pl.concat(ranks_without_terms), cases)
    print_ranks("Cross-validated", cross_validate(pl.concat(fitted_rows), cases), cases)


if __name__ == "__main__":
    main()
