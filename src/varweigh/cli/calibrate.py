"""varweigh calibrate"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from varweigh.cli.console import (
    EXIT_PARTIAL,
    print_message,
    print_warning,
    show_progress,
    write_frame,
)
from varweigh.cli.labels import LabelFlags
from varweigh.cli.option_groups import Exclude, Include, expand_option_groups
from varweigh.cli.options import ScoringFlags, SourceFlags
from varweigh.errors import UsageError
lazy from varweigh.io.atomic_write import check_destination, write_atomically
lazy from varweigh.mediator.tasks.calibrate import Calibration, calibrate
lazy from varweigh.reports.evaluation_plots import IMAGE_FORMATS, plot_calibration


@expand_option_groups
def calibrate_rules(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The rule file to write.")
    ],
    *,
    label_flags: LabelFlags,
    scoring: Annotated[ScoringFlags, Include("rules")],
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Fit within each group of rows, such as a credible set.  [rules: gwas]",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A rule or line to leave unchanged.")
    ] = None,
    folds: Annotated[
        int, typer.Option(min=2, metavar="N", help="Cross-validation folds, by chromosome.")
    ] = 5,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="png, svg or pdf.  [default: OUTPUT.calibration.png]"),
    ] = None,
    sources: Annotated[SourceFlags, Exclude("example", "refresh")],
) -> None:
    """Fit a rule set's weights to your labels, and test them on unseen chromosomes.

    \b
    varweigh calibrate labelled.tsv --config lab.toml -o lab.rules
    varweigh calibrate loci.tsv --group locus --config lab.toml -o lab.rules
    varweigh rank variants.vcf --config lab.toml --rules lab.rules
    """
    labels = replace(label_flags.build_labels(), group=group)
    input_paths = (labels.table, labels.positives, labels.negatives, sources.config, scoring.rules)
    check_destination(output, input_paths)
    plot = plot or output.with_suffix(".calibration.png")
    if (image_format := plot.suffix[1:].lower()) not in IMAGE_FORMATS or plot == output:
        raise UsageError(f"--plot {plot} must differ from --output and end in .png, .svg or .pdf.")
    check_destination(plot, input_paths)
    mediator = label_flags.open_mediator(sources)
    with show_progress() as progress:
        calibration = calibrate(
            mediator, labels, rules=scoring.rules, keep=keep or (), folds=folds, progress=progress
        )
    label_flags.print_summary(calibration.labelled)
    with write_atomically(output, calibration.labelled.files) as stream:
        stream.write(calibration.text.encode())
    with write_atomically(plot, calibration.labelled.files) as stream:
        plot_calibration(calibration.held_out, stream, image_format)
    _print_calibration(calibration, output, plot)
    raise typer.Exit(EXIT_PARTIAL if calibration.labelled.is_partial else 0)


def _print_calibration(calibration: Calibration, rules_path: Path, plot_path: Path) -> None:
    write_frame(calibration.metrics, "table")
    prior_text = (
        "Its points are log odds within a group, so it has no prior."
        if calibration.prior is None
        else f"Its prior, {calibration.prior:g} at a score of 0, applies to variants sampled like "
        "these."
    )
    print_message(
        f"Fitted: {', '.join(calibration.fitted_rules) or 'nothing changed'}.",
        f"Wrote {rules_path} and {plot_path}. {prior_text}",
    )
    initial_metric, held_out_metric, _ = calibration.metrics.to_series(1)
    if held_out_metric < initial_metric:
        print_warning("On unseen chromosomes, the fitted weights rank worse than the initial ones.")
