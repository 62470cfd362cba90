"""The base class of VCF sources: lookup by allele, rsID and region."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.intervals import join_region_keys
from varweigh.genomics.normalization import IS_SEQUENCE, normalize_alleles
from varweigh.io import vcf
from varweigh.io.compiled_file import open_compiled_file
from varweigh.io.remote_tabix import open_indexed_file
from varweigh.io.rsid_index import find_rsid_lines
from varweigh.io.tabix import IndexedFile
from varweigh.io.vcf_annotations import list_info_keys
from varweigh.schema.identifiers import RSID_PATTERN, format_allele_id
from varweigh.wrappers.check_report import FileReport
from varweigh.wrappers.files.base import (
    ALLELE_COLUMNS,
    SAMPLE_KEY_COUNT,
    FileSource,
    FileSourceSettings,
    exclude_keys,
    get_allele_spans,
    get_search_regions,
    mark_not_covered,
    match_alleles,
)
from varweigh.wrappers.source import Environment, Offer, Reply, Request


class VcfSource[SettingsT: FileSourceSettings](FileSource[SettingsT]):
    """A source that reads a VCF. Subclasses implement `entities` and `build_records`."""

    reads_vcf = True
    is_complete = True
    """Whether an unlisted allele within the file's extent is known to have no records."""

    def __init__(self, name: str, settings: SettingsT, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._lock = threading.Lock()
        self._cached_match: tuple[pl.DataFrame, pl.DataFrame] | None = None

    @cached_property
    def file(self) -> IndexedFile:
        # An incomplete file lists a person's or a cohort's alleles, which must not be cached.
        if not self.is_complete:
            return open_indexed_file(self.settings.resource, self.parse_lines)
        return open_compiled_file(
            self.settings.resource,
            self.environment.cache,
            self.store_purpose,
            self.parse_lines,
            precompute=self.precompute_columns,
        )

    @property
    def store_purpose(self) -> str:
        """Identifies the store. It includes each setting that `precompute_columns` depends on."""
        return type(self).__name__

    @property
    def entities(self) -> Sequence[str]:
        raise NotImplementedError

    def build_records(self, entity: str, rows: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        """Convert the result of `prepare_rows` to `entity` records and those that they refer to."""
        raise NotImplementedError

    def precompute_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Convert parsed `rows` for a compiled store. The other methods must accept both forms."""
        return rows

    def prepare_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the columns that several entities need to `rows` (one for each ALT, with `key`)."""
        return rows

    def is_absence_inconclusive(self, entity: str) -> bool:
        """Return whether a listed allele without an `entity` record counts as not covered."""
        return entity == "Frequency"

    def offers(self) -> Sequence[Offer]:
        """Return one offer for each entity, so that each entity has a separate outcome."""
        return [
            Offer(
                entity.lower(),
                "allele",
                (entity,),
                partial(self._query_alleles, entity),
                (self.assembly,),
                takes_encoded_keys=True,
            )
            for entity in self.entities
        ]

    def build_resolution_offers(self) -> list[Offer]:
        return [
            Offer("by-rsid", "rsid", ("Variant",), self._query_rsids, (self.assembly,)),
            Offer("by-region", "region", ("Variant",), self._query_regions, (self.assembly,)),
        ]

    @cached_property
    def header(self) -> vcf.Header:
        return vcf.Header(tuple(line.strip() for line in self.file.header))

    @cached_property
    def info_keys(self) -> list[str]:
        """The INFO keys that the header declares or that the first records use."""
        return list_info_keys(self.header, self.parse_lines(self.file.sample)["info"])

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        rows = vcf.split_alleles(vcf.parse_records(lines.to_frame("text")))
        end = pl.col("pos") + pl.col("ref").str.len_bytes() - 1
        parsed = rows.select(
            *(*ALLELE_COLUMNS, "id", "qual", "filter", "allele", "alts"),
            info=pl.col("info").str.strip_chars_end(),
            vcf_alt="alt",
            record="line",
            start="pos",
            end=end,
        ).collect(engine="in-memory")
        # In a complete file, skipping a malformed line would wrongly report no records.
        if self.is_complete and parsed["end"].has_nulls():
            line = lines[parsed.filter(pl.col("end").is_null())["record"][0] - 1]
            raise SourceError(
                f"{self.settings.path} has a line that is not a VCF record: {line[:60]!r}. "
                "Expected the tab-separated columns CHROM POS ID REF ALT. "
                'For a table, use kind = "table".'
            )
        return parsed.drop_nulls("end").drop("record")

    def build_variants(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Build `Variant` records. Without an `rsid` column, each row's first rsID is used."""
        return add_first_rsid(rows).select("key", *ALLELE_COLUMNS, "rsid")

    def fetch_rsid_rows(self, rsids: pl.Series) -> pl.DataFrame:
        """Return the rows that have one of `rsids`, with that rsID in the column `rsid`."""
        rows = self.parse_lines(find_rsid_lines(rsids, self.file, self.environment.cache))
        rows = rows.with_columns(rsid=_extract_rsids()).explode("rsid")
        return rows.filter(IS_SEQUENCE, pl.col("rsid").is_in(rsids.implode()))

    def check(self) -> FileReport:
        row_count, mismatch_count, notes = 0, 0, []
        sample_keys: list[str] = []
        record_counts: Counter[str] = Counter(dict.fromkeys(self.entities, 0))
        hashes = [pl.Series(dtype=pl.UInt64)]
        for lines in self.file.iter_lines():
            row_count += len(lines)
            rows = normalize_alleles(self.parse_lines(lines).filter(IS_SEQUENCE), self.genome)
            rows = rows.with_columns(key=format_allele_id())
            mismatches = rows.drop_nulls("genome_ref").unique(["chrom", "pos", "ref"], keep="first")
            if mismatches.height and not mismatch_count:
                notes.append(_format_ref_mismatch(**mismatches.sort("pos").row(0, named=True)))
            mismatch_count += mismatches.height
            hashes.append(rows["key"].hash())
            sample_keys = (
                sample_keys
                or rows["key"].gather_every(rows.height // SAMPLE_KEY_COUNT + 1).to_list()
            )
            prepared = self.prepare_rows(rows)
            record_counts.update(
                {
                    entity: self.build_records(entity, prepared)[entity].height
                    for entity in self.entities
                }
            )
        notes += [
            f"No row yields a record of {entity}."
            for entity, count in record_counts.items()
            if not count
        ]
        allele_hashes = pl.concat(hashes)
        duplicate_count, ref_mismatch_count = (
            len(allele_hashes) - allele_hashes.n_unique(),
            mismatch_count if self.genome else None,
        )
        return FileReport(
            row_count,
            dict(record_counts),
            duplicate_count,
            ref_mismatch_count,
            tuple(notes),
            tuple(sample_keys),
        )

    def _query_alleles(self, entity: str, request: Request) -> Reply:
        rows = self._fetch_allele_rows(request)
        records = self.build_records(entity, rows)
        unlisted = exclude_keys(request.keys, rows)
        if self.is_complete:
            remarks = [self.file.find_uncovered_keys(get_allele_spans(unlisted))]
        else:
            remarks = [mark_not_covered(unlisted["key"], "not annotated in the file")]
        if self.is_absence_inconclusive(entity):
            keys_without_records = exclude_keys(rows.select("key"), records[entity])["key"]
            remarks.append(mark_not_covered(keys_without_records, f"listed with no {entity}"))
        return Reply(records, pl.concat(remarks))

    def _fetch_allele_rows(self, request: Request) -> pl.DataFrame:
        """Return the prepared rows for `request`. The last result is cached for other offers."""
        keys = request.keys.select("key", *ALLELE_COLUMNS)
        with self._lock:
            if self._cached_match is None or not self._cached_match[0].equals(keys):
                regions = get_search_regions(keys, self.settings.normalized)
                rows = match_alleles(request, self.file.fetch_regions(regions), self.genome)
                self._cached_match = keys, self.prepare_rows(rows)
            return self._cached_match[1]

    def _query_rsids(self, request: Request) -> Reply:
        rows = self.fetch_rsid_rows(request.keys["key"])
        return Reply({"Variant": self.build_variants(rows.with_columns(key="rsid"))})

    def _query_regions(self, request: Request) -> Reply:
        keys = request.keys
        rows = self.file.fetch_regions(keys).filter(IS_SEQUENCE)
        rows = join_region_keys(rows, keys)
        return Reply(
            {"Variant": self.build_variants(rows)},
            self.file.find_uncovered_keys(exclude_keys(keys, rows)),
        )


def format_iso_date(text: str | None) -> str | None:
    """Convert YYYYMMDD or YYYYMM, with or without hyphens, to ISO 8601; None if invalid."""
    digits = (text or "").replace("-", "")
    parts: Iterable[str] = filter(None, (digits[:4], digits[4:6], digits[6:]))
    return "-".join(parts) if digits.isdecimal() and len(digits) in (6, 8) else None


def add_first_rsid(rows: pl.DataFrame) -> pl.DataFrame:
    return rows if "rsid" in rows.columns else rows.with_columns(rsid=_extract_rsids().list.first())


def _extract_rsids() -> pl.Expr:
    """List the rsIDs in the ID column, or else in INFO/RS, where ClinVar stores them."""
    id_rsids = pl.col("id").fill_null("").str.to_lowercase().str.extract_all(rf"\b{RSID_PATTERN}\b")
    info_rsids = vcf.extract_info("RS").str.extract_all(r"\d+").list.eval("rs" + pl.element())
    return pl.when(id_rsids.list.len() > 0).then(id_rsids).otherwise(info_rsids)


def _format_ref_mismatch(chrom: str, pos: int, ref: str, genome_ref: str, **_: object) -> str:
    return (
        f"The file has REF {ref} at {chrom}:{pos}, where the genome has {genome_ref}. "
        "If many rows differ, check the source's `assembly`."
    )
