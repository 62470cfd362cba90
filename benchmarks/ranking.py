"""Score labelled sets with the shipped `functional` rules, through ordinary table sources.

    python benchmarks/ranking.py DATA_DIR --scores OUT_DIR     chrom pos ref alt score, for each set
    python benchmarks/ranking.py DATA_DIR --report             the tables of docs/accuracy.md
    python benchmarks/ranking.py DATA_DIR --fit FILE           the shipped weights, fitted again

DATA_DIR holds <set>/variants.tsv.gz. Only --report and --fit read the labels.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from ranking_limits import FIXED_RULES, LIMITS
from ranking_sets import KEY, LAYOUTS, build_evidence_table, read_set

import varweigh
from varweigh.errors import VarweighError
from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.tasks.calibrate import build_sample
from varweigh.mediator.tasks.evaluate import evaluate
from varweigh.mediator.tasks.labelled import Labels
from varweigh.rules import reweigh
from varweigh.scoring.training.calibration import cross_validate, fit_weights
from varweigh.scoring.training.metrics import RocCurve, bootstrap_auroc_intervals

NEVER_FITTED = "clinvar_recent_sample"
"""Its consequence groups are not Sequence Ontology terms."""
FREQUENCIES = {
    "clinvar_vs_common": "ESP_AF",
    "clinical_all_types": "gnomAD_AF",
    "missense_rare": "gnomad_exome",
    "missense_swissvar": "MAF",
    "intronic_splicing": "gnomADg_AF",
}
"""Read only for the report's last column. Frequency gives these labels away."""


@dataclass(frozen=True)
class LabelledSet:
    name: str
    path: Path
    keys: pl.DataFrame
    """Distinct alleles, as written in the file."""
    config: dict[str, Any]

    @property
    def evaluation_arguments(self) -> tuple[Mediator, Labels]:
        return Mediator(self.config), Labels(self.path, columns={name: name for name in KEY})


def iter_labelled_sets(data: Path, scratch: Path) -> Iterator[LabelledSet]:
    for path in sorted(data.glob("*/variants.tsv.gz")):
        name, variants = path.parent.name, read_set(path)
        rows = variants.filter(
            pl.all_horizontal(pl.col("ref", "alt").str.contains("(?i)^[ACGT]+$"))
        )
        if rows.is_empty() or name not in LAYOUTS:
            reason = "it has no alleles" if rows.is_empty() else "its columns are not known"
            print(f"{name}: skipped, as {reason}", file=sys.stderr)
            continue
        layout, table = LAYOUTS[name], scratch / f"{name}.tsv"
        build_evidence_table(rows, layout).write_csv(table, separator="\t")
        source = {
            "kind": "table",
            "path": str(table),
            "gives": "Consequence",
            "columns": {column: column for column in (*KEY, "term", "biotype")},
            "split": {"term": "&"},
            "scores": {method: method for method in layout.scores},
        }
        config = {"assembly": layout.assembly, "sources": {"annotations": source}}
        yield LabelledSet(name, path, variants.select(KEY).unique(maintain_order=True), config)


def write_scores(labelled_set: LabelledSet, directory: Path) -> None:
    keys = labelled_set.keys.with_columns(input=pl.concat_str(KEY, separator=":"))
    table = varweigh.rank(
        keys["input"].drop_nulls().to_list(), config=labelled_set.config, rules="functional"
    ).table
    scores = table.group_by("input").agg(pl.max("score"))
    rows = keys.join(scores, on="input", how="left", maintain_order="left").drop("input")
    # A variant that cannot be read still has its row, with the score that says nothing is known.
    path = directory / f"{labelled_set.name}.tsv"
    rows.with_columns(pl.col("score").fill_null(0)).write_csv(path, separator="\t")
    print(
        f"{labelled_set.name}: scored {rows['score'].count():,} of {rows.height:,}", file=sys.stderr
    )


def write_fit(sets: list[LabelledSet], path: Path) -> None:
    samples = [
        run_blocking(build_sample(*labelled_set.evaluation_arguments, "functional"))
        for labelled_set in sets
        if labelled_set.name != NEVER_FITTED
    ]
    scheme = fit_weights([sample for _, sample, _ in samples], FIXED_RULES, LIMITS)
    path.write_text(reweigh(samples[0][0], scheme.weighings), encoding="utf-8")


