"""Resolve option keywords into `RankingOptions`, reading the files that they name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from varweigh.errors import ConfigError
from varweigh.mediator.configuration.config import read_text_file
from varweigh.mediator.ranking.ordering import check_sort_column
from varweigh.mediator.study.rare_disease.patient_options import (
    resolve_patient_options,
    should_rank_candidates,
)
from varweigh.rules import RuleSet, load_rules, parse_rules
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.results import Method, RankingOptions
from varweigh.schema.validation import validate_settings
from varweigh.scoring.paper import MAX_LEAF_WEIGHT
lazy from varweigh.io.text import read_small_file

_DEFAULT_RULES = {
    "evidence": "functional",
    "logical": "snpit",
    "probabilistic": "uii",
    "combined": "snpit",
}
_MAX_WEIGHTS = {"probabilistic": 1, "combined": MAX_LEAF_WEIGHT}
_RULE_FIELDS = ("rules_name", "rules_text", "beliefs_text")


def build_options(
    catalogue: EntityRegistry,
    base: RankingOptions | None = None,
    cache_root: Path | None = None,
    /,
    **overrides: Any,
) -> RankingOptions:
    """Apply the non-None `overrides` to `base`, loading the text of `rules` and `profile`.

    With `cache_root`, compiled rule files are cached there.
    """
    load = partial(load_rules, catalogue=catalogue, cache_root=cache_root)
    overrides = {name: value for name, value in overrides.items() if value is not None}
    rules, profile = overrides.pop("rules", None), overrides.pop("profile", None)
    values = base.model_dump() if base else {}
    if base and overrides.get("method", base.method) != base.method:
        values |= dict.fromkeys(_RULE_FIELDS)
    if isinstance(overrides.get("where"), str):
        overrides["where"] = [overrides["where"]]
    if overrides.get("finemap"):
        overrides["clump"] = True
    check_sort_column(overrides.get("sort"))
    if gene_rules := overrides.pop("gene_rules", None):
        catalogue.require_builtin("Proximity", "--gene-rules")
        overrides["gene_rules_text"] = load(gene_rules).text
    if profile:
        overrides["profile_text"] = read_text_file(Path(profile).expanduser())
    if ped := overrides.pop("ped", None):
        overrides["ped_text"] = read_small_file(Path(ped).expanduser())
    overrides = resolve_patient_options(overrides, catalogue)
    options = validate_settings(RankingOptions, values | overrides, "The option")
    _require_patient_entities(options, catalogue)
    if should_rank_candidates(options) and options.rules_text is None:
        rules = rules or "mendelian"
    if "formula" in overrides and options.method != "combined":
        raise ConfigError("--formula requires --method combined. Add that, or omit --formula.")
    options = options.model_copy(update=_load_rule_texts(options, rules, load))
    if rules or get_rules_field(options.method) in overrides:
        _check_weight_range(options, catalogue)
    return options


def _require_patient_entities(options: RankingOptions, catalogue: EntityRegistry) -> None:
    if options.ped_text or options.proband:
        catalogue.require_builtin("Genotype", "--ped or --proband")
    if should_rank_candidates(options):
        catalogue.require_builtin("Candidate", "Ranking with a pedigree or phenotypes")


def _check_weight_range(options: RankingOptions, catalogue: EntityRegistry) -> None:
    """Raise `ConfigError` if the rules' weights could make a probability negative or exceed 1."""
    if (max_weight := _MAX_WEIGHTS.get(options.method)) is None:
        return
    name, text = options.rules_name or "rules", getattr(options, get_rules_field(options.method))
    for weighing in parse_rules(text, catalogue, name=name, allow_files=False).scheme.weighings:
        for weight in (weighing.points or 0, *(points for _, points in weighing.curve)):
            if not 0 <= weight <= max_weight:
                raise ConfigError(
                    f"The {options.method} method needs weights from 0 to {max_weight}, but rule "
                    f"{weighing.rule} of {name} gives {weight:g}. Use the "
                    f"{_DEFAULT_RULES[options.method]} rules, or the evidence method."
                )


def get_rules_field(method: Method) -> str:
    """Return the `RankingOptions` field that holds the user-selectable rule set of `method`."""
    return "beliefs_text" if method == "probabilistic" else "rules_text"


def _load_rule_texts(
    options: RankingOptions, rules: str | Path | None, load: Callable[[str | Path], RuleSet]
) -> dict[str, str]:
    """Load the rule sets as text, so that a saved run is independent of later built-in rules."""
    texts = {}
    rules_field = get_rules_field(options.method)
    if rules or getattr(options, rules_field) is None:
        rule_set = load(rules or _DEFAULT_RULES[options.method])
        if rule_set.scores_candidates:
            raise ConfigError(f"{rule_set.name} scores candidates: pass it to --candidate-rules.")
        texts = {"rules_name": rule_set.name, rules_field: rule_set.text}
    if options.method == "combined" and options.beliefs_text is None:
        texts["beliefs_text"] = load("uii").text
    if should_rank_candidates(options) and options.candidate_rules_text is None:
        texts["candidate_rules_text"] = load("candidates").text
    return texts
