"""Read labelled variants, and retrieve their evidence without the source of the labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from varweigh.errors import InputError, UsageError
from varweigh.formats.inputs import read_inputs
from varweigh.io.delimited import LINE, open_table
from varweigh.io.resource import LocalResource
from varweigh.mediator.core import Mediator
from varweigh.mediator.progress import Progress
from varweigh.schema.graph import Graph
from varweigh.schema.identifiers import is_rsid
from varweigh.schema.inputs import ParsedInput
from varweigh.schema.results import RankingOptions

_POSITIVE = "1 1.0 1,0 true yes positive case functional pathogenic likely_pathogenic"
_NEGATIVE = "0 0.0 0,0 -1 false no negative control neutral benign likely_benign"
_LABEL_VALUES = dict.fromkeys([*_POSITIVE.split(), "pathogenic/likely_pathogenic"], True)
_LABEL_VALUES |= dict.fromkeys([*_NEGATIVE.split(), "benign/likely_benign"], False)
_UNLABELLED = ("", ".", "na", "n/a", "#n/a", "nan")


@dataclass(frozen=True)
class Labels:
    """A table with a column of labels, or else one list of variants for each class."""

    table: Path | None = None
    column: str = "label"
    positives: Path | None = None
    negatives: Path | None = None
    clinical: bool = False
    """Whether to use clinical assertions. Off by default, as most labels derive from them."""
    columns: Mapping[str, str] | None = None
    group: str | None = None
    """The column of `table` that names each row's group, such as its credible set."""


@dataclass(frozen=True)
class LabelledGraph:
    graph: Graph
    labels: pl.DataFrame
    """Columns `variant site chrom label`. The alleles of one rsID share a site.

    Grouped labels add `group posterior`, and have one row for each allele of each group.
    """
    notices: list[str]
    warnings: list[str]
    is_partial: bool
    files: tuple[Path, ...]


async def retrieve_labelled_graph(
    mediator: Mediator,
    label_files: Labels,
    entities: Iterable[str],
    progress: Progress | None = None,
) -> LabelledGraph:
    """Retrieve the records of `entities` for the variants in `label_files`.

    The caller excludes the source of the labels through the mediator's `without`.
    """
    read_options = {
        "columns": label_files.columns,
        "assembly": mediator.assembly or mediator.config.assembly,
    }
    parsed_inputs, line_labels = _read_labelled_inputs(label_files, read_options)
    requested_entities = set(entities) - (set() if label_files.clinical else {"ClinicalAssertion"})
    retrieval = await mediator.retrieve_graph(parsed_inputs, requested_entities, progress=progress)
    entries = retrieval.inputs.join(
        line_labels, on=("file", "line"), how="left", maintain_order="left"
    )
    labels, warnings = _select_usable_labels(entries)
    positive_count = int(labels["label"].sum())
    if positive_count in (0, labels.height):
        raise InputError(
            f"Both classes are needed, but {positive_count:,} usable alleles are positive and "
            f"{labels.height - positive_count:,} negative. {' '.join(warnings)}".strip()
        )
    loaded_inputs, warnings = (
        mediator.load_inputs(parsed_inputs, RankingOptions()),
        [*retrieval.warnings, *warnings],
    )
    files = (*loaded_inputs.files, *mediator.files)
    return LabelledGraph(
        retrieval.graph, labels, loaded_inputs.notices, warnings, retrieval.is_partial, files
    )


def _read_labelled_inputs(
    label_files: Labels, read_options: dict[str, Any]
) -> tuple[list[ParsedInput], pl.DataFrame]:
    """Return the parsed inputs, and a frame with columns `file line label` for their rows."""
    if label_files.table and not (label_files.positives or label_files.negatives):
        (table,) = read_inputs(Path(label_files.table), **read_options)
        line_labels = _read_label_column(Path(label_files.table), label_files.column)
        if label_files.group:
            groups = _read_cells(Path(label_files.table), label_files.group)
            line_labels = line_labels.join(groups.rename({"cell": "group"}), on="line")
        return [table], line_labels.with_columns(file=pl.lit(table.name))
    if label_files.group:
        raise UsageError("--group names a column, so it requires a table of labels.")
    if label_files.table or not (label_files.positives and label_files.negatives):
        raise UsageError("Pass a table with a label column, or both --positives and --negatives.")
    parsed_inputs, label_frames = [], []
    for path, label in ((label_files.positives, True), (label_files.negatives, False)):
        (parsed_input,) = read_inputs(Path(path), **read_options)
        parsed_inputs.append(parsed_input)
        label_frames.append(parsed_input.rows.select("file", "line", label=pl.lit(label)).unique())
    return parsed_inputs, pl.concat(label_frames)


def _read_cells(path: Path, name: str) -> pl.DataFrame:
    """Return `line cell` for the column `name`, with an empty string for a missing value."""
    with open_table(LocalResource(path), (name,), header=True) as table:
        column = table.resolve_column(name)
        return table.read([column]).select(line=LINE, cell=pl.col(column).fill_null(""))


def _read_label_column(path: Path, name: str) -> pl.DataFrame:
    cells = _read_cells(path, name)
    normalized_label = pl.col("cell").str.to_lowercase().str.replace_all(" ", "_")
    for line, cell in (
        cells.filter(~normalized_label.is_in([*_LABEL_VALUES, *_UNLABELLED])).head(1).iter_rows()
    ):
        raise InputError(
            f"{path}, line {line}: '{cell[:60]}' is not a label. Write 1 or 0, true or false, or "
            "pathogenic or benign; leave the cell empty to skip the row."
        )
    return cells.select("line", label=normalized_label.replace_strict(_LABEL_VALUES, default=None))


def _select_usable_labels(entries: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the labelled alleles, and one warning for each kind of excluded row."""
    variant, label = pl.col("variant"), pl.col("label")
    is_grouped = "group" in entries.columns
    keys = ["variant", "group"] if is_grouped else ["variant"]
    checks = [
        (label.is_null(), "have no label"),
        (variant.is_null(), "name no allele"),
        (label.n_unique().over(keys) > 1, "name an allele that has both labels"),
    ]
    if is_grouped:
        checks += [
            (pl.col("group").str.to_lowercase().is_in(_UNLABELLED), "have no group"),
            (label.n_unique().over("group") < 2, "are in a group with only one class"),
        ]
    warnings = []
    for is_unusable, description in checks:
        if (excluded_rows := entries.filter(is_unusable)).height:
            first_row = excluded_rows.row(0, named=True)
            reason = f" ({first_row['reason']})" if first_row["reason"] else ""
            warnings.append(
                f"Left out: {excluded_rows.height:,} rows that {description}, "
                f"such as {first_row['input']}{reason}."
            )
        entries = entries.filter(~is_unusable)
    is_site = pl.col("alt").is_null() & is_rsid(pl.col("input").str.to_lowercase())
    labels = entries.select(
        variant,
        site=pl.when(is_site).then(pl.col("input").str.to_lowercase()).otherwise(variant),
        chrom=variant.str.extract(r"^[^:]+", 0),
        label=label,
    )
    if is_grouped:
        # A group has one chromosome, so that no cross-validation fold splits it.
        labels = labels.hstack(entries.select("group", "posterior"))
        labels = labels.with_columns(pl.min("chrom").over("group"))
    return labels.sort(*keys, "site").unique(keys, keep="first", maintain_order=True), warnings
