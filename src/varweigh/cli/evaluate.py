"""varweigh evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from varweigh.cli.console import EXIT_PARTIAL, print_message, show_progress, write_frame
from varweigh.cli.labels import LabelFlags
from varweigh.cli.option_groups import Exclude, Include, expand_option_groups
from varweigh.cli.options import ScoringFlags, SourceFlags
from varweigh.errors import OutputError
lazy from varweigh.mediator.tasks.evaluate import evaluate
lazy from varweigh.reports.evaluation_files import write_evaluation
lazy from varweigh.scoring.training.evaluation import Evaluation


@expand_option_groups
def evaluate_methods(
    *,
    label_flags: LabelFlags,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIRECTORY", help="Write the plots and tables here."
        ),
    ] = None,
    resamples: Annotated[
        int, typer.Option(min=20, max=100_000, metavar="N", help="The bootstrap resample count.")
    ] = 1000,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The random seed.")] = 0,
    sources: Annotated[SourceFlags, Exclude("refresh")],
    scoring: Annotated[ScoringFlags, Include("rules", "tissue", "profile", "hard")],
) -> None:
    """Measure how well each method ranks labelled variants.

    \b
    varweigh evaluate labelled.tsv --config lab.toml -o evaluation
    varweigh evaluate --positives hits.vcf --negatives controls.vcf --label-source gwas-catalog
    """
    labels, mediator = label_flags.build_labels(), label_flags.open_mediator(sources)
    if output_directory:
        _create_directory(output_directory)
    keywords = scoring.build_options().to_keywords()
    with show_progress() as progress:
        evaluation, labelled = evaluate(
            mediator, labels, resamples=resamples, seed=seed, progress=progress, **keywords
        )
    label_flags.print_summary(labelled)
    _print_metrics(evaluation)
    if output_directory:
        write_evaluation(evaluation, output_directory, labelled.files)
        print_message(f"Plots and full tables are in {output_directory}.")
    else:
        print_message("-o DIRECTORY adds the plots.")
    raise typer.Exit(EXIT_PARTIAL if labelled.is_partial else 0)


def _create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot create the directory {directory}: {error.strerror}.") from error


def _print_metrics(evaluation: Evaluation) -> None:
    write_frame(evaluation.metrics.drop("kind"), "table")
    print_message(
        "low, high: AUROC's 95% interval. accuracy, specificity: where sensitivity reaches 0.85.",
        "",
        "AUROC within each consequence:",
    )
    baselines = evaluation.metrics.filter(kind="single score")["ranking"]
    # The consequence baseline is constant within a class.
    best_baseline = baselines.filter(baselines != "consequence alone").head(1)
    methods = ("evidence", "logical", "probabilistic", "combined 2", *best_baseline)
    write_frame(evaluation.classes.select("consequence", "positive", "negative", *methods), "table")
