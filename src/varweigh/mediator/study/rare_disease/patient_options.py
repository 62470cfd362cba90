"""Resolution of the options that describe a patient, reading the files that they name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from varweigh.errors import ConfigError
from varweigh.rules import load_rules
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.results import RankingOptions
lazy from varweigh.formats.inputs.panel import read_panel
lazy from varweigh.formats.inputs.phenopacket import PatientDescription, parse_phenopacket
lazy from varweigh.io.text import read_small_file

PATIENT_FILE_OPTIONS = ("phenopacket", "panel", "candidate_rules")


def resolve_patient_options(overrides: dict[str, Any], catalogue: EntityRegistry) -> dict[str, Any]:
    """Replace the phenopacket, panel and rule file in `overrides` by `RankingOptions` fields."""
    options = dict(overrides)
    if isinstance(options.get("hpo"), str):
        options["hpo"] = [options["hpo"]]
    if panel := options.pop("panel", None):
        options["panel_genes"] = read_panel(Path(panel).expanduser())
    if rules := options.pop("candidate_rules", None):
        catalogue.require_builtin("Candidate", "--candidate-rules")
        rule_set = load_rules(rules, catalogue)
        if rule_set.entities - {"Variant"} != {"Candidate"}:
            raise ConfigError(
                f"--candidate-rules: {rules} must read Candidate and no other entity. "
                "Start it with: extends candidates"
            )
        options["candidate_rules_text"] = rule_set.text
    text, name = options.pop("phenopacket_text", None), "The phenopacket"
    if path := options.pop("phenopacket", None):
        text, name = read_small_file(Path(path).expanduser()), str(path)
    if text is not None:
        options |= merge_phenopacket(options, parse_phenopacket(text, name))
    return options


def merge_phenopacket(options: Mapping[str, Any], patient: PatientDescription) -> dict[str, Any]:
    """Return the options that `patient` changes. Those set in `options` prevail."""
    changes: dict[str, Any] = {"hpo": [*patient.terms, *(options.get("hpo") or ())]}
    if patient.subject:
        changes["subject"] = patient.subject
    if patient.sex and not options.get("sex"):
        changes["sex"] = patient.sex
    if patient.ped_text and not options.get("ped_text"):
        changes["ped_text"] = patient.ped_text
        changes["proband"] = options.get("proband") or patient.subject
    return changes


def should_rank_candidates(options: RankingOptions) -> bool:
    """Return whether candidates decide the rank: with a pedigree, phenotypes or their rules."""
    has_patient = options.ped_text or options.hpo or options.candidate_rules_text
    return options.method == "evidence" and bool(has_patient)
