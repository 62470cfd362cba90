"""The `bed` source: a table whose first three columns are a 0-based, half-open interval."""

from typing import Any

from pydantic import model_validator

from varweigh.wrappers.files.table.source import TableSettings, TableSource


class BedSettings(TableSettings):
    zero_based: bool = True

    @model_validator(mode="before")
    @classmethod
    def _add_bed_defaults(cls, settings: Any) -> Any:
        columns = settings.get("columns", {})
        if isinstance(columns, dict):
            settings = settings | {"columns": {"chrom": 1, "start": 2, "end": 3} | columns}
        return settings if "scores" in settings else {"gives": "RegulatoryFeature"} | settings


class BedSource(TableSource):
    settings_model = BedSettings
    default_header_names = ("chrom", "chr", "start", "chromStart", "chromEnd")
