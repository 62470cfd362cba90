"""Convert the columns of a table, a VCF or an HTTP response to mediated records.

mapper = RecordMapper(name, settings, catalogue)
rows = mapper.parse_rows(frame, location, lines)  # typed key columns, other cells as text
rows = ...                                        # the source adds the `key` column
records = mapper.build_records("Qtl", rows, location)
"""

from collections.abc import Mapping, Sequence

import polars as pl
import pydantic

from varweigh.errors import ConfigError, SourceError, format_suggestion
from varweigh.genomics.effect_sizes import convert_odds_ratio_to_beta, flip_effect_allele
from varweigh.io.delimited import normalize_column_name
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.frames import get_allowed_values, get_frame_schema
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.validation import StrictModel
from varweigh.wrappers.mapping.field_parser import FieldParser, FieldSpec
from varweigh.wrappers.source import Settings

Column = str | pydantic.PositiveInt
"""A column name, or a 1-based column number."""
Constant = str | bool | int | float | list[str]

KEY_SCHEMA = pl.Schema(
    dict.fromkeys(("variant", "chrom", "ref", "alt", "rsid"), pl.String())
    | dict.fromkeys(("effect_allele", "other_allele"), pl.String())
    | dict.fromkeys(("pos", "start", "end"), pl.Int64())
)
"""The fields that identify a row's variant. `variant` is chrom:pos:ref:alt in one cell."""

_MEDIATOR_FIELDS = {
    "node",
    "source",
    "reporters",
    "belief",
    "join",
    "match",
    "superseded",
    "assembly",
}
_GROUPED_PMID_PATTERN = r"\b(\d{1,2})[,.' ](\d{3})[,.' ](\d{3})\b|\b(\d{1,3})[,.' ](\d{3})\b"
"""A PMID, of at most eight digits, that a spreadsheet has formatted with thousands separators."""
_LIST_ITEM_PATTERN = r"[^;,|\s](?:[^;,|]*[^;,|\s])?"


class FieldMapping(StrictModel):
    """The mapping from a row to a record of one entity."""

    gives: str = ""
    columns: dict[str, Column] = pydantic.Field({})
    """The source column of each field."""
    constants: dict[str, Constant] = pydantic.Field({})
    """Fields with the same value in every record."""
    split: dict[str, str] = pydantic.Field({})
    """The separator of each list-valued field. Each item yields a record."""
    values: dict[str, dict[str, str]] = pydantic.Field({})
    """For each field, a translation from the source's values to the schema's."""
    signed: tuple[str, ...] = ()
    """Fields besides `beta` whose sign is relative to the effect allele."""


class MappedSettings(Settings, FieldMapping):
    """Settings of a source that is configured with field mappings."""

    scores: dict[str, Column] = pydantic.Field({})
    """The score column of each prediction method."""
    also: tuple[FieldMapping, ...] = ()
    """Additional mappings, applied to the same rows."""
    missing: tuple[str | int | float, ...] = ()
    """Missing-value markers, in addition to the defaults."""


