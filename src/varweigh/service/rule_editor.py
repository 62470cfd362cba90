"""The view of a run's rules for editing."""

import re
from dataclasses import dataclass

from varweigh.service.rule_checks import find_unmatched_rule_notes
from varweigh.service.rule_sets import EDITED_RULES_NAME, get_rules_text
from varweigh.service.run_store import RunStore, StoredRun

_RULE_PATTERN = re.compile(r"(?m)^[ \t]*rule\s+(\w+).*(?:\n(?![ \t]*rule\s)[ \t]+.*)*")


@dataclass(frozen=True)
class EditorView:
    text: str
    other_rules: dict[str, str]
    """The text of each rule that the run uses and `text` does not define."""
    unmatched_notes: list[str]
    """Why the rules that differ from those of the parent run cannot fire."""


def build_editor_view(store: RunStore, run: StoredRun, text: str | None = None) -> EditorView:
    """Return the view of `text`, which is by default the rule set of `run`."""
    result, parent_id, unmatched_notes = run.result, run.metadata.parent, []
    text = text or get_rules_text(result.options)
    if parent_id and parent_id in store and result.options.rules_name == EDITED_RULES_NAME:
        rule_set = result.ranker.rule_sets[0]
        unmatched_notes = find_unmatched_rule_notes(rule_set, store[parent_id].result)
    defined_names = set(_RULE_PATTERN.findall(text))
    other_rules = {
        match[1]: match[0]
        for rule_set in result.ranker.rule_sets
        for match in _RULE_PATTERN.finditer(rule_set.text)
        if match[1] not in defined_names
    }
    return EditorView(text, other_rules, unmatched_notes)
