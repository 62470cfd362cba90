"""The `gnomad-sites` source: a gnomAD VCF's frequencies and, from v4, its in-silico scores."""

from collections.abc import Mapping, Sequence

import polars as pl

from varweigh.io import vcf
from varweigh.wrappers.files.sites import SitesSettings, SitesSource
from varweigh.wrappers.mapping.gnomad_scores import RESTRICTED_LICENCES, SCORE_METHODS

_METHODS_BY_INFO_KEY = {"cadd_phred": "cadd"} | SCORE_METHODS


class GnomadSitesSettings(SitesSettings):
    normalized: bool = True


class GnomadSitesSource(SitesSource):
    settings_model = GnomadSitesSettings

    @property
    def entities(self) -> Sequence[str]:
        # A remote file's header is not read before a query. GRCh38 implies v3 or later.
        has_scores = (
            self.assembly == "GRCh38"
            if self.settings.resource.is_remote
            else _METHODS_BY_INFO_KEY.keys() & self.info_keys
        )
        return (*super().entities, "Prediction") if has_scores else super().entities

    @property
    def reads_other_fields(self) -> bool:
        return super().reads_other_fields or "Prediction" in self.entities

    def is_absence_inconclusive(self, entity: str) -> bool:
        return entity != "Variant"

    def build_records(self, entity: str, rows: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        if entity != "Prediction":
            return super().build_records(entity, rows)
        method, score = pl.col("method"), pl.col("score")
        scores = rows.select(
            "key",
            **{
                name: vcf.extract_info(key).cast(pl.Float64, strict=False)
                for key, name in _METHODS_BY_INFO_KEY.items()
            },
        ).unpivot(index="key", variable_name="method", value_name="score")
        records = scores.filter(score.is_finite()).with_columns(
            score=pl.when(method == "pangolin").then(score.abs()).otherwise(score),
            licence=method.replace_strict(RESTRICTED_LICENCES, default=None),
            commercial=~method.is_in(list(RESTRICTED_LICENCES)),
        )
        return {entity: records.unique(maintain_order=True)}
