"""Reader of PanelApp's API records: one panel or an array of them as JSON, or one on each line."""

import polars as pl
from pydantic import BaseModel, TypeAdapter, ValidationError

from varweigh.errors import InputError
from varweigh.io.lines import LineReader
from varweigh.io.text import join_lines

_SCHEMA = pl.Schema(
    dict.fromkeys(("symbol", "panel", "name", "mode"), pl.String)
    | {"confidence": pl.Int64, "phenotypes": pl.List(pl.String)}
)
GREEN_CONFIDENCE = 3


class _PanelGene(BaseModel, defer_build=True):
    entity_name: str
    confidence_level: int
    mode_of_inheritance: str | None = None
    phenotypes: list[str] | None = None


class _Panel(BaseModel, defer_build=True):
    id: int
    name: str
    genes: list[_PanelGene]


def parse_panels(text: LineReader) -> pl.DataFrame:
    """Return `symbol panel name mode confidence phenotypes` for each gene in `text`."""
    try:
        panels = _validate_panels(join_lines(text))
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"])) or "the text"
        raise InputError(
            f"{text.name} is not PanelApp's JSON: {location}: {detail['msg']}."
        ) from None
    if not panels:
        raise InputError(f"{text.name} has no panel. Download it again.")
    rows = [
        (
            *(gene.entity_name, f"PanelApp:{panel.id}", panel.name),
            *(gene.mode_of_inheritance, gene.confidence_level, gene.phenotypes),
        )
        for panel in panels
        for gene in panel.genes
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _validate_panels(text: str) -> list[_Panel]:
    if text.lstrip().startswith("["):
        return TypeAdapter(list[_Panel]).validate_json(text)
    lines = [line for line in text.split("\n") if line.strip()]
    documents = lines if all(line.startswith("{") for line in lines) else [text]
    return [_Panel.model_validate_json(document) for document in documents]
