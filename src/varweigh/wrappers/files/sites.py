"""The `sites` source: rsIDs and allele frequencies from a VCF such as dbSNP's or gnomAD's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from varweigh.errors import SourceError
from varweigh.io import vcf
from varweigh.io.delimited import normalize_column_name, open_table
from varweigh.io.remote_tabix import MIN_SEARCH_RADIUS
from varweigh.io.resource import LocalResource
from varweigh.io.tabix import BY_START
from varweigh.schema.provenance import About
from varweigh.schema.text_columns import concat_encoded, decode_text
from varweigh.wrappers.files.base import FileSourceSettings, exclude_keys
from varweigh.wrappers.files.vcf_base import VcfSource, add_first_rsid, format_iso_date
from varweigh.wrappers.mapping import frequency_absence, frequency_fields
from varweigh.wrappers.source import FilePath, Offer, Reply, Request

_OLD_RSID_COLUMNS = ("old", "oldrsid", "rshigh", "snps")
_CURRENT_RSID_COLUMNS = ("current", "currentrsid", "new", "newrsid", "rscurrent", "snpidcurrent")
_MAX_MERGE_CHAIN_LENGTH = 32


class SitesSettings(FileSourceSettings):
    study: str | None = None
    """The study that AF, AC and AN come from, if it cannot be detected from the file."""
    merges: FilePath | None = None
    """A table that maps retired rsIDs to the rsIDs that they were merged into."""


class SitesSource(VcfSource[SitesSettings]):
    settings_model = SitesSettings

    def offers(self) -> Sequence[Offer]:
        return [*self.build_resolution_offers(), *super().offers()]

    def about(self) -> About:
        build = self.search_header(r"##dbSNP_BUILD_ID=(\d+)")
        release = (
            f"dbSNP {build}" if build else format_iso_date(self.search_header("##fileDate=(.*)"))
        )
        return About(title=f"Sites in {self.settings.path.name}", release=release)

    @property
    def entities(self) -> Sequence[str]:
        may_have_frequencies = self.file.is_unopened or self._cohorts or self._dbsnp_fields
        return ("Variant", "Frequency") if may_have_frequencies else ("Variant",)

    @property
    def store_purpose(self) -> str:
        return f"{super().store_purpose} {self.settings.study}"

    def precompute_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        values = {
            _get_value_column(key): self._extract_field(key).cast(dtype, strict=False)
            for cohort in self._cohorts
            for key, dtype in cohort.field_types.items()
        }
        rows = _add_ancestral(add_first_rsid(rows)).with_columns(**values)
        rows = rows.drop("id", "qual", "vcf_alt")
        return rows if self.reads_other_fields else rows.drop("info", "allele", "alts")

    @property
    def reads_other_fields(self) -> bool:
        """Whether `build_records` reads INFO fields that are not precomputed."""
        return bool(self._dbsnp_fields)

    def _build_frequencies(
        self, rows: pl.DataFrame, cohorts: Sequence[frequency_fields.CohortFields]
    ) -> pl.DataFrame:
        def read_field(key: str) -> pl.Expr:
            column = _get_value_column(key)
            return pl.col(column) if column in rows.columns else self._extract_field(key)

        return frequency_fields.build_frequencies(rows, cohorts, read_field)

    def build_records(self, entity: str, rows: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        if entity == "Variant":
            return {entity: self.build_variants(rows)}
        records = self._build_frequencies(rows, self._cohorts)
        if self._dbsnp_fields:
            records = concat_encoded(
                [records, frequency_fields.build_dbsnp_frequencies(rows, self._dbsnp_fields)]
            )
        # If a file lists an allele twice, one passing record is sufficient.
        has_failed = pl.col("filter").fill_null("PASS").str.to_uppercase() != "PASS"
        if not rows.select("filter").unique().select(has_failed.any()).item():
            return {entity: records.with_columns(filter=pl.lit(None, pl.String))}
        filters = rows.filter(has_failed.all().over("key")).group_by("key").agg(pl.min("filter"))
        return {entity: records.join(filters, on="key", how="left", maintain_order="left")}

    def build_variants(self, rows: pl.DataFrame) -> pl.DataFrame:
        # Tested here and not in the store, because trimming may turn an allele into an SNV.
        is_snv = pl.col("ref").str.len_bytes() + pl.col("alt").str.len_bytes() == 2
        ancestral = pl.when(is_snv).then(_add_ancestral(rows)["ancestral"])
        variants = super().build_variants(rows).with_columns(ancestral=ancestral)
        if self.settings.merges:
            variants = variants.with_columns(rsid=self._resolve_merged_rsids(variants["rsid"]))
        return variants

    def _query_alleles(self, entity: str, request: Request) -> Reply:
        reply = super()._query_alleles(entity, request)
        if entity != "Frequency" or not self._has_large_cohort:
            return reply
        unlisted = exclude_keys(request.keys, self._fetch_allele_rows(request))
        if self.genome is None:
            # Without left-alignment, the file may list an indel at another position.
            unlisted = unlisted.filter(
                pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()
            )
        frames = [pl.DataFrame(reply.records[entity])]
        # In a dense remote file, the rows that were already read usually prove the coverage.
        distances = [MIN_SEARCH_RADIUS] if self.settings.resource.is_remote else []
        for distance in (*distances, frequency_absence.COVERAGE_DISTANCE):
            if unlisted.height:
                frames.append(self._build_absences(unlisted, distance))
                unlisted = exclude_keys(unlisted, frames[-1])
        return replace(reply, records={entity: concat_encoded(frames)})

    def _build_absences(self, unlisted: pl.DataFrame, distance: int) -> pl.DataFrame:
        """Build absence records from the rows within `distance` bases of the `unlisted` alleles."""
        position = pl.col("pos")
        regions = unlisted.select(
            "chrom",
            pl.lit(True).alias(BY_START),
            start=(position - distance).clip(1),
            end=position + distance,
        )
        neighbors = self._build_pooled_frequencies(self.file.fetch_regions(regions))
        return frequency_absence.build_flanked_absences(unlisted, neighbors)

    def _build_pooled_frequencies(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Build the records of population ALL for `rows`, with their `chrom pos`."""
        rows = rows.with_row_index("key").cast({"key": pl.String})
        cohorts = [cohort for cohort in self._cohorts if cohort.population == "ALL"]
        records = decode_text(self._build_frequencies(rows, cohorts))
        return records.join(rows.select("key", "chrom", "pos"), on="key")

    @cached_property
    def _has_large_cohort(self) -> bool:
        """Whether the study or the first records indicate a large sample."""
        if frequency_absence.list_large_cohorts(self._cohorts):
            return True
        sample = self._build_pooled_frequencies(self.parse_lines(self.file.sample))
        return not frequency_absence.filter_large_samples(sample).is_empty()

    def _extract_field(self, key: str) -> pl.Expr:
        # Frequencies and counts are per-allele, even if the header declares another Number.
        return vcf.extract_info(key, self.header, number=self._get_number_override(key))

    def _query_rsids(self, request: Request) -> Reply:
        if not self.settings.merges:
            return super()._query_rsids(request)
        # The file may be older or newer than the input, so search for retired and current rsIDs.
        keys = request.keys.select("key", current=self._resolve_merged_rsids(request.keys["key"]))
        numbers = _parse_rsid_numbers(keys["current"]).implode()
        retired_numbers = self._merges.filter(pl.col("current").is_in(numbers))["old"]
        rows = self.fetch_rsid_rows(
            pl.concat([keys["current"], "rs" + retired_numbers.cast(pl.String)])
        )
        rows = rows.with_columns(current=self._resolve_merged_rsids(rows["rsid"]))
        variants = self.build_variants(rows.join(keys, on="current", maintain_order="left"))
        merged_keys = keys.filter(pl.col("key") != pl.col("current"))
        is_missing = pl.col("key").is_in(exclude_keys(merged_keys, variants)["key"].implode())
        remarks = merged_keys.select(
            "key",
            outcome=pl.when(is_missing).then(pl.lit("nothing_there")).otherwise(pl.lit("answered")),
            reason=pl.format("{} was merged into {}", "key", "current"),
        )
        return Reply({"Variant": variants.unique(maintain_order=True)}, remarks)

    def _get_number_override(self, key: str) -> str | None:
        """Return "A" if the INFO field `key` is per-allele but not declared so, else None."""
        declared = self.header.info.get(key, {}).get("Number")
        return None if declared in ("A", "R") or re.search("(?i)(^|_)AN(_|$)", key) else "A"

    @cached_property
    def _cohorts(self) -> list[frequency_fields.CohortFields]:
        return frequency_fields.detect_cohorts(
            self.info_keys, self.settings.study or self._detect_study()
        )

    @cached_property
    def _dbsnp_fields(self) -> list[str]:
        return [name for name in ("FREQ", "CAF", "TOPMED") if name in self.info_keys]

    def _detect_study(self) -> str | None:
        """Infer the study from its characteristic INFO keys or the file name."""
        keys, name = set(self.info_keys), self.settings.path.name.lower()
        if "nhomalt" in keys or name.startswith("gnomad"):
            return "gnomAD" + next(
                (f" {kind}" for kind in ("exomes", "genomes") if kind in name), ""
            )
        if {"AC_Adj", "AN_Adj"} <= keys:
            return "ExAC"
        return frequency_fields.THOUSAND_GENOMES if {"AFR_AF", "AMR_AF", "EUR_AF"} <= keys else None

    def _resolve_merged_rsids(self, rsids: pl.Series) -> pl.Series:
        merges, numbers = self._merges, _parse_rsid_numbers(rsids)
        indexes = merges["old"].search_sorted(numbers.fill_null(0)).clip(0, merges.height - 1)
        is_merged = (merges["old"].gather(indexes) == numbers).fill_null(False)
        return ("rs" + merges["current"].gather(indexes).cast(pl.String)).zip_with(is_merged, rsids)

    @cached_property
    def _merges(self) -> pl.DataFrame:
        """The integer columns `old current`, sorted by `old`, with merge chains fully resolved."""
        path = self.settings.merges
        assert path is not None
        with open_table(LocalResource(path), [*_OLD_RSID_COLUMNS, *_CURRENT_RSID_COLUMNS]) as table:
            names = {normalize_column_name(name): name for name in table.columns}
            old, current = (
                next((names[alias] for alias in aliases if alias in names), fallback)
                for aliases, fallback in zip(
                    (_OLD_RSID_COLUMNS, _CURRENT_RSID_COLUMNS), table.columns * 2, strict=False
                )
            )
            merges = pl.concat(
                pl.DataFrame(
                    {
                        "old": _parse_rsid_numbers(cells[old]),
                        "current": _parse_rsid_numbers(cells[current]),
                    }
                )
                for cells in table.iter_batches({old, current})
            )
        merges = merges.filter(pl.col("old") != pl.col("current")).unique("old", keep="last")
        if merges.is_empty():
            raise SourceError(f"{path} lists no merges. Expected two rsID columns: old, current.")
        for _ in range(_MAX_MERGE_CHAIN_LENGTH.bit_length()):
            next_target = pl.col("current").replace(merges["old"], merges["current"])
            merges = merges.with_columns(next_target)
        return merges.sort("old")


def _get_value_column(key: str) -> str:
    return f"INFO/{key}"


def _add_ancestral(rows: pl.DataFrame) -> pl.DataFrame:
    if "ancestral" in rows.columns:
        return rows
    ancestral = vcf.extract_info("AA").str.to_uppercase().str.extract(r"^([ACGT])(?:\||$)")
    return rows.with_columns(ancestral=ancestral)


def _parse_rsid_numbers(rsids: pl.Series) -> pl.Series:
    return rsids.str.strip_chars_start("rsRS").cast(pl.Int64, strict=False)
