"""The figures of a result, as objects that Jupyter displays."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from varweigh.errors import UsageError, format_suggestion
from varweigh.io.atomic_write import write_atomically
from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.results.result import Result
from varweigh.reports.figure_catalog import (
    Figure,
    FigureFormat,
    FigureKind,
    FigureSelection,
    build_figure,
)
from varweigh.reports.locus_windows import fetch_locus_genes
from varweigh.schema.validation import validate_settings


@dataclass(frozen=True, repr=False)
class NotebookFigure(Figure):
    def write(self, path: Path | str) -> None:
        """Write the figure atomically, in the format of the suffix of `path`."""
        formats = {f".{name}": name for name in get_args(FigureFormat)}
        if (suffix := Path(path).suffix.lower()) not in formats:
            raise UsageError(f"path must end in one of {', '.join(formats)}, got '{path}'.")
        with write_atomically(Path(path), protect=self.result.files) as file:
            file.write(self.encode(formats[suffix]))

    def _repr_svg_(self) -> str:
        return self.to_svg()


def plot(
    result: Result,
    kind: FigureKind = "locus",
    *,
    variant: str = "",
    locus: int | None = None,
    region: str = "",
    gene: str = "",
    tissue: str = "",
    mediator: Mediator | None = None,
) -> NotebookFigure:
    """Draw a figure of `result`. Each `kind` reads only the keywords that apply to it.

    For a locus plot, `mediator` is queried for the neighboring genes and their exons.
    """
    if kind not in (kinds := get_args(FigureKind)):
        raise UsageError(f"There is no figure '{kind}'. {format_suggestion(kind, kinds)}")
    selection = {"name": variant, "locus": locus, "region": region, "gene": gene, "tissue": tissue}
    subject = validate_settings(FigureSelection, selection, "The option")
    if kind in ("waterfall", "graph") and not subject.name:
        raise UsageError(f"The figure '{kind}' requires variant=.")
    if kind == "pedigree" and not (subject.name or subject.gene):
        raise UsageError("The figure 'pedigree' requires variant= or gene=.")
    genes = run_blocking(fetch_locus_genes(result, mediator if kind == "locus" else None))
    figure = build_figure(result, genes, kind, subject)
    return NotebookFigure(figure.kind, figure.layout, result)
