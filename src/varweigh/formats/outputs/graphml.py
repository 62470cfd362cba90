"""GraphML output. Elements are formatted by column: networkx formats one value at a time."""

from typing import IO

import polars as pl

from varweigh.formats.outputs.graph_export import build_edge_frame, iter_node_frames
from varweigh.formats.outputs.xml_text import escape_text, write_fragments
from varweigh.schema.graph import Graph

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_TYPES = {
    pl.String(): "string",
    pl.Int64(): "long",
    pl.Float64(): "double",
    pl.Boolean(): "boolean",
}

type _KeyIds = dict[tuple[str, str, str], str]
"""The id of each attribute, by scope, name and type."""


def write_graphml(graph: Graph, seeds: pl.Series, stream: IO[bytes]) -> None:
    """Write the graph that `to_networkx` builds from `graph` and `seeds`."""
    key_ids: _KeyIds = {("graph", "assembly", "string"): "d0"}
    elements = []
    for nodes in iter_node_frames(graph):
        data = _format_data(nodes.drop("node"), "node", key_ids)
        elements.append((nodes, [pl.format('<node id="{}">', "node"), *data, pl.lit("</node>\n")]))
    edges = build_edge_frame(graph, seeds).sort("tail", maintain_order=True)
    edges = edges.with_columns(id=pl.int_range(pl.len()).over("tail", "head"))
    start_tag = pl.format('<edge source="{}" target="{}" id="{}">', "tail", "head", "id")
    data = _format_data(edges.select("p", "field"), "edge", key_ids)
    elements.append((edges, [start_tag, *data, pl.lit("</edge>\n")]))

    header = [f"<?xml version='1.0' encoding='utf-8'?>\n<graphml xmlns=\"{_NAMESPACE}\">"]
    header += [
        f'<key id="{key_id}" for="{scope}" attr.name="{name}" attr.type="{key_type}"/>'
        for (scope, name, key_type), key_id in key_ids.items()
    ]
    header += [f'<graph edgedefault="directed"><data key="d0">{graph.assembly}</data>\n']
    stream.write("\n".join(header).encode())
    for frame, fragments in elements:
        write_fragments(frame, fragments, stream)
    stream.write(b"</graph></graphml>\n")


def _format_data(frame: pl.DataFrame, scope: str, key_ids: _KeyIds) -> list[pl.Expr]:
    """Return a `data` element for each column that has values, and add its key to `key_ids`."""
    elements = []
    for column in frame:
        if column.count():
            key = (scope, column.name, _TYPES[column.dtype])
            key_id = key_ids.setdefault(key, f"d{len(key_ids)}")
            value = escape_text(column.name) if column.dtype == pl.String else pl.col(column.name)
            if column.dtype == pl.Boolean:  # Spelled as networkx writes it.
                value = value.cast(pl.String).str.to_titlecase()
            elements.append(pl.format(f'<data key="{key_id}">{{}}</data>', value))
    return elements
