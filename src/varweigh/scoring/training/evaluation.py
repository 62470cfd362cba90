"""The SNPit paper's evaluation: compares each method with single scores and a random ranking."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array
from varweigh.schema.terms import TERMS
from varweigh.scoring.scores import ScoreResult
from varweigh.scoring.training.metrics import RocCurve, bootstrap_auroc_intervals

MIN_CLASS_SIZE = 5
"""The minimum number of positives and of negatives for a per-consequence AUROC."""
_LOWER_IS_WORSE = ("sift",)
_SEVERITY = pl.col("term").cast(pl.Enum(TERMS)).to_physical().cast(pl.Int64)


@dataclass(frozen=True)
class Evaluation:
    scores: pl.DataFrame
    """`site label consequence leaf`, then a score column per ranking; higher predicts positive."""
    kinds: Mapping[str, str]
    """The kind of each ranking: method, single score or chance."""
    resamples: int
    seed: int

    @classmethod
    def from_scores(
        cls,
        graph: Graph,
        labels: pl.DataFrame,
        methods: Mapping[str, ScoreResult],
        *,
        resamples: int = 1000,
        seed: int = 0,
    ) -> Evaluation:
        """Evaluate `methods` on `labels` (`variant site label`), by each site's maximum score."""
        single_scores = _compute_single_scores(graph)
        rows = labels.select("variant", "site", "label")
        for name, scores in (
            {n: result.scores for n, result in methods.items()} | single_scores
        ).items():
            rows = rows.join(scores.rename({"score": name}), on="variant", how="left")
        rows = rows.with_columns(pl.col(*methods).fill_null(0.0))
        rankings = [name for name in (*methods, *single_scores) if rows[name].count()]
        most_severe = graph["Consequence"].group_by("variant").agg(consequence=_SEVERITY.min())
        leaves = methods["logical"].ledger.filter("counted").select("variant", leaf="label")
        sites = (
            rows.join(most_severe, on="variant", how="left")
            .join(leaves, on="variant", how="left")
            .sort("logical", "variant", descending=True)
            .group_by("site")
            .agg(pl.first("label"), pl.min("consequence"), pl.first("leaf"), pl.max(*rankings))
            .with_columns(pl.col("consequence").replace_strict(dict(enumerate(TERMS))).cast(str))
            .sort("site")
        )
        sites = sites.with_columns(random=np.random.default_rng(seed).random(sites.height))
        kinds = {name: "method" if name in methods else "single score" for name in rankings}
        return cls(sites, kinds | {"random": "chance"}, resamples, seed)

    @property
    def _labels(self) -> Array:
        return self.scores["label"].to_numpy()

    @cached_property
    def curves(self) -> dict[str, RocCurve]:
        return {
            name: RocCurve.from_scores(self.scores[name].to_numpy(), self._labels)
            for name in self.kinds
        }

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """One row per ranking. `covered` is the fraction of sites that have the score."""
        rankings = [self.scores[name].to_numpy() for name in self.kinds]
        intervals = bootstrap_auroc_intervals(rankings, self._labels, self.resamples, self.seed)
        rows = [
            {"ranking": name, "kind": self.kinds[name], "auroc": curve.auroc}
            | {"low": low, "high": high, "auprc": curve.auprc, **curve.compute_operating_point()}
            | {"covered": self.scores[name].count() / self.scores.height}
            for (name, curve), (low, high) in zip(self.curves.items(), intervals, strict=True)
        ]
        is_single_score = pl.col("kind") == "single score"
        order = (pl.col("kind") == "chance", is_single_score, -pl.col("auroc") * is_single_score)
        ordered = pl.DataFrame(rows).sort(*order, maintain_order=True)
        return ordered.with_columns(pl.selectors.float().round(4))

    @cached_property
    def classes(self) -> pl.DataFrame:
        """Each ranking's AUROC within each most severe consequence."""
        rows = [
            {"consequence": term, **_count_classes(group)}
            | {name: _compute_auroc(group, name) for name in self.kinds if name != "random"}
            for (term,), group in self.scores.group_by(pl.col("consequence").fill_null("unknown"))
        ]
        table = pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
        return table.sort(-pl.sum_horizontal("positive", "negative"), "consequence")

    @cached_property
    def leaves(self) -> pl.DataFrame:
        """The label counts of each leaf of the paper's decision tree."""
        rows = [
            {"leaf": leaf, **_count_classes(group)}
            for (leaf,), group in self.scores.group_by("leaf")
        ]
        return pl.DataFrame(rows).sort(-pl.sum_horizontal("positive", "negative"), "leaf")


def _count_classes(sites: pl.DataFrame) -> dict[str, int]:
    positive = int(sites["label"].sum())
    return {"positive": positive, "negative": sites.height - positive}


def _compute_auroc(sites: pl.DataFrame, ranking: str) -> float | None:
    if min(_count_classes(sites).values()) < MIN_CLASS_SIZE or not sites[ranking].count():
        return None
    return round(
        RocCurve.from_scores(sites[ranking].to_numpy(), sites["label"].to_numpy()).auroc, 4
    )


def _compute_single_scores(graph: Graph) -> dict[str, pl.DataFrame]:
    """Return `variant score` by ranking name, with each allele's most damaging value."""
    score = pl.col("score")
    oriented_score = pl.when(pl.col("method").is_in(_LOWER_IS_WORSE)).then(-score).otherwise(score)
    by_method = graph["Prediction"].sort("method").partition_by("method", as_dict=True)
    single_scores = {
        f"{method} alone": records.group_by("variant").agg(score=oriented_score.max())
        for (method,), records in by_method.items()
    }
    most_severe = (
        graph["Consequence"].group_by("variant").agg(score=-_SEVERITY.min().cast(pl.Float64))
    )
    single_scores["consequence alone"] = most_severe
    if graph["Frequency"].height:
        # For this baseline only, an allele without a frequency record has frequency 0.
        observed = graph["Frequency"].group_by("variant").agg(score=-pl.max("frequency"))
        all_alleles = graph["Variant"].select(variant="id").join(observed, on="variant", how="left")
        single_scores["frequency alone"] = all_alleles.fill_null(0.0)
    return single_scores