class RecordMapper:
    """Applies a source's field mappings. The constructor validates them against the schema."""

    def __init__(self, name: str, settings: MappedSettings, catalogue: EntityRegistry) -> None:
        self._name, self._catalogue = name, catalogue
        self._missing = settings.missing
        # For Gene, chrom, start and end are record fields, not keys.
        key_fields = () if settings.gives == "Gene" else KEY_SCHEMA.names()
        self._key_mapping, primary_mapping = (
            _filter_mapping(settings, key_fields, True),
            _filter_mapping(settings, key_fields, False),
        )
        self._mappings = [
            *([primary_mapping] if primary_mapping.gives else []),
            *(
                FieldMapping(
                    gives="Prediction", columns={"score": column}, constants={"method": method}
                )
                for method, column in settings.scores.items()
            ),
            *settings.also,
        ]
        if not self._mappings or (
            not primary_mapping.gives and (primary_mapping.columns or primary_mapping.constants)
        ):
            raise ConfigError(f"Source '{name}' must set `gives`, as in gives = \"Qtl\".")
        for mapping in self._mappings:
            self._validate_mapping(mapping)
        self.entities = tuple(dict.fromkeys(mapping.gives for mapping in self._mappings))
        self.key_fields = frozenset(self._key_mapping.columns) | frozenset(
            self._key_mapping.constants
        )
        """The fields of `KEY_SCHEMA` that the rows have."""
        if "variant" in self.key_fields:
            self.key_fields |= {"chrom", "pos", "ref", "alt"}
        used_columns = (
            column
            for mapping in (self._key_mapping, *self._mappings)
            for column in mapping.columns.values()
        )
        self.columns = tuple(dict.fromkeys(used_columns))
        """All source columns that the mappings read."""

    def parse_rows(
        self, frame: pl.DataFrame, location: str, lines: pl.Series | None = None
    ) -> pl.DataFrame:
        """Return each row of `frame` with typed `key_fields` and the text cells of other fields.

        `location` names the file or request in errors, and `lines` gives the rows' line numbers.
        A column number selects the column of `frame` with that name, or else at that position.
        """
        cells = [
            _find_column(frame, column, location).alias(_get_cell_name(column))
            for column in self.columns
        ]
        line = pl.repeat(None, frame.height, dtype=pl.Int64, eager=True) if lines is None else lines
        rows = pl.DataFrame([*cells, line.alias("line")])
        keys = FieldParser(location, self._missing).parse_fields(
            rows, self._build_field_specs(self._key_mapping, KEY_SCHEMA)
        )
        if "variant" in keys.columns:
            keys = keys.with_columns(parse_allele_id(pl.col("variant"))).drop("variant")
        record_columns = {
            column for mapping in self._mappings for column in mapping.columns.values()
        }
        return rows.drop(
            _get_cell_name(column) for column in self.columns if column not in record_columns
        ).with_columns(keys)

    def build_records(
        self,
        entity: str,
        rows: pl.DataFrame,
        location: str,
        retained_columns: Sequence[str] = ("key", "match"),
        decimal_comma: bool | None = None,
    ) -> pl.DataFrame:
        """Build `entity` records from `rows`, with those `retained_columns` that the rows have.

        `rows` come from `parse_rows`. Where their optional `flip` column is true, the effect allele
        is REF, and values are converted to ALT. Rows that lack a required value are dropped.
        """
        if entity == "Variant":
            retained_columns = [*retained_columns, "chrom", "pos", "ref", "alt", "rsid"]
        present_columns = [name for name in dict.fromkeys(retained_columns) if name in rows.columns]
        mappings = [mapping for mapping in self._mappings if mapping.gives == entity]
        parser = FieldParser(location, self._missing, decimal_comma)
        frames = [
            self._apply_mapping(mapping, rows, parser, present_columns) for mapping in mappings
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    def _apply_mapping(
        self,
        mapping: FieldMapping,
        rows: pl.DataFrame,
        parser: FieldParser,
        retained_columns: list[str],
    ) -> pl.DataFrame:
        entity = mapping.gives
        for field, separator in mapping.split.items():
            cell = _get_cell_name(mapping.columns[field])
            items = pl.col(cell).cast(pl.String).str.split(separator)
            rows = rows.with_columns(items).explode(cell, keep_nulls=True)
        model_fields, fields = (
            self._catalogue[entity].model_fields,
            self._get_mappable_fields(entity),
        )
        specs = {field.name: field for field in self._build_field_specs(mapping, fields)}
        values = parser.parse_fields(rows, list(specs.values()))
        if "odds_ratio" in specs and "odds_ratio" not in model_fields:
            beta = convert_odds_ratio_to_beta(pl.col("odds_ratio"))
            values = values.with_columns(beta).rename({"odds_ratio": "beta"})
        if "p_value" in specs and "neg_log_p" in model_fields and "neg_log_p" not in specs:
            values = values.with_columns(
                neg_log_p=parser.compute_neg_log_p(rows, specs["p_value"], values)
            )
        records = rows.select(name for name in (*retained_columns, "flip") if name in rows.columns)
        records = pl.DataFrame(records.to_dict() | values.to_dict())
        if "flip" in records.columns:
            records = flip_effect_allele(records, pl.col("flip"), mapping.signed).drop("flip")
        records = _add_origins(records, entity, "pmid" in model_fields)
        if required_fields := self._list_required_fields(entity):
            return records.drop_nulls(required_fields)
        if mapped_fields := [field for field in mapping.columns if field in records.columns]:
            records = records.filter(pl.any_horizontal(pl.col(mapped_fields).is_not_null()))
        return records

    def _build_field_specs(
        self, mapping: FieldMapping, fields: Mapping[str, pl.DataType]
    ) -> list[FieldSpec]:
        cells = {
            name: (pl.col(_get_cell_name(column)), f"column {column!r}")
            for name, column in mapping.columns.items()
        }
        for name, constant in mapping.constants.items():
            text = ";".join(constant) if isinstance(constant, list) else str(constant)
            cells[name] = (pl.lit(text), "the constants")
        model = self._catalogue.get(mapping.gives)
        return [
            FieldSpec(
                name,
                fields[name],
                *cell,
                get_allowed_values(model, name) if model and name in model.model_fields else (),
                mapping.values.get(name, {}),
            )
            for name, cell in cells.items()
        ]

    def _get_mappable_fields(self, entity: str) -> dict[str, pl.DataType]:
        """Return the dtype of each field of `entity` that a mapping may set."""
        schema = get_frame_schema(self._catalogue[entity])
        fields = {
            name: dtype
            for name, dtype in schema.items()
            if name not in {*_MEDIATOR_FIELDS, "variant"}
        }
        if "origins" in fields:
            fields = {"pmid": pl.String()} | fields | {"origins": pl.String()}
        if "beta" in fields:
            fields["odds_ratio"] = pl.Float64()
        return fields

    def _list_required_fields(self, entity: str) -> list[str]:
        fields = self._catalogue[entity].model_fields.items()
        required = [name for name, field in fields if field.is_required() and name != "variant"]
        return [] if entity == "Variant" else required

    def _validate_mapping(self, mapping: FieldMapping) -> None:
        entity, prefix = mapping.gives, f"Source '{self._name}':"
        if entity not in self._catalogue:
            self._catalogue.require_builtin(entity, f"The source '{self._name}'")
            hint = format_suggestion(entity, self._catalogue)
            raise ConfigError(f"{prefix} unknown entity '{entity}'. {hint}")
        fields, mapped_fields = (
            self._get_mappable_fields(entity),
            [*mapping.columns, *mapping.constants],
        )
        for field in mapped_fields:
            if field not in fields:
                hint = format_suggestion(field, {*fields, *KEY_SCHEMA} - {field})
                raise ConfigError(f"{prefix} {entity} has no field '{field}'. {hint}")
            if mapped_fields.count(field) > 1:
                raise ConfigError(f"{prefix} '{field}' is both a column and a constant. Keep one.")
        if {"beta", "odds_ratio"} <= set(mapped_fields):
            raise ConfigError(f"{prefix} map beta or odds_ratio, not both.")
        for field in (*mapping.split, *mapping.values, *mapping.signed):
            if field not in mapping.columns:
                hint = format_suggestion(field, mapping.columns)
                raise ConfigError(f"{prefix} '{field}' is not a key of `columns`. {hint}")
        required_fields = self._list_required_fields(entity)
        if missing_fields := [field for field in required_fields if field not in mapped_fields]:
            raise ConfigError(
                f"{prefix} {entity} needs {' and '.join(missing_fields)} in `columns` or "
                f"`constants`, {_format_mapping_example(missing_fields[0])}"
            )


def _format_mapping_example(field: str) -> str:
    if field == "kind":
        return 'as in constants = { kind = "enhancer" }, or "promoter" or "open_chromatin".'
    return f'as in columns = {{ {field} = "ITS COLUMN" }}.'


def _filter_mapping(mapping: FieldMapping, fields: Sequence[str], include: bool) -> FieldMapping:
    """Restrict `mapping` to `fields` if `include` is true, and to the other fields otherwise."""
    updates = {
        attribute: {
            field: value
            for field, value in getattr(mapping, attribute).items()
            if (field in fields) == include
        }
        for attribute in ("columns", "constants", "values")
    }
    return mapping.model_copy(update=updates)


def _get_cell_name(column: Column) -> str:
    """Return an internal column name that cannot collide with a field name."""
    return f"cell {column!r}"


def _find_column(frame: pl.DataFrame, column: Column, where: str) -> pl.Series:
    if str(column) in frame.columns:
        return frame[str(column)]
    if isinstance(column, int) and column <= frame.width:
        return frame.to_series(column - 1)
    matches = [
        name
        for name in frame.columns
        if normalize_column_name(name) == normalize_column_name(str(column))
    ]
    if len(matches) != 1:
        raise SourceError(
            f"{where} has no column {column!r}. {format_suggestion(str(column), frame.columns)}"
        )
    return frame[matches[0]]


def _add_origins(records: pl.DataFrame, entity: str, keeps_pmid: bool) -> pl.DataFrame:
    """Merge the `origins` and `pmid` cells into the list column `origins`."""
    lists = []
    if "pmid" in records.columns:
        text = pl.col("pmid").str.normalize("NFKC")
        text = text.str.replace_all(r"(?i)(pmid|pubmed)\s*:?|[.,]00?\b", "")
        text = text.str.replace_all(_GROUPED_PMID_PATTERN, "${1}${2}${3}${4}${5}")
        pmids = text.str.extract_all(r"[^;,|\s]*\d[^;,|\s]*").list.unique(maintain_order=True)
        records = records.with_columns(pmid=pmids)
        if keeps_pmid or entity == "Interaction":
            # These entities have one record for each publication.
            records = records.explode("pmid", empty_as_null=True)
            lists.append(pl.concat_list("pmid:" + pl.col("pmid")).list.drop_nulls())
        else:
            lists.append(pl.col("pmid").list.eval("pmid:" + pl.element()))
    if "origins" in records.columns:
        lists.append(pl.col("origins").str.extract_all(_LIST_ITEM_PATTERN))
    if not lists:
        return records
    # On text, `list.sort` is about 40 times slower than `list.eval`.
    origins = pl.concat_list(items.fill_null([]) for items in lists).list.eval(pl.element().sort())
    records = records.with_columns(origins=pl.when(origins.list.len() > 0).then(origins))
    return records if keeps_pmid else records.drop("pmid", strict=False)
