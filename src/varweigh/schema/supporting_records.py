"""Reductions over the records that support each finding or firing."""

import numpy as np
import polars as pl

from varweigh.schema.graph import Graph
from varweigh.schema.indexes import Array, find_group_maxima


class SupportingRecords:
    """The `records` lists of findings, as parallel arrays of finding indexes and nodes."""

    def __init__(self, findings: pl.DataFrame) -> None:
        self._finding_count = findings.height
        lengths = findings["records"].list.len().fill_null(0).to_numpy()
        self._finding_indexes = np.repeat(np.arange(findings.height), lengths)
        self._nodes = findings["records"].explode().drop_nulls().to_numpy()

    def compute_minima(self, nodes: pl.Series, values: Array, default: float) -> Array:
        """Return for each finding the minimum value of its records, where `nodes` have `values`.

        Other records have `default`, which must be at least every value.
        """
        minima = np.full(self._finding_count, default)
        if nodes.len():
            np.minimum.at(minima, self._finding_indexes, self._map_nodes(nodes, values, default))
        return minima

    def compute_preferences(self, graph: Graph) -> Array:
        """Return the lowest `consequence_keys` of each finding; the maximum if it has none."""
        nodes = graph.get_encoded("Consequence")["node"]
        return self.compute_minima(nodes, graph.consequence_keys, np.iinfo(np.int64).max)

    def find_lowest(self, nodes: pl.Series, keys: Array) -> Array:
        """Return for each finding the index in `nodes` of its record with the lowest key.

        The index is -1 if none of them supports the finding.
        """
        indexes = self._map_nodes(nodes, np.arange(nodes.len()), -1)
        listed = np.flatnonzero(indexes >= 0)
        findings, indexes = self._finding_indexes.take(listed), indexes.take(listed)
        selected = find_group_maxima(findings, -keys.take(indexes))
        lowest = np.full(self._finding_count, -1)
        lowest[findings.take(selected)] = indexes.take(selected)
        return lowest

    def _map_nodes(self, nodes: pl.Series, values: Array, default: float) -> Array:
        # The table spans only `nodes`. Any other node is clipped to a default at one of its ends.
        indexes = nodes.to_numpy()
        origin = (indexes.min() if indexes.size else 0) - 1
        values_by_node = np.full(indexes.max(initial=0) - origin + 2, default)
        values_by_node[indexes - origin] = values
        return np.asarray(values_by_node.take(self._nodes - origin, mode="clip"))
