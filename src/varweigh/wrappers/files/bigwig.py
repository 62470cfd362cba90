"""The `bigwig` source kind: a per-base score, such as phyloP, as a Prediction."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from varweigh.genomics.assembly import infer_assembly
from varweigh.io.bigwig import BigWigFile
from varweigh.io.http_resource import HttpResource
from varweigh.schema.identifiers import normalize_contig_name
from varweigh.schema.provenance import About
from varweigh.wrappers.files.base import exclude_keys, mark_not_covered
from varweigh.wrappers.mapping.key_matching import get_changed_spans
from varweigh.wrappers.source import Offer, PathSettings, RangeCost, Reply, Request, Source


class BigWigSettings(PathSettings):
    range_cost = RangeCost(1.5, 8_000)
    method: str
    """The `Prediction.method` of the scores, such as phylop."""


class BigWig(Source[BigWigSettings]):
    """Scores an allele by the maximum over its changed bases, or an insertion's two flanks."""

    settings_model = BigWigSettings

    def offers(self) -> Sequence[Offer]:
        path = self.settings.path
        contigs = {} if isinstance(path, HttpResource) and not path.session else self._file.contigs
        lengths = {name: contig.length for name, contig in contigs.items()}
        assembly = self.settings.assembly or infer_assembly(lengths) or self.environment.assembly
        return [Offer("scores", "allele", ("Prediction",), self._fetch_scores, (assembly,))]

    def about(self) -> About:
        return About(title=f"{self.settings.method} in {self.settings.path.name}")

    def get_address(self) -> str:
        return str(self.settings.path)

    @cached_property
    def _file(self) -> BigWigFile:
        return BigWigFile(self.settings.resource)

    def _fetch_scores(self, request: Request) -> Reply:
        file_contigs = {normalize_contig_name(name): name for name in self._file.contigs}
        spans = get_changed_spans(request.keys)
        unknown_contig = spans.filter(~pl.col("chrom").is_in(list(file_contigs)))
        spans = exclude_keys(spans, unknown_contig).with_columns(
            start=pl.min_horizontal("start", "end") - 1, end=pl.max_horizontal("start", "end")
        )
        spans = spans.sort("chrom", "start")
        maxima = [
            self._file.fetch_maxima(
                file_contigs[rows["chrom"][0]], rows["start"].to_numpy(), rows["end"].to_numpy()
            )
            for rows in spans.partition_by("chrom")
        ]
        scores = pl.Series(np.concatenate([np.empty(0, np.float32), *maxima]), nan_to_null=True)
        records = spans.select(
            "key",
            method=pl.lit(self.settings.method.lower()),
            # The cast through text keeps a stored 0.1 from becoming 0.10000000149.
            score=scores.cast(pl.String).cast(pl.Float64),
            match=pl.lit("position"),
        ).drop_nulls("score")
        statuses = [
            mark_not_covered(unknown_contig["key"], "the file lacks this contig"),
            mark_not_covered(exclude_keys(spans, records)["key"], "the track has no value there"),
        ]
        return Reply({"Prediction": records}, pl.concat(statuses))
