"""Projection push-down: a run that retains no evidence requests no redundant records.

Most alleles have the same consequence on many transcripts of a gene. If no rule tells them apart,
the table depends only on the one that it would show.
"""

from dataclasses import replace

from varweigh.mediator.ranking.annotation import SUMMARIZED_FIELDS
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.rules.compiler.projection import find_projection


def enable_projection(executor: RequestExecutor, ranker: Ranker) -> RequestExecutor:
    """Return `executor` with the projection of `ranker`, if one determines the table."""
    offers = [offer for source in executor.source_set.sources.values() for offer in source.offers()]
    # The records of several sources are merged, so each may need those that another would omit.
    has_one_source = sum("Consequence" in (*offer.gives, *offer.needs) for offer in offers) == 1
    # Filter push-down tests every consequence, and the paper's methods count every record.
    if not has_one_source or executor.input_rows is not None or ranker.options.method != "evidence":
        return executor
    if (projection := find_projection(ranker.rule_sets[0])) is None:
        return executor
    fields = projection.fields | SUMMARIZED_FIELDS
    return replace(executor, projection=replace(projection, fields=fields))
