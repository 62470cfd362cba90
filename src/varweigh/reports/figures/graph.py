"""Layout of an allele's subgraph, in columns by distance from the allele."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from varweigh.mediator.results.explanation import Explanation
from varweigh.reports.figures.drawing import wrap_text
from varweigh.schema.entities import Record
from varweigh.schema.entity_registry import get_reference_fields
from varweigh.schema.graph import Graph
from varweigh.scoring.reliability import compute_record_reliability

BOX_WIDTH, _LINE_HEIGHT, _COLUMN_SPACING, _ROW_GAP = 236, 15, 296, 10
_MAX_BOXES_PER_COLUMN, _MAX_COLUMNS = 14, 5
_FIELD_ABBREVIATIONS = {"neg_log_p": "−log p", "r2": "r²"}


@dataclass
class Box:
    """An identified entity, or the records of one source that have the same edges."""

    entity: str
    text: str
    sources: str
    value: float
    error: float
    is_identified_entity: bool
    is_counted: bool
    significance: float
    """The record's `neg_log_p`, which decides between equally reliable boxes."""
    record_count: int = 0
    successors: list[Box] = field(default_factory=list)
    x: float | None = None
    y: float = 0

    @property
    def title_lines(self) -> list[str]:
        title = self.text if self.is_identified_entity else self.entity
        return wrap_text(
            title + f" × {self.record_count}" * (self.record_count > 1), BOX_WIDTH - 70
        )

    @property
    def detail_lines(self) -> list[str]:
        detail = self.text if self.record_count == 1 else f"from {self.sources}"
        return wrap_text(self.entity if self.is_identified_entity else detail, BOX_WIDTH)

    @property
    def height(self) -> int:
        return 14 + _LINE_HEIGHT * (len(self.title_lines) + len(self.detail_lines))


@dataclass(frozen=True)
class GraphLayout:
    name: str
    boxes: list[Box]
    edges: list[tuple[Box, Box]]
    hidden_count: int
    """The number of boxes omitted because their column is full."""
    width: float
    height: float
    box_width: int = BOX_WIDTH
    line_height: int = _LINE_HEIGHT


def build_graph_layout(graph: Graph, explanation: Explanation) -> GraphLayout:
    row = explanation.row
    variant = row.variant or ""
    counted_nodes = explanation.get_counted_nodes()
    subgraph = _extract_subgraph(graph, variant, counted_nodes)
    reliabilities = compute_record_reliability(subgraph, [variant]).sort(-pl.col("value"), "node")
    boxes = _build_boxes(subgraph, reliabilities, counted_nodes)
    root = boxes[subgraph["Variant"].filter(id=variant)["node"][0]]
    visible_boxes, hidden_count = _assign_coordinates(root)
    edges = [(box, head) for box in visible_boxes for head in box.successors if head.x is not None]
    width = max(box.x or 0 for box in visible_boxes) + BOX_WIDTH + 2
    height = max(box.y + box.height for box in visible_boxes) + 2
    return GraphLayout(row.rsid or variant, visible_boxes, edges, hidden_count, width, height)


def _extract_subgraph(graph: Graph, variant: str, counted_nodes: set[int]) -> Graph:
    """Return the records of `variant` and its genes, `counted_nodes`, and their references.

    Reliabilities on this subgraph do not depend on which other alleles were ranked.
    """
    catalogue, records = graph.catalogue, {}
    entity_ids = {variant}
    for subject in ("variant", "gene"):
        subjects = list(entity_ids)
        for entity in (e for e in graph.records if catalogue.get_subject_field(e) == subject):
            is_selected = pl.col(subject).is_in(subjects) | pl.col("node").is_in(
                list(counted_nodes)
            )
            records[entity] = graph[entity].filter(is_selected)
            for name in get_reference_fields(catalogue[entity]):
                entity_ids.update(records[entity][name].drop_nulls())
    for entity in (e for e in graph.records if not catalogue.get_subject_field(e)):
        records[entity] = graph[entity].filter(pl.col("id").is_in(list(entity_ids)))
    return replace(graph, records={e: frame for e, frame in records.items() if frame.height})


