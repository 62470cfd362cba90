"""The `vcf` source: maps the INFO fields of any VCF to records."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

import polars as pl
import pydantic

from varweigh.errors import ConfigError, SourceError, format_suggestion
from varweigh.io import vcf, vcf_annotations
from varweigh.schema.provenance import About
from varweigh.wrappers.files.base import FileSourceSettings
from varweigh.wrappers.files.vcf_base import VcfSource
from varweigh.wrappers.mapping.mapper import MappedSettings, RecordMapper
from varweigh.wrappers.source import Environment

_FIXED_COLUMNS = {"ID": "id", "QUAL": "qual", "FILTER": "filter"}
# KEY[3] or KEY[NAME] addresses one part of a delimited value.
_PART_PATTERN = re.compile(r"(.+?)(?:\[(.+)\])?")
_SPLICEAI_GENE = "spliceai_gene"


class VcfInfoSettings(MappedSettings, FileSourceSettings):
    title: str | None = None
    citation: str | None = None
    complete: bool = True
    """False if an unlisted allele may be untested, which makes it `not_covered`."""
    part_separator: str = pydantic.Field("|", min_length=1)
    """The delimiter between the parts that a column such as `KEY[2]` addresses."""


class VcfInfoSource(VcfSource[VcfInfoSettings]):
    settings_model = VcfInfoSettings

    def __init__(self, name: str, settings: VcfInfoSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._mapper = mapper = RecordMapper(name, settings, environment.catalogue)
        self._subjects = {
            entity: environment.catalogue.get_subject_field(entity) for entity in mapper.entities
        }
        self.is_complete = settings.complete
        if mapper.key_fields - {"rsid"}:
            key_fields = ", ".join(sorted(mapper.key_fields - {"rsid"}))
            raise ConfigError(
                f"Source '{name}': remove {key_fields} from `columns`; a VCF defines the alleles."
            )
        if "gene" in self._subjects.values() or not self.entities:
            raise ConfigError(
                f"Source '{name}': a VCF is looked up by allele, so it requires records about "
                'variants. For records about genes, use kind = "table".'
            )

    def about(self) -> About:
        title = self.settings.title or self.settings.path.name
        return About(title=title, citation=self.settings.citation)

    @property
    def entities(self) -> Sequence[str]:
        return [
            entity for entity, subject in self._subjects.items() if subject or entity == "Variant"
        ]

    def is_absence_inconclusive(self, entity: str) -> bool:
        return entity != "Variant"

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        rows = super().parse_lines(lines)
        return vcf_annotations.add_vep_representations(rows) if self._vep_keys else rows

    def prepare_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        # A frame without columns has no rows, so ID is the default.
        columns = {
            column: self._parse_column(column)
            for column in map(str, self._mapper.columns or ["ID"])
        }
        delimited_keys = [key for key, part in columns.values() if part or self._is_spliceai(key)]
        for key in dict.fromkeys(delimited_keys):
            rows = self._explode_entries(rows, key)
        expressions = {column: self._extract_field(*address) for column, address in columns.items()}
        cells = rows.with_columns(**expressions).select(expressions.keys())
        mapped = self._mapper.parse_rows(cells, str(self.settings.path))
        genes = [
            vcf_annotations.parse_spliceai_entry(_get_entry(key)).gene.alias(_SPLICEAI_GENE)
            for key in delimited_keys
            if self._is_spliceai(key)
        ]
        return mapped.with_columns(*rows.select("key", "chrom", "pos", "ref", "alt", *genes[:1]))

    def build_records(self, entity: str, rows: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        referenced_entities = [entity for entity in self._subjects if entity not in self.entities]
        location = str(self.settings.path)
        records = {
            entity: self._mapper.build_records(entity, rows, location)
            for entity in (entity, *referenced_entities)
            if entity != "Prediction"
        }
        if entity == "Prediction":
            records[entity] = self._build_predictions(rows, location)
        return records

    def _build_predictions(self, rows: pl.DataFrame, location: str) -> pl.DataFrame:
        """Build `Prediction` records. A score from a SpliceAI entry has that entry's gene."""
        records = self._mapper.build_records("Prediction", rows, location, ("key", _SPLICEAI_GENE))
        if _SPLICEAI_GENE not in records.columns:
            return records
        methods = [
            method
            for method, column in self.settings.scores.items()
            if self._is_spliceai(self._parse_column(str(column))[0])
        ]
        gene = pl.when(pl.col("method").is_in(methods)).then(_SPLICEAI_GENE)
        return records.with_columns(gene=pl.coalesce(pl.col("^gene$"), gene)).drop(_SPLICEAI_GENE)

    @cached_property
    def _vep_keys(self) -> list[str]:
        return [layout.key for layout in vcf_annotations.detect_layouts(self.header, ())]

    def _is_spliceai(self, key: str) -> bool:
        is_numeric = self.header.info.get(key, {}).get("Type") in ("Float", "Integer")
        has_deltas = vcf_annotations.get_declared_fields(self.header, key)[2:3] == ["DS_AG"]
        return has_deltas or (key.lower() == "spliceai" and not is_numeric)

    def _parse_column(self, column: str) -> tuple[str, int | None]:
        """Return the file's spelling of the key in `column`, and its 1-based part index, if any."""
        match = _PART_PATTERN.fullmatch(column)
        key, part = match.groups() if match else (column, None)
        key = self._find_name(key, [*self.info_keys, *_FIXED_COLUMNS], "INFO field")
        if part is None:
            return key, None
        if part.isdecimal() and int(part) > 0:
            return key, int(part)
        names = vcf_annotations.get_declared_fields(self.header, key)
        description = f"part number (from 1) or declared part of {key} named"
        return key, names.index(self._find_name(part, names, description)) + 1

    def _find_name(self, name: str, names: Sequence[str], description: str) -> str:
        matches = [candidate for candidate in names if candidate.lower() == name.lower()]
        if name not in names and len(matches) != 1:
            hint = format_suggestion(name, names)
            raise SourceError(f"{self.settings.path} has no {description} '{name}'. {hint}")
        return name if name in names else matches[0]

    def _explode_entries(self, rows: pl.DataFrame, key: str) -> pl.DataFrame:
        """Return a row for each comma-separated entry of `key`; another ALT's entry is null."""
        entry, value = _get_entry(key), self._extract_value(key)
        name = entry.meta.output_name()
        if self.settings.part_separator == ",":
            return rows.with_columns(value.alias(name))
        rows = rows.with_columns(value.str.split(",").alias(name)).explode(name, keep_nulls=True)
        fields = [field.lower() for field in vcf_annotations.get_declared_fields(self.header, key)]
        if self._is_spliceai(key):
            allele = vcf_annotations.parse_spliceai_entry(entry).allele
        elif "allele" in fields:
            allele = self._extract_field(key, fields.index("allele") + 1).str.to_uppercase()
        else:
            return rows
        is_match = allele == pl.col("vep_alt" if key in self._vep_keys else "vcf_alt")
        return rows.with_columns(pl.when(is_match.fill_null(True)).then(entry))

    def _extract_field(self, key: str, part: int | None) -> pl.Expr:
        if part:
            parts = _get_entry(key).str.split(self.settings.part_separator)
            return vcf.unescape_value(parts.list.get(part - 1, null_on_oob=True))
        if self._is_spliceai(key):
            entry = _get_entry(key)
            delta = vcf_annotations.parse_spliceai_entry(entry).largest_delta.cast(pl.String)
            return pl.when(entry.str.contains(r"\|")).then(delta).otherwise(entry)
        value = self._extract_value(key)
        return vcf.unescape_value(value) if key in self.info_keys else value

    def _extract_value(self, key: str) -> pl.Expr:
        if key not in self.info_keys:
            return pl.col(_FIXED_COLUMNS[key])
        if self.header.info.get(key, {}).get("Type") == "Flag":
            return vcf.has_flag(key).cast(pl.String)
        return vcf.extract_info(key, self.header)


def _get_entry(key: str) -> pl.Expr:
    return pl.col(f"entry {key}")
