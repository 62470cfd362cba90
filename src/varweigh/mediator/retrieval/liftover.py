"""Liftover of requests to a source on the other assembly, and of its records back."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.retrieval.input_origins import InputOrigins
from varweigh.mediator.retrieval.planner import PlanStep
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import format_allele_id, parse_allele_id


def get_source_assembly(step: PlanStep, assembly: Assembly) -> Assembly:
    """Return the assembly on which to query `step`, in a run on `assembly`."""
    preferred: Assembly = step.source.settings.assembly or assembly
    return preferred if preferred in step.offer.assemblies else step.offer.assemblies[0]


@dataclass(frozen=True)
class LiftoverAdapter:
    source_set: SourceSet
    step: PlanStep
    source_assembly: Assembly
    input_origins: InputOrigins

    def lift_keys(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Lift `keys` to `source_assembly`, adding the `original` key and any `failure` reason.

        A key that was lifted from the input takes the input's coordinates, and has `is_input` set.
        """
        takes, run_assembly = self.step.offer.takes, self.source_set.assembly
        keys = keys.with_columns(original="key", failure=pl.lit(None, pl.String), is_input=False)
        needs_inverse = takes in ("rsid", "hgvs", "region") or "Linkage" in self.step.entities
        if needs_inverse and run_assembly not in self.source_set.chains:
            return self._mark_missing_chain(keys, run_assembly)
        if takes not in ("allele", "region"):
            return keys
        lifted, origins = self._lift_by_chain(keys), self.input_origins
        if takes == "region":
            return origins.restore_regions(keys, lifted) if origins else lifted
        lifted = origins.restore_alleles(keys, lifted) if origins else lifted
        return lifted.with_columns(key=format_allele_id())

    def _lift_by_chain(self, keys: pl.DataFrame) -> pl.DataFrame:
        chains = self.source_set.chains
        if not (chain := chains.get(self.source_assembly)):
            return self._mark_missing_chain(keys, self.source_assembly)
        lift = chain.lift_alleles if self.step.offer.takes == "allele" else chain.lift_regions
        return lift(keys, inverse=chains.get(self.source_set.assembly)).with_columns(
            failure=pl.format(f"not lifted to {self.source_assembly}: {{}}", "failure")
        )

    def _mark_missing_chain(self, keys: pl.DataFrame, target: Assembly) -> pl.DataFrame:
        reason = f"it is on {self.source_assembly}, and [liftover] has no to_{target} chain"
        return keys.with_columns(failure=pl.lit(reason))

    def lift_records(
        self, records: Mapping[str, pl.DataFrame], keys: pl.DataFrame
    ) -> dict[str, pl.DataFrame]:
        """Lift `records` to the run's assembly, dropping those whose alleles cannot be lifted."""
        ids = self._map_allele_ids(records, keys)
        lifted = {}
        for entity, frame in records.items():
            frame = frame.with_columns(pl.col("key").replace(keys["key"], keys["original"]))
            for name in ("id",) if entity == "Variant" else ("variant", "proxy"):
                if name in frame.columns:
                    lifted_id = pl.col(name).replace_strict(
                        ids, default=None, return_dtype=pl.String
                    )
                    frame = frame.filter(lifted_id.is_not_null() | pl.col(name).is_null())
                    frame = frame.with_columns(lifted_id)
            if entity == "Variant":
                frame = frame.with_columns(parse_allele_id(pl.col("id")))
            lifted[entity] = self._lift_genes(frame) if entity == "Gene" else frame
        return lifted

    def _map_allele_ids(
        self, records: Mapping[str, pl.DataFrame], keys: pl.DataFrame
    ) -> dict[str, str]:
        """Map the allele ids in `keys` and `records` from the source's assembly to the run's."""
        requested_ids = dict(keys.select("key", "original").rows()) if "ref" in keys.columns else {}
        referenced_ids = {
            allele
            for entity, frame in records.items()
            for name in (("id",) if entity == "Variant" else ("variant", "proxy"))
            if name in frame.columns
            for allele in frame[name].drop_nulls().unique()
        }
        chain = self.source_set.chains.get(self.source_set.assembly)
        if not chain or not (other_ids := sorted(referenced_ids - requested_ids.keys())):
            return requested_ids
        source_alleles = pl.DataFrame({"source_id": other_ids}).with_columns(
            parse_allele_id(pl.col("source_id"))
        )
        # The alleles at an input's own position lift as that input did, without a round trip.
        is_input = pl.col("source_id").is_in(self._list_input_alleles(records, keys))
        genome, inverse = self.source_set.genome, self.source_set.chains.get(self.source_assembly)
        lifted = pl.concat(
            [
                chain.lift_alleles(source_alleles.filter(is_input), genome),
                chain.lift_alleles(source_alleles.filter(~is_input), genome, inverse),
            ]
        )
        # Where REF and ALT are swapped, the source's records describe the other allele.
        lifted = lifted.filter(pl.col("failure").is_null(), ~pl.col("swapped"))
        return requested_ids | dict(lifted.select("source_id", format_allele_id()).rows())

    def _list_input_alleles(
        self, records: Mapping[str, pl.DataFrame], keys: pl.DataFrame
    ) -> list[str]:
        if not self.step.resolves_alleles or "Variant" not in records:
            return []
        variants = records["Variant"].join(keys.filter("is_input"), on="key", how="semi")
        return variants["id"].to_list()

    def _lift_genes(self, genes: pl.DataFrame) -> pl.DataFrame:
        coordinate_columns = ["chrom", "start", "end"]
        chain = self.source_set.chains.get(self.source_set.assembly)
        if not chain or not set(coordinate_columns) <= set(genes.columns):
            return genes.drop(*coordinate_columns, "strand", strict=False)
        inverse = self.source_set.chains.get(self.source_assembly)
        lifted = chain.lift_regions(genes.drop_nulls(coordinate_columns), inverse).drop(
            "strand", strict=False
        )
        lifted = lifted.with_columns(
            pl.when(pl.col("failure").is_null()).then(pl.col(coordinate_columns))
        )
        return pl.concat([lifted, genes.filter(pl.col("start").is_null())], how="diagonal_relaxed")
