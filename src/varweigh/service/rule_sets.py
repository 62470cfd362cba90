"""The rule sets that a request may name, and the ranking options that select one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varweigh.errors import ConfigError, RuleError, format_suggestion
from varweigh.mediator.options import get_rules_field
from varweigh.mediator.ranking.gene_rules import weighs_genes
from varweigh.rules import list_builtin_rule_sets, load_rules
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.results import Method, RankingOptions
from varweigh.service.models import ScoringRequest

EDITED_RULES_NAME = "edited"


class RuleSetRegistry:
    """The built-in rule sets that score alleles, and those of `rule_files`."""

    def __init__(self, catalogue: EntityRegistry, rule_files: Sequence[Path]) -> None:
        names: list[str | Path] = [*list_builtin_rule_sets(catalogue), *rule_files]
        rule_sets = [
            rule_set
            for rule_set in (load_rules(name, catalogue) for name in names)
            if not (weighs_genes(rule_set) or rule_set.scores_candidates)
        ]
        self.texts = {rule_set.name: rule_set.text for rule_set in rule_sets}
        if len(self.texts) < len(rule_sets):
            set_names = ", ".join(rule_set.name for rule_set in rule_sets)
            raise ConfigError(f"Rule set names must be unique, got {set_names}. Rename the file.")

    def build_options(
        self, request: ScoringRequest, default_method: Method = "evidence"
    ) -> dict[str, Any]:
        """Return ranking keywords, with rules as text, since a name could be read as a path."""
        options = request.model_dump(include=RankingOptions.model_fields.keys() - {"rules_text"})
        name, text = EDITED_RULES_NAME, request.rules_text
        if request.rules and text is not None:
            raise ConfigError(f"rules ('{request.rules}') and rules_text are mutually exclusive.")
        if request.rules:
            name, text = request.rules, self.texts.get(request.rules)
            if text is None:
                suggestion = format_suggestion(name, self.texts)
                raise RuleError(f"There is no rule set '{name}'. {suggestion}")
        if text is not None:
            options |= {"rules_name": name, get_rules_field(request.method or default_method): text}
        return options


def get_rules_text(options: RankingOptions) -> str:
    """Return the text of the rule set that a user selects for the method of `options`."""
    return str(getattr(options, get_rules_field(options.method)))