def _build_boxes(
    graph: Graph, reliabilities: pl.DataFrame, counted_nodes: set[int]
) -> dict[int, Box]:
    """Return the box of each node. `reliabilities` is descending, so a box shows its maximum."""
    # Omit transcripts, and proxies without counted evidence, which would fill the columns.
    edges = graph.edges().filter(pl.col("field") != "transcript")
    supporting_nodes = edges.filter(pl.col("head").is_in(list(counted_nodes)))["tail"].implode()
    edges = edges.filter((pl.col("field") != "proxy") | pl.col("head").is_in(supporting_nodes))
    heads: dict[int, list[int]] = {}
    tails: dict[int, int] = {}
    for tail, head in edges.select("tail", "head").sort("head").rows():
        heads.setdefault(tail, []).append(head)
        tails[head] = tail
    boxes_by_key: dict[object, Box] = {}
    boxes = {}
    rows = {r["node"]: (e, r) for e, frame in graph.records.items() for r in frame.to_dicts()}
    for node, value, error in reliabilities.select("node", "value", "error").rows():
        entity, record = rows[node]
        box = _create_box(graph, entity, record, value, error, node in counted_nodes)
        group_key = (entity, record["reporters"], tails.get(node), *heads.get(node, ()))
        key = node if box.is_identified_entity or box.is_counted else group_key
        boxes[node] = boxes_by_key.setdefault(key, box)
        boxes[node].record_count += 1
    for tail, head_nodes in heads.items():
        boxes[tail].successors = list({id(boxes[n]): boxes[n] for n in head_nodes}.values())
    return boxes


def _create_box(
    graph: Graph, entity: str, record: dict[str, Any], value: float, error: float, is_counted: bool
) -> Box:
    is_identified_entity = not graph.catalogue.get_subject_field(entity)
    text = (
        _get_entity_label(entity, record)
        if is_identified_entity
        else _summarize_record(graph.catalogue[entity], record)
    )
    sources, significance = record["reporters"], record.get("neg_log_p") or 0
    return Box(entity, text, sources, value, error, is_identified_entity, is_counted, significance)


def _get_entity_label(entity: str, record: dict[str, Any]) -> str:
    return str((entity != "Gene" and (record.get("rsid") or record.get("name"))) or record["id"])


def _summarize_record(model: type[Record], record: dict[str, Any]) -> str:
    """Format the identity fields of `record`, except the references that its edges show."""
    identity_values = {
        name: record[name] for name in model.identity if name not in get_reference_fields(model)
    }
    return ", ".join(
        value if isinstance(value, str) else f"{_FIELD_ABBREVIATIONS.get(name, name)} {value:.3g}"
        for name, value in identity_values.items()
        if isinstance(value, str | float)
    )


def _assign_coordinates(root: Box) -> tuple[list[Box], int]:
    """Set `x` and `y` of the boxes reachable from `root`. Return them and the omitted count.

    Each box is aligned with its first predecessor, or takes the nearest free position below.
    """
    root.x, root.y = 1, 1
    visible_boxes, column, hidden_count = [root], [root], 0
    for depth in range(1, _MAX_COLUMNS):
        reached: dict[int, tuple[float, Box]] = {}
        for tail in column:
            for head in (head for head in tail.successors if head.x is None):
                reached.setdefault(id(head), (tail.y, head))
        candidates = sorted(reached.values(), key=lambda pair: _get_priority(pair[1]))
        hidden_count += len(candidates[_MAX_BOXES_PER_COLUMN:])
        candidates = candidates[:_MAX_BOXES_PER_COLUMN]
        candidates.sort(
            key=lambda pair: (
                pair[0],
                not _supports_score(pair[1]),
                not pair[1].successors,
                pair[1].entity,
            )
        )
        column, next_y = [], 1.0
        for parent_y, box in candidates:
            box.x, box.y = 1 + depth * _COLUMN_SPACING, max(parent_y, next_y)
            column.append(box)
            next_y = box.y + box.height + _ROW_GAP
        visible_boxes += column
    if child_ys := [box.y for box in root.successors if box.x is not None]:
        root.y = (min(child_ys) + max(child_ys)) / 2
    return visible_boxes, hidden_count


def _get_priority(box: Box) -> tuple[bool, float, float]:
    """Return the sort key that selects the boxes of a full column, lowest first."""
    return not _supports_score(box), -round(box.value, 2), -box.significance


def _supports_score(box: Box) -> bool:
    """Return whether `box` or one of its successors is counted."""
    return box.is_counted or any(head.is_counted for head in box.successors)
