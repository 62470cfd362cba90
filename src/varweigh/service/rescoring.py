"""Derivation of a new run from the evidence of a stored one."""

from typing import Any

import polars as pl

from varweigh.mediator.options import get_rules_field
from varweigh.mediator.results.comparison import diff_documents
from varweigh.mediator.results.result import Result
from varweigh.schema.results import RankingOptions
from varweigh.service.jobs import Job
from varweigh.service.models import RankRequest, ScoringRequest
from varweigh.service.rule_sets import EDITED_RULES_NAME, get_rules_text
from varweigh.service.run_store import StoredRun, StoredRunMetadata


def rescore_run(
    parent: StoredRun, job: Job, request: ScoringRequest, options: dict[str, Any]
) -> StoredRun:
    """Return the run of `job`. `options` are the keywords of `Result.rescore` for `request`."""
    parent_options = parent.result.options
    parent_rules = parent_options.rules_name, get_rules_text(parent_options)
    earlier_rules = parent.metadata.earlier_rules | {parent_options.method: parent_rules}
    if request.method in earlier_rules and "rules_name" not in options:
        name, text = earlier_rules[request.method]
        options = options | {"rules_name": name, get_rules_field(request.method): text}
    result = parent.result.rescore(**options)
    metadata = StoredRunMetadata(
        id=job.id,
        title=parent.metadata.title,
        owner=job.submission.owner,
        request=_merge_requests(parent.metadata.request, request, result.options),
        parent=parent.metadata.id,
        earlier_rules=earlier_rules,
    )
    return StoredRun(metadata, result, parent.genes, _diff_results(parent.result, result))


def _diff_results(before: Result, after: Result) -> pl.DataFrame:
    labels = {
        weighing.rule: weighing.label
        for rule_set in (*before.ranker.rule_sets, *after.ranker.rule_sets)
        for weighing in rule_set.scheme.weighings
        if weighing.label
    }
    return diff_documents(before.to_document(), after.to_document(), labels)


def _merge_requests(
    original: RankRequest, scoring: ScoringRequest, options: RankingOptions
) -> RankRequest:
    """Return the request that would produce a rescored run directly from its inputs."""
    rules = {"rules": options.rules_name, "rules_text": None}
    if options.rules_name == EDITED_RULES_NAME:
        rules = {"rules": None, "rules_text": get_rules_text(options)}
    return original.model_copy(update=scoring.model_dump(exclude_none=True) | rules)