def print_report(sets: list[LabelledSet]) -> None:
    fitted = [labelled_set for labelled_set in sets if labelled_set.name != NEVER_FITTED]
    samples = [
        run_blocking(build_sample(*labelled_set.evaluation_arguments, "functional"))[1]
        for labelled_set in fitted
    ]
    validation_scores = cross_validate(samples, FIXED_RULES, limits=LIMITS)
    held_out = {
        labelled_set.name: scores
        for labelled_set, scores in zip(fitted, validation_scores, strict=True)
    }
    rows = []
    for labelled_set in sets:
        evaluation, _ = evaluate(*labelled_set.evaluation_arguments)
        scores = evaluation.scores.with_columns(unseen="evidence")
        if labelled_set.name in held_out:
            set_scores = held_out[labelled_set.name].select("site", unseen="score")
            scores = scores.drop("unseen").join(set_scores, on="site", maintain_order="left")
        singles = [name for name, kind in evaluation.kinds.items() if kind == "single score"]
        rows.append(
            _build_report_row(labelled_set.name, scores, singles)
            | {"mendelian": _evaluate_mendelian_rules(labelled_set)}
        )
        for (term,), term_scores in scores.sort("consequence").group_by(
            "consequence", maintain_order=True
        ):
            if (
                term_scores.height < scores.height
                and 50 <= term_scores["label"].sum() <= term_scores.height - 50
            ):
                rows.append(_build_report_row(f"- {term}", term_scores, singles))
    header = list(rows[0])
    for cells in (header, ["---"] * len(header), *([r.get(c, "") for c in header] for r in rows)):
        print(f"| {' | '.join(cells)} |")


def _evaluate_mendelian_rules(labelled_set: LabelledSet) -> str:
    if labelled_set.name not in FREQUENCIES:
        return ""
    columns = {name: name for name in KEY} | {"frequency": FREQUENCIES[labelled_set.name]}
    source = {
        "kind": "table",
        "path": str(labelled_set.path),
        "gives": "Frequency",
        "columns": columns,
    }
    sources = labelled_set.config["sources"] | {"frequencies": source}
    mediator = Mediator(labelled_set.config | {"sources": sources})
    evaluation, _ = evaluate(mediator, labelled_set.evaluation_arguments[1], rules="mendelian")
    return f"{evaluation.curves['evidence'].auroc:.3f}"


def _build_report_row(name: str, scores: pl.DataFrame, singles: list[str]) -> dict[str, str]:
    labels = scores["label"].to_numpy()

    def compute_auroc(ranking: str) -> float:
        return RocCurve.from_scores(scores[ranking].to_numpy(), labels).auroc

    ((low, high),) = bootstrap_auroc_intervals([scores["unseen"].to_numpy()], labels, 1000, seed=0)
    best = max(singles, key=compute_auroc)
    methods = ("evidence", "logical", "probabilistic", *(f"combined {n}" for n in range(1, 6)))
    return {
        "set": name,
        "positive / negative": f"{labels.sum():,} / {(~labels).sum():,}",
        "cross-validated": f"{compute_auroc('unseen'):.3f} ({low:.3f}-{high:.3f})",
        "best single": f"{best.removesuffix(' alone')} {compute_auroc(best):.3f}",
        **{method: f"{compute_auroc(method):.3f}" for method in methods},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("--scores", type=Path, metavar="OUT_DIR")
    parser.add_argument("--report", action="store_true")
    parser.add_argument("--fit", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if not (arguments.scores or arguments.report or arguments.fit):
        parser.error("give --scores, --report or --fit")
    with TemporaryDirectory() as scratch:
        if not (sets := list(iter_labelled_sets(arguments.data, Path(scratch)))):
            parser.error(f"{arguments.data} holds no known <set>/variants.tsv.gz with alleles")
        if arguments.scores:
            arguments.scores.mkdir(parents=True, exist_ok=True)
            for labelled_set in sets:
                write_scores(labelled_set, arguments.scores)
        if arguments.fit:
            write_fit(sets, arguments.fit)
        if arguments.report:
            print_report(sets)


if __name__ == "__main__":
    try:
        main()
    except VarweighError as error:
        sys.exit(f"Error: {error}")
