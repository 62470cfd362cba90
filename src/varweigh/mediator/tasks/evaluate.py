"""Score labelled variants with every method, and measure how well each ranks them."""

from pathlib import Path
from typing import Any

from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.mediator.options import build_options
from varweigh.mediator.progress import Progress
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.tasks.labelled import LabelledGraph, Labels, retrieve_labelled_graph
from varweigh.scoring import paper
from varweigh.scoring.scores import ScoreResult
from varweigh.scoring.training.evaluation import Evaluation


def evaluate(
    mediator: Mediator,
    labels: Labels,
    *,
    rules: str | Path | None = None,
    resamples: int = 1000,
    seed: int = 0,
    progress: Progress | None = None,
    **context: Any,
) -> tuple[Evaluation, LabelledGraph]:
    """Score `labels` with every method and compute the metrics. Blocks until done.

    `rules` and `context` are options of the `evidence` method. `resamples` and `seed` control the
    bootstrap.
    """
    scores, labelled = run_blocking(
        score_labels(mediator, labels, progress, rules=rules, **context)
    )
    evaluation = Evaluation.from_scores(
        labelled.graph, labelled.labels, scores, resamples=resamples, seed=seed
    )
    return evaluation, labelled


async def score_labels(
    mediator: Mediator, labels: Labels, progress: Progress | None = None, **options: Any
) -> tuple[dict[str, ScoreResult], LabelledGraph]:
    """Retrieve the evidence for `labels`, and return the scores of each method by name."""
    registry = mediator.catalogue
    evidence_ranker = Ranker(build_options(registry, **options), registry)
    combined_ranker = Ranker(build_options(registry, method="combined"), registry)
    entities = evidence_ranker.entities | combined_ranker.entities
    labelled = await retrieve_labelled_graph(mediator, labels, entities, progress)
    graph = labelled.graph
    labelled.warnings.extend(evidence_ranker.context.find_warnings(graph))
    tree, beliefs = combined_ranker.score(graph).derivations
    scores = {
        "evidence": evidence_ranker.score(graph).score_result,
        "logical": paper.logical(graph, tree),
        "probabilistic": paper.probabilistic(graph, beliefs),
    }
    for formula in paper.FORMULAS:
        scores[f"combined {formula}"] = paper.combined(graph, tree, beliefs, formula)
    return scores, labelled
