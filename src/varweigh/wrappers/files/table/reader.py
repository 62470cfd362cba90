"""Read a table source's rows: by region if it has an index, and otherwise once in full."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import cast

import polars as pl
from pydantic import Field

from varweigh.errors import SourceError, VarweighError
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.io import delimited
from varweigh.io.assembly_detection import detect_table_assembly
from varweigh.io.compiled_file import CompiledFile, open_compiled_file
from varweigh.io.parquet import ParquetFile, is_parquet_name
from varweigh.io.rsid_index import find_rsid_lines
from varweigh.io.store import open_store
from varweigh.schema.entities import Assembly
from varweigh.wrappers.files.base import get_search_regions
from varweigh.wrappers.mapping.key_matching import normalize_rows
from varweigh.wrappers.mapping.mapper import MappedSettings, RecordMapper
from varweigh.wrappers.source import Environment, PathSettings

# For this many alleles in a file this small, one full read is faster than region queries.
_FULL_READ_ALLELE_COUNT = 5000
_SMALL_FILE_BYTES = 4 * 2**20
_BROWSER_LINE = r"^(track|browser)\s"


class TableReaderSettings(MappedSettings, PathSettings):
    header: bool | None = None
    """Whether the file has a header row. Required only if all columns are mapped by number."""
    separator: str | None = Field(None, pattern=r"^(?s:.|spaces)$")
    sheet: str | None = None
    zero_based: bool = False
    """Whether `start` is 0-based, as in BED."""
    skip_ragged_rows: bool = False
    """Skip rows with more cells than the header, instead of raising an error."""
    normalized: bool = False
    """Whether all alleles are trimmed, so that a query reads no rows before its allele."""


class TableReader:
    """Reads rows with `RecordMapper.parse_rows`, and normalizes their coordinates and alleles."""

    def __init__(
        self,
        settings: TableReaderSettings,
        mapper: RecordMapper,
        environment: Environment,
        default_header_names: tuple[str, ...] = (),
    ) -> None:
        self._settings, self._mapper, self._cache = settings, mapper, environment.cache
        self._header_names = [
            *default_header_names,
            *(name for name in mapper.columns if isinstance(name, str)),
        ]
        self._resource = settings.resource
        self._layout: delimited.DelimitedFile | None = None
        self._parquet_file = self._open_parquet_file()
        self._layout_store = open_store(self._resource, self._cache, f"layout {settings!r}")
        self.assembly = settings.assembly or self._detect_assembly() or environment.assembly
        self.genome = environment.genome if self.assembly == environment.assembly else None
        # Parsed rows depend on the settings and, through normalization, on the genome.
        purpose = f"{settings!r} {self.genome and self.genome.version}"
        self.indexed_file = self._parquet_file or open_compiled_file(
            self._resource, self._cache, purpose, self._parse_lines, self._iter_normalized_batches
        )
        # Without alleles, only the index's and the table's coordinate bases can differ.
        has_alleles = mapper.key_fields & {"ref", "effect_allele"}
        self.indexed_file.max_shift = MAX_REPEAT_LENGTH if has_alleles else 1

    def _open_parquet_file(self) -> ParquetFile | None:
        if not is_parquet_name(self._settings.path.name):
            return None
        columns = self._settings.columns
        fields = {"chrom": "chrom", "start": "pos" if "pos" in columns else "start", "end": "end"}
        return ParquetFile(
            self._resource,
            list(map(str, self._mapper.columns)),
            {key: str(columns[field]) for key, field in fields.items() if field in columns},
            self._parse_lines,
            self._iter_normalized_batches,
        )

    def _detect_assembly(self) -> Assembly | None:
        """Detect the assembly from the coordinate columns; None if the table has none."""
        fields = sorted({"variant", "pos", "start"} & self._settings.columns.keys())
        if not fields:
            return None
        if frames := self._layout_store and self._layout_store.read_frames("assembly"):
            return cast(Assembly | None, frames[0].item())
        try:
            table = self.layout
            names = [table.resolve_column(str(self._settings.columns[field])) for field in fields]
        except VarweighError:
            return None  # The error is raised again when the source is queried.
        assembly = detect_table_assembly(table, names, str(self._resource))
        if self._layout_store:
            self._layout_store.write_frames("assembly", [pl.DataFrame({"assembly": [assembly]})])
        return assembly

    @cached_property
    def _decimal_comma(self) -> bool | None:
        """Stored, like the assembly, so that a run on compiled rows does not open the file."""
        if not self._layout_store:
            return self.layout.decimal_comma
        frame = self._layout_store.load_frame(
            "decimal comma", lambda: pl.DataFrame({"value": [self.layout.decimal_comma]})
        )
        return cast(bool | None, frame.item())

    @property
    def layout(self) -> delimited.DelimitedFile:
        if self._layout is None:
            with self._open_table() as table:
                self._layout = table
        return self._layout

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield all rows in batches, parsed but not normalized, with their line numbers."""
        with self._open_table() as table:
            self._layout = table
            for cells in table.iter_batches(self._columns.values()):
                yield self._parse_cells(cells)

    def normalize_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Also add `is_searchable`: whether a row moved no further than an index query reads."""
        genome, zero_based = self.genome, self._settings.zero_based
        if "pos" not in rows.columns or not self.indexed_file.indexed:
            return normalize_rows(rows, genome, zero_based).with_columns(is_searchable=True)
        rows = normalize_rows(rows.with_columns(file_pos="pos"), genome, zero_based)
        max_shift = 0 if self._settings.normalized else MAX_REPEAT_LENGTH
        shift = (pl.col("pos") - pl.col("file_pos")).fill_null(0)
        is_searchable = shift.is_between(-MAX_REPEAT_LENGTH, max_shift)
        return rows.with_columns(is_searchable=is_searchable).drop("file_pos")

    def _normalize_searchable_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        # Whether a query read one of the other rows would depend on the store.
        return self.normalize_rows(rows).filter("is_searchable").drop("is_searchable")

    def fetch_allele_rows(self, alleles: pl.DataFrame) -> pl.DataFrame:
        """Return a superset of the normalized rows that match `alleles`."""
        has_index = self.indexed_file.indexed or isinstance(self.indexed_file, CompiledFile)
        if not has_index or "chrom" not in self._mapper.key_fields:
            return self.indexed_file.read_all()
        if alleles.height > _FULL_READ_ALLELE_COUNT and self._resource.size < _SMALL_FILE_BYTES:
            return self.indexed_file.read_all()
        return self.indexed_file.fetch_regions(
            get_search_regions(alleles, self._settings.normalized)
        )

    def fetch_rsid_rows(self, rsids: pl.Series) -> pl.DataFrame:
        if self.indexed_file.indexed:
            rows = self._parse_lines(find_rsid_lines(rsids, self.indexed_file, self._cache))
        else:
            rows = self.indexed_file.read_all()
        return rows.filter(pl.col("rsid").is_in(rsids.implode()))

    def build_records(
        self, entity: str, rows: pl.DataFrame, *retained_columns: str
    ) -> pl.DataFrame:
        location = str(self._settings.path)
        return self._mapper.build_records(
            entity, rows, location, retained_columns, self._decimal_comma
        )

    def _open_table(self) -> AbstractContextManager[delimited.DelimitedFile]:
        if self._parquet_file:
            lines = self._parquet_file.open_lines()
            table = delimited.detect_table(lines, self._header_names, header=True, separator="\t")
            return nullcontext(table)
        settings = self._settings
        has_named_columns = any(isinstance(column, str) for column in self._mapper.columns)
        return delimited.open_table(
            self._resource,
            self._header_names,
            header=True if has_named_columns and settings.header is None else settings.header,
            separator=settings.separator,
            sheet=settings.sheet,
        )

    @cached_property
    def _columns(self) -> dict[str, str]:
        """The header name of each mapped column."""
        if not self.layout.sample:
            raise SourceError(f"{self._settings.path} has no rows.")
        return {
            str(column): self.layout.resolve_column(str(column)) for column in self._mapper.columns
        }

    def _parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        if self._index_error:
            raise SourceError(self._index_error)
        cells = self._split_lines(lines, self._columns.values())
        return self._normalize_searchable_rows(self._parse_cells(cells))

    def _split_lines(self, lines: pl.Series, columns: Collection[str]) -> pl.DataFrame:
        numbered = lines.to_frame("text").with_columns(line=pl.lit(None, pl.Int64))
        return self.layout.split(numbered, columns)

    @cached_property
    def _index_error(self) -> str | None:
        """Set if the first rows' mapped coordinates are outside their indexed intervals."""
        file, mapping = self.indexed_file, self._settings.columns
        if self._parquet_file or not file.indexed or "chrom" not in mapping:
            return None
        header, cells = file.index_header, pl.lit(file.sample).str.split("\t").list
        first, last = (
            cells.get(number - 1, null_on_oob=True).cast(pl.Int64, strict=False)
            for number in (header.start_column, header.end_column or header.start_column)
        )
        for field in ("pos",) if "pos" in mapping else sorted({"start", "end"} & mapping.keys()):
            column = self._columns[str(mapping[field])]
            position = pl.col(column).cast(pl.Int64, strict=False)
            is_outside = ~position.is_between(first - 1, last + 1)
            if self._split_lines(file.sample, [column]).select(is_outside.any()).item():
                return (
                    f"The index of {self._resource} is not on the column {column!r}, which is "
                    f"mapped to `{field}`. Index the file again with tabix -f -b START -e END."
                )
        return None

    def _parse_cells(self, cells: pl.DataFrame) -> pl.DataFrame:
        path, is_valid = self._settings.path, pl.col(delimited.ROW_ERROR).is_null()
        if self._settings.zero_based and (first_column := self.layout.columns[0]) in cells.columns:
            cells = cells.filter(
                ~(pl.col(first_column) + " ").str.contains(_BROWSER_LINE).fill_null(False)
            )
        if cells[delimited.ROW_ERROR].null_count() < cells.height:
            line, error = cells.filter(~is_valid)[delimited.LINE, delimited.ROW_ERROR].row(0)
            if not self._settings.skip_ragged_rows:
                raise SourceError(
                    f"{path}, {f'line {line}' if line else 'a row'}: {error}. Fix the row, or skip "
                    "such rows with skip_ragged_rows = true."
                )
            cells = cells.filter(is_valid)
        mapped_cells = pl.DataFrame(
            {name: cells[header_name] for name, header_name in self._columns.items()}
        )
        return self._mapper.parse_rows(mapped_cells, str(path), cells[delimited.LINE])

    def _iter_normalized_batches(self) -> Iterator[pl.DataFrame]:
        return map(self._normalize_searchable_rows, self.iter_batches())
