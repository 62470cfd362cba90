"""Short labels of records, for query answers and their paths."""

import polars as pl

from varweigh.schema.entities import Observation
from varweigh.schema.graph import Graph


def build_record_labels(graph: Graph, nodes: pl.Series) -> pl.DataFrame:
    """Return `node entity answer detail sources label` for `nodes`. `label` is used in paths."""
    text_columns = dict.fromkeys(("entity", "answer", "detail", "sources", "label"), pl.String)
    frames = [pl.DataFrame(schema={"node": pl.Int64, **text_columns})]
    for entity, records in graph.records.items():
        model = graph.catalogue[entity]
        if issubclass(model, Observation):
            answer = pl.col(model.subject)
            fields = [field for field in model.identity if field != model.subject]
            detail = _join_non_null(
                [_format_field(field, records.schema[field]) for field in fields]
            )
            label = pl.format("{}({})", pl.lit(entity), _join_non_null([detail, "reporters"], "; "))
        else:
            answer = pl.col("id")
            names = [field for field in ("rsid", "name") if field in records.columns]
            detail = pl.coalesce(*names, pl.lit(None, pl.String))
            label = pl.coalesce(detail, answer) if entity != "Gene" else answer
        selected_records = records.filter(pl.col("node").is_in(nodes.implode()))
        frames.append(
            selected_records.select(
                "node",
                entity=pl.lit(entity),
                answer=answer,
                detail=detail,
                sources="reporters",
                label=label,
            )
        )
    return pl.concat(frames)


def _join_non_null(values: list[pl.Expr | str], separator: str = ", ") -> pl.Expr:
    return pl.concat_str(values, separator=separator, ignore_nulls=True).replace("", None)


def _format_field(field: str, dtype: pl.DataType) -> pl.Expr:
    """Format `field` as text. Numbers and booleans are prefixed with the field name."""
    value = pl.col(field)
    if dtype == pl.String:
        return value
    if isinstance(dtype, pl.List):
        return value.list.join(" ")
    return f"{field} " + (value.round_sig_figs(3) if dtype.is_float() else value).cast(pl.String)
