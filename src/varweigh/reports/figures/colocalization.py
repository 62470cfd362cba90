"""A signal's QTL data sets, and the plot of one against the input's associations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from varweigh.genomics.effect_sizes import convert_z_to_neg_log10_p
from varweigh.mediator.results.result import Result
from varweigh.reports.figures.drawing import Scale

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 440, 40, 320
_MAX_POINTS = 1_500


class QtlDataset(NamedTuple):
    gene: str
    tissue: str | None

    def __str__(self) -> str:
        return f"{self.gene} in {self.tissue or 'an unstated tissue'}"

    def select(self, records: pl.DataFrame) -> pl.DataFrame:
        return records.filter(pl.col("tissue").eq_missing(self.tissue), gene=self.gene)


@dataclass(frozen=True)
class ColocalizationPlot:
    locus: int
    dataset: QtlDataset
    tests: list[dict[str, Any]]
    """The `Colocalization` records of the locus and data set, most probable first."""
    points: list[dict[str, Any]]
    x: Scale
    y: Scale


def get_qtls(result: Result) -> pl.DataFrame:
    """Return the `Qtl` records, deriving a missing `neg_log_p` from `beta` and `se`."""
    derived = convert_z_to_neg_log10_p(pl.col("beta") / pl.col("se"))
    return result.graph["Qtl"].with_columns(pl.coalesce("neg_log_p", derived))


def list_qtl_datasets(result: Result, locus: int) -> list[QtlDataset]:
    """Return the data sets of `locus`, by decreasing colocalization and then QTL significance."""
    if result.retained_evidence is None:
        return []
    qtls = get_qtls(result).join(result.rows.filter(locus=locus), on="variant", how="semi")
    records = pl.concat(
        [
            result.graph.get_builtin_records("Colocalization")
            .filter(locus=locus)
            .select("gene", "tissue", "probability"),
            qtls.select("gene", "tissue", "neg_log_p").drop_nulls("gene"),
        ],
        how="diagonal",
    )
    datasets = records.group_by("gene", "tissue").max()
    datasets = datasets.sort(-pl.col("probability", "neg_log_p"), "gene", "tissue", nulls_last=True)
    return [QtlDataset(*row) for row in datasets.select("gene", "tissue").rows()]


def build_colocalization_plot(
    result: Result, locus: int, dataset: QtlDataset
) -> ColocalizationPlot:
    tests = dataset.select(result.graph.get_builtin_records("Colocalization")).filter(locus=locus)
    qtls = dataset.select(get_qtls(result)).group_by("variant").agg(qtl=pl.max("neg_log_p"))
    rows = result.rows.filter(locus=locus).join(qtls, on="variant", maintain_order="left")
    rows = rows.filter(pl.col("qtl").is_finite(), pl.col("neg_log_p").is_finite()).head(_MAX_POINTS)
    max_trait, max_qtl = rows.select(pl.max("neg_log_p", "qtl")).fill_null(1).row(0)
    x_scale = Scale.from_data_range(0, max_trait, _LEFT, _RIGHT)
    y_scale = Scale.from_data_range(0, max_qtl, _BOTTOM, _TOP)
    points = rows.select(
        "r2",
        name=pl.coalesce("rsid", "variant"),
        is_lead=pl.col("variant").eq_missing(pl.col("lead")),
        x=x_scale.map_column("neg_log_p"),
        y=y_scale.map_column("qtl"),
    ).sort("is_lead", "r2", maintain_order=True)
    tests = tests.sort("probability", descending=True)
    return ColocalizationPlot(locus, dataset, tests.to_dicts(), points.to_dicts(), x_scale, y_scale)
