"""The `selection` source kind: Fst and PBS from the frequencies that other sources return."""

from collections.abc import Sequence

import polars as pl
from pydantic import Field

from varweigh.genomics.selection_statistics import compute_pairwise_fst, compute_pbs
from varweigh.schema.entities import Frequency
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.provenance import About
from varweigh.wrappers.source import Offer, Reply, Request, Settings, Source

CONTINENTAL_POPULATIONS = ("AFR", "EAS", "EUR", "NFE")
"""gnomAD's NFE covers most of the 1000 Genomes EUR population."""


def build_selection_reply(
    keys: pl.DataFrame, frequencies: pl.DataFrame, populations: Sequence[str]
) -> Reply:
    """Return Fst and PBS among `populations` as `Selection` records, separately for each study.

    `frequencies` has the columns `key study population frequency allele_number`. A key with
    frequencies in fewer than two of the populations is `not_covered`.
    """
    is_selected = pl.col("population").is_in([name.upper() for name in populations])
    pairs = compute_pairwise_fst(frequencies.filter(is_selected))
    fst = pairs.filter(pl.col("a") < pl.col("b"), pl.col("fst").is_not_null()).select(
        "key", statistic=pl.lit("fst"), value="fst", populations=pl.format("{} vs {}", "a", "b")
    )
    pbs = compute_pbs(pairs).select(
        "key",
        statistic=pl.lit("pbs"),
        value="pbs",
        populations=pl.format("{} vs {},{}", "a", "b", "c"),
    )
    records = pl.concat([fst, pbs]).sort("key", "statistic", "populations", "value")
    uncovered = keys.select("key").join(pairs, on="key", how="anti")
    reason = f"no frequencies in two of {', '.join(populations)}"
    remarks = uncovered.with_columns(outcome=pl.lit("not_covered"), reason=pl.lit(reason))
    return Reply({"Selection": records}, remarks)


class SelectionSettings(Settings):
    compare: tuple[str, ...] = Field(CONTINENTAL_POPULATIONS, min_length=2)
    """The populations to compare."""


class SelectionSource(Source[SelectionSettings]):
    settings_model = SelectionSettings

    def offers(self) -> Sequence[Offer]:
        assemblies = (self.environment.assembly,)
        return [
            Offer(
                "fst", "allele", ("Selection",), self._query_statistics, assemblies, ("Frequency",)
            )
        ]

    def about(self) -> About:
        return About(title="Fst and PBS, computed from the other sources' frequencies")

    def _query_statistics(self, request: Request) -> Reply:
        frequencies = cast_to_schema(Frequency, request.records.get("Frequency", pl.DataFrame()))
        frequencies = frequencies.rename({"variant": "key"}).join(
            request.keys, on="key", how="semi"
        )
        return build_selection_reply(request.keys, frequencies, self.settings.compare)
