"""Selection of the rule set that suits the input, if the user names none."""

from collections.abc import Mapping
from typing import Any

from varweigh.io.file_cache import get_cache_root
from varweigh.mediator.inputs.loading import LoadedInputs
from varweigh.mediator.options import build_options
from varweigh.mediator.ranking.ranker import Ranker
from varweigh.mediator.study.rare_disease.patient_options import should_rank_candidates
from varweigh.schema.results import RankingOptions


def apply_default_rules(
    ranker: Ranker, keywords: Mapping[str, Any], inputs: LoadedInputs
) -> Ranker:
    """Return a ranker with the rule set that suits `inputs`, and append the notice to theirs.

    A rule set that the option `keywords` name is retained.
    """
    options = ranker.options
    if options.method != "evidence":
        return ranker
    has_signals = not should_rank_candidates(options) and _has_signals(options, inputs)
    if has_signals:
        defaults = {"rules": "gwas"} | ({} if ranker.gene_rules else {"gene_rules": "genes"})
        notice = "The rule set is gwas, as the input has signals; --rules changes that."
    elif should_rank_candidates(options) or (inputs.people and options.by == "gene"):
        defaults = {"rules": "mendelian"}
        defaults |= {} if options.candidate_rules_text else {"candidate_rules": "candidates"}
        notice = "The rules are mendelian; --rules changes that."
    else:
        defaults, notice = {}, ""
    feature = "Colocalising signals and ranking their genes"
    if has_signals and (conflict := ranker.catalogue.format_conflict("Proximity", feature)):
        defaults.pop("gene_rules", None)
        inputs.notices.append(conflict)
    if ranker.gene_rules and not has_signals:
        inputs.notices.append("The input has no signals, so --gene-rules has no effect.")
    if keywords.get("rules") or keywords.get("rules_text") is not None:
        defaults.pop("rules", None)
    elif notice:
        inputs.notices.append(notice)
    if not defaults:
        return ranker
    cache_root = get_cache_root(inputs.source_set.config.cache_directory)
    options = build_options(ranker.catalogue, options, cache_root, **defaults)
    return Ranker(options, ranker.catalogue, ranker.max_rows)


def _has_signals(options: RankingOptions, inputs: LoadedInputs) -> bool:
    return bool(options.clump or options.ld) or any(
        parsed.rows[name].count()
        for parsed in inputs.parsed_inputs
        for name in ("posterior", "credible_set")
    )
