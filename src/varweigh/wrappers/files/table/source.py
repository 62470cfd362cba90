"""The `table` source: maps the columns of a delimited file or a workbook to records."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import polars as pl

from varweigh.errors import ConfigError
from varweigh.genomics.intervals import join_region_keys
from varweigh.genomics.normalization import normalize_alleles
from varweigh.schema.entities import GENE_ACCESSIONS, Frequency
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.identifiers import format_allele_id, is_rsid, parse_allele_id
from varweigh.schema.provenance import About, KeyKind
from varweigh.wrappers.check_report import FileReport
from varweigh.wrappers.files.base import exclude_keys
from varweigh.wrappers.files.table.coverage import Region, TableCoverage, mark_answered
from varweigh.wrappers.files.table.reader import TableReader, TableReaderSettings
from varweigh.wrappers.files.table.validation import check_table
from varweigh.wrappers.mapping import key_matching
from varweigh.wrappers.mapping.frequency_absence import COVERAGE_DISTANCE, build_flanked_absences
from varweigh.wrappers.mapping.mapper import RecordMapper
from varweigh.wrappers.source import Environment, Offer, Probability, Reply, Request, Source

_MAX_RSID_SCAN_BYTES = 50 * 2**20  # a full scan for rsIDs takes seconds at this size
_LD_WINDOW_BASES = 1_000_000
_SWAPPED_ALLELES_REASON = (
    "listed with REF and ALT exchanged: map them as effect_allele and other_allele"
)
_SPAN_COLUMNS = ("chrom", "start", "end")
_GENE_ID_FIELDS = ("id", *GENE_ACCESSIONS)


class TableSettings(TableReaderSettings):
    title: str | None = None
    citation: str | None = None
    covers: tuple[Region, ...] = ()
    """The contigs or regions (1-based, closed) that the table covers. Default: its contigs."""
    complete: bool = True
    """False if an unlisted allele or gene may be untested, which makes it `not_covered`."""
    identifies: bool | None = None
    """Whether its rsIDs and alleles resolve inputs. Default: unless large or scores only."""
    min_r2: Probability = 0.0
    """The minimum r2 of the `Linkage` pairs that the table lists."""


class TableSource(Source[TableSettings]):
    """A table with one offer, and so one outcome, for each entity. The offers share read rows."""

    settings_model: ClassVar[type[TableSettings]] = TableSettings
    default_header_names: ClassVar[tuple[str, ...]] = ()
    """Column names that identify the header row, in addition to the mapped ones."""

    def __init__(self, name: str, settings: TableSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._mapper = mapper = RecordMapper(name, settings, environment.catalogue)
        self._reader = TableReader(settings, mapper, environment, self.default_header_names)
        self._assembly, self._genome = self._reader.assembly, self._reader.genome
        self._subjects = {
            entity: environment.catalogue.get_subject_field(entity) for entity in mapper.entities
        }
        self._matches_by_interval = "start" in mapper.key_fields and "pos" not in mapper.key_fields
        self._coverage = TableCoverage(settings.covers, settings.complete)
        self._lock = threading.RLock()
        self._cached_match: tuple[pl.DataFrame, pl.DataFrame] | None = None
        self._cached_records: dict[str, pl.DataFrame] = {}
        self._validate_key_columns()

    def offers(self) -> Sequence[Offer]:
        has_coordinates = "chrom" in self._mapper.key_fields
        make_offer = partial(Offer, assemblies=(self._assembly,)) if has_coordinates else Offer
        offers = []
        for entity, subject in self._subjects.items():
            if subject == "variant":
                query = (
                    self._query_linkage
                    if entity == "Linkage"
                    else partial(self._query_alleles, entity)
                )
                required_entities = () if has_coordinates and entity != "Linkage" else ("Variant",)
                offers.append(
                    make_offer(
                        entity.lower(),
                        "allele",
                        (entity,),
                        query,
                        needs=required_entities,
                        takes_encoded_keys=True,
                    )
                )
            elif subject == "gene" or entity == self.settings.gives == "Gene":
                query = partial(self._query_genes, entity)
                make_gene_offer = (
                    partial(Offer, assemblies=(self._assembly,)) if entity == "Gene" else Offer
                )
                list_keys = partial(self._list_genes, entity) if subject else None
                offers.append(
                    make_gene_offer(entity.lower(), "gene", (entity,), query, list_keys=list_keys)
                )
        if self.settings.gives == "Gene" and set(_SPAN_COLUMNS) <= set(self.settings.columns):
            offers.append(
                Offer("genes", "region", ("Gene",), self._query_gene_regions, (self._assembly,))
            )
        rsid_kinds: tuple[KeyKind, ...] = (
            ("rsid", "allele") if "rsid" in self._mapper.key_fields else ()
        )
        for kind in (*rsid_kinds, "region") if self._can_resolve_variants() else ():
            offers.append(
                make_offer(
                    f"by-{kind}",
                    kind,
                    ("Variant",),
                    partial(self._query_variants, kind),
                    takes_encoded_keys=True,
                )
            )
        return offers

    def about(self) -> About:
        title = self.settings.title or self.settings.path.name
        return About(title=title, citation=self.settings.citation)

    def get_address(self) -> str:
        return str(self.settings.path)

    def check(self) -> FileReport:
        return check_table(self._reader, self._mapper, self._genome is not None)

    def read_all_records(self, entity: str) -> pl.DataFrame:
        """Return all `entity` records in the file, with their rows' key columns."""
        with self._lock:
            if entity not in self._cached_records:
                rows = self._reader.indexed_file.read_all()
                keys = ("chrom", "pos", "ref", "alt", "rsid") if self._subjects[entity] else ()
                self._cached_records[entity] = self._reader.build_records(entity, rows, *keys)
            return self._cached_records[entity]

    def _validate_key_columns(self) -> None:
        keys, prefix = self._mapper.key_fields, f"Source '{self.name}':"
        has_variant_key = {"chrom", "pos"} <= keys or {"chrom", "start", "end"} <= keys
        has_variant_key |= "rsid" in keys and not keys & {"chrom", "pos", "start", "end"}
        if "variant" in self._subjects.values() and not has_variant_key:
            raise ConfigError(
                f"{prefix} `columns` must identify each row's variant: chrom, pos, ref and "
                "alt; or variant; or rsid; or chrom and pos; or chrom, start and end."
            )
        has_effect = "effect_allele" in keys
        for field, required_field in ("ref", "alt"), ("other_allele", "effect_allele"):
            if field in keys and required_field not in keys:
                raise ConfigError(f"{prefix} {field} requires {required_field} in `columns`.")
        if has_effect and "alt" in keys and "ref" not in keys:
            raise ConfigError(f"{prefix} alt with effect_allele requires ref in `columns`.")
        message = f"{prefix} `columns` must include chrom, pos, ref and alt, or variant"
        if not {"chrom", "pos", "ref"} <= keys:
            if "Variant" in self._subjects:
                raise ConfigError(f"{message}.")
            if "Linkage" in self._subjects and "rsid" not in keys:
                raise ConfigError(f"{message}, or rsid.")
        if not self.offers():
            raise ConfigError(
                f"{prefix} map {self._mapper.entities[0]} in `also`, and an observation in `gives`."
            )

    def _can_resolve_variants(self) -> bool:
        keys, setting = self._mapper.key_fields, self.settings.identifies
        if not {"chrom", "pos", "ref", "alt"} <= keys:
            return False
        if setting is not None or "Variant" in self._subjects:
            return setting is not False
        file = self._reader.indexed_file
        is_large = file.indexed and file.resource.size > _MAX_RSID_SCAN_BYTES
        # A score table may list every possible allele, not only observed ones.
        return not is_large and ("rsid" in keys or self._mapper.entities != ("Prediction",))

    def _match_allele_rows(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Join the alleles in `keys` to their rows. The last result is cached for other offers."""
        key_fields = self._mapper.key_fields
        keys = keys.select(
            "key", "chrom", "pos", "ref", "alt", *() if "chrom" in key_fields else ["rsid"]
        )
        with self._lock:
            if self._cached_match is None or not self._cached_match[0].equals(keys):
                match = (
                    key_matching.match_by_interval
                    if self._matches_by_interval
                    else key_matching.match_by_site
                )
                self._cached_match = keys, match(keys, self._reader.fetch_allele_rows(keys))
            return self._cached_match[1]

    def _query_alleles(self, entity: str, request: Request) -> Reply:
        matches = self._match_allele_rows(request.keys)
        rows = matches.drop_nulls("match")
        if entity == "RegulatoryFeature" and self._matches_by_interval:
            records = _add_default_feature_names(
                self._reader.build_records(entity, rows, "key", "match", *_SPAN_COLUMNS)
            )
        else:
            records = self._reader.build_records(entity, rows, "key", "match")
        is_listed = pl.col("key").is_in(rows["key"].implode())
        empty_reason = pl.when(is_listed).then(pl.lit(f"listed with no {entity}"))
        swapped_reason = pl.when(pl.col("key").is_in(matches["key"].implode())).then(
            pl.lit(_SWAPPED_ALLELES_REASON)
        )
        remarks = self._mark_uncovered(
            exclude_keys(request.keys, records), empty_reason, swapped_reason
        )
        if entity == "Frequency" and {"chrom", "pos", "ref", "alt"} <= self._mapper.key_fields:
            unlisted = exclude_keys(exclude_keys(request.keys, matches), remarks)
            if unlisted.height:
                records = pl.concat(
                    [records, self._build_absences(unlisted)], how="diagonal_relaxed"
                )
        return Reply({entity: records} | self._build_referenced_entities(rows), remarks)

    def _build_absences(self, unlisted: pl.DataFrame) -> pl.DataFrame:
        """Build a record for each `unlisted` allele at a site that a large study covers."""
        if self._genome is None:
            # Without left-alignment, the table may list an indel at another position.
            unlisted = unlisted.filter(
                pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()
            )
        position = pl.col("pos")
        regions = unlisted.select(
            "chrom", start=(position - COVERAGE_DISTANCE).clip(1), end=position + COVERAGE_DISTANCE
        )
        rows = self._reader.indexed_file.fetch_regions(regions)
        records = self._reader.build_records("Frequency", rows, "chrom", "pos")
        neighbors = cast_to_schema(Frequency, records).hstack(records.select("chrom", "pos"))
        return build_flanked_absences(unlisted, neighbors).with_columns(match=pl.lit("allele"))

    def _build_referenced_entities(self, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """Build the gene, transcript, trait and pathway records in `rows`."""
        entities = (
            entity
            for entity, subject in self._subjects.items()
            if not subject and entity != "Variant"
        )
        return {
            entity: self._reader.build_records(entity, rows).unique(maintain_order=True)
            for entity in entities
        }

    def _query_variants(self, kind: KeyKind, request: Request) -> Reply:
        keys = request.keys
        if kind == "allele":
            rows = self._match_allele_rows(keys).drop_nulls("match")
        elif kind == "rsid":
            rows = self._reader.fetch_rsid_rows(keys["key"]).with_columns(key="rsid")
        else:
            rows = self._reader.indexed_file.fetch_regions(keys)
            rows = join_region_keys(rows, keys)
        rows = key_matching.filter_valid_alleles(rows)
        rsid = pl.col("rsid") if "rsid" in rows.columns else pl.lit(None, pl.String)
        rows = rows.with_columns(rsid=pl.when(is_rsid(rsid)).then(rsid))
        if "Variant" in self._subjects:
            variants = self._reader.build_records("Variant", rows, "key")
        else:
            variants = rows.select("key", "chrom", "pos", "ref", "alt", "rsid")
        records = {"Variant": variants.unique(maintain_order=True)}
        unmatched_keys = exclude_keys(keys, variants)
        remarks = (
            self._coverage.mark_unlocated(unmatched_keys)
            if kind == "rsid"
            else self._mark_uncovered(unmatched_keys)
        )
        if kind == "region":
            remarks = pl.concat(
                [remarks, self._coverage.mark_partially_covered(exclude_keys(keys, remarks))]
            )
        return Reply(records, remarks)

    def _query_linkage(self, request: Request) -> Reply:
        keys = request.keys
        pairs = self._fetch_linkage_pairs(keys)
        pairs = pl.concat([pairs, pairs.with_columns(key="proxy", proxy="key")])
        names = pl.concat(keys.select(name=name, allele="key") for name in ("key", "rsid"))
        pairs = pairs.filter(pl.col("key") != pl.col("proxy"))
        pairs = pairs.join(names, left_on="key", right_on="name", maintain_order="left_right")
        pairs = pairs.with_columns(key="allele").drop("allele")
        covered = keys.filter(self._coverage.is_covered(keys))
        pairs = pairs.filter(pl.col("key").is_in(covered["key"].implode()))
        reason, population = "not in the panel", request.population.upper()
        if "population" in pairs.columns:
            pairs = pairs.filter(pl.col("population").fill_null("ALL").is_in([population, "ALL"]))
            reason += f" for {population}"
        remarks = self._coverage.mark_uncovered(
            exclude_keys(keys, pairs), [], default_reason=reason
        )
        if request.min_r2 < self.settings.min_r2:
            caveat = f"it lists pairs only down to r2 {self.settings.min_r2}"
            remarks = pl.concat([remarks, mark_answered(exclude_keys(keys, remarks), caveat)])
        pairs = pairs.filter(pl.col("r2") >= request.min_r2, pl.col("key") != pl.col("proxy"))
        return Reply({"Linkage": pairs.unique(maintain_order=True)}, remarks)

    def _fetch_linkage_pairs(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Return `Linkage` records near `keys`; `key` and `proxy` are allele IDs or rsIDs."""
        file, key_fields = self._reader.indexed_file, self._mapper.key_fields
        windows = keys.select(
            "chrom", start=pl.col("pos") - _LD_WINDOW_BASES, end=pl.col("pos") + _LD_WINDOW_BASES
        )
        rows = file.fetch_regions(windows) if "chrom" in key_fields else file.read_all()
        if "ref" in key_fields:
            rows = key_matching.filter_valid_alleles(rows).with_columns(key=format_allele_id())
        else:
            rows = rows.with_columns(key="rsid").filter(is_rsid(pl.col("key")))
        pairs = self._reader.build_records("Linkage", rows, "key")
        proxies = normalize_alleles(pairs.select(parse_allele_id(pl.col("proxy"))), self._genome)
        pairs = pairs.with_columns(
            proxy=pl.coalesce(proxies.select(format_allele_id()).to_series(), "proxy")
        )
        # The sign of r depends on the counted allele, which an rsID does not identify.
        return pairs if "ref" in key_fields else pairs.drop("r", strict=False)

    def _list_genes(self, entity: str) -> list[str]:
        return self.read_all_records(entity)["gene"].drop_nulls().unique().to_list()

    def _query_gene_regions(self, request: Request) -> Reply:
        genes = self.read_all_records("Gene").drop_nulls(_SPAN_COLUMNS)
        matches = join_region_keys(genes, request.keys)
        unmatched_keys = exclude_keys(request.keys, matches)
        contigs = genes["chrom"].unique().to_list()
        return Reply({"Gene": matches}, self._coverage.mark_uncovered(unmatched_keys, [], contigs))

    def _query_genes(self, entity: str, request: Request) -> Reply:
        records = self.read_all_records(entity)
        if entity == "Gene":
            matches = key_matching.match_by_gene(request.keys, records, *_GENE_ID_FIELDS)
        else:
            if entity == "Interaction":
                records = _add_reverse_interactions(records)
            matches = key_matching.match_by_gene(request.keys, records, "gene").with_columns(
                gene="key"
            )
        frames = {entity: matches.unique(maintain_order=True)}
        for field, referenced_entity in (
            ("pathway", "Pathway"),
            ("partner", "Gene"),
            ("trait", "Trait"),
        ):
            if referenced_entity in self._subjects and field in matches.columns:
                referenced = key_matching.match_by_gene(
                    matches.select(key=field),
                    self.read_all_records(referenced_entity),
                    *_GENE_ID_FIELDS,
                )
                frames[referenced_entity] = referenced.drop("key").unique(maintain_order=True)
        return Reply(frames, self._coverage.mark_unlocated(exclude_keys(request.keys, matches)))

    def _mark_uncovered(self, unmatched_keys: pl.DataFrame, *reasons: pl.Expr) -> pl.DataFrame:
        """Return remarks for the alleles or regions whose lack of records is inconclusive."""
        if "chrom" in self._mapper.key_fields:
            return self._coverage.mark_uncovered(
                unmatched_keys, reasons, self._reader.indexed_file.list_contigs()
            )
        no_rsid_reason = pl.when(pl.col("rsid").is_null()).then(pl.lit("the allele has no rsID"))
        return self._coverage.mark_uncovered(unmatched_keys, [*reasons, no_rsid_reason])


def _add_reverse_interactions(interactions: pl.DataFrame) -> pl.DataFrame:
    """Add each interaction with `gene` and `partner` swapped, except directed regulatory ones."""
    is_mutual = pl.col("kind").ne_missing("regulatory") if "kind" in interactions else True
    reversed_pairs = interactions.filter(is_mutual).with_columns(gene="partner", partner="gene")
    return pl.concat([interactions, reversed_pairs])


def _add_default_feature_names(features: pl.DataFrame) -> pl.DataFrame:
    location = pl.format("{}:{}-{}", *_SPAN_COLUMNS)
    name = pl.coalesce("feature", location) if "feature" in features.columns else location
    return features.with_columns(feature=name).drop(_SPAN_COLUMNS)
