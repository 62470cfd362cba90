"""The options that specify labelled variants, for `evaluate` and `calibrate`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from varweigh.cli.console import print_message, print_warning
from varweigh.cli.option_groups import OptionGroup
from varweigh.cli.options import Columns, SourceFlags, parse_columns
lazy from varweigh.mediator.core import Mediator
lazy from varweigh.mediator.tasks.labelled import LabelledGraph, Labels


@dataclass(frozen=True)
class LabelFlags(OptionGroup):
    table: Annotated[
        Path | None, Argument(metavar="TABLE", help="Variants, with a column of 1 and 0.")
    ] = None
    label: Annotated[str, Option(metavar="COLUMN", help="The table's column of labels.")] = "label"
    positives: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of a table: a list or VCF of positives.")
    ] = None
    negatives: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of a table: a list or VCF of negatives.")
    ] = None
    label_source: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="The source of the labels. Its records are excluded."),
    ] = None
    clinical: Annotated[
        bool, Option("--clinical", help="Count clinical assertions: the labels are independent.")
    ] = False
    columns: Columns = None

    def build_labels(self) -> Labels:
        columns = parse_columns(self.columns)
        return Labels(
            self.table, self.label, self.positives, self.negatives, self.clinical, columns
        )

    def open_mediator(self, sources: SourceFlags) -> Mediator:
        """Create the mediator for `sources`, excluding each --label-source."""
        without = [*(sources.without or ()), *(self.label_source or ())]
        return replace(sources, without=without).open_mediator()

    def print_summary(self, labelled: LabelledGraph) -> None:
        """Print the class counts, the excluded sources, and the notices and warnings."""
        labels = labelled.labels.unique("site")["label"]
        excluded = [*(self.label_source or ()), *([] if self.clinical else ["clinical verdicts"])]
        print_message(
            *labelled.notices,
            f"{labels.sum():,} positive and {(~labels).sum():,} negative, "
            f"on {labelled.graph.assembly}."
            + (f" Not used as evidence: {', '.join(excluded)}." if excluded else ""),
        )
        print_warning(*labelled.warnings)
