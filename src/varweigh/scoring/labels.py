"""The display labels of findings."""

import polars as pl

from varweigh.schema.encoding import EncodedText
from varweigh.schema.indexes import Array

POPULATION_PLACEHOLDER = "{population}"
"""In a rule's label, it is replaced by the population of the finding's `Frequency` record."""


def build_labels(
    templates: list[str], template_indexes: Array, populations: EncodedText
) -> pl.Series:
    """Return an Enum label for each finding, given its template's index and its population."""
    display_names = populations.values.replace("ALL", "all samples").fill_null(
        "an unknown population"
    )
    labels = [
        template.replace(POPULATION_PLACEHOLDER, name)
        for template in templates
        for name in display_names
    ]
    offsets = template_indexes * len(display_names)
    return pl.Series(labels, dtype=pl.Enum(sorted(set(labels)))).gather(offsets + populations.codes)
