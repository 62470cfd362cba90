"""The labels of the form fields, which replace option names in messages."""

import re

FIELD_LABELS = {
    "assay": "Assay",
    "assembly": "Assembly",
    "clump": "Clump",
    "clump_kb": "Member's distance, kb",
    "clump_p1": "Lead's highest p",
    "clump_p2": "Member's highest p",
    "clump_r2": "Member's lowest r²",
    "columns": "Columns",
    "condition": "Condition",
    "consent": "Consent",
    "finemap": "Fine-mapping",
    "formula": "Formula, for combined",
    "hard": "Strict context",
    "hpo": "Phenotypes",
    "keep_filtered": "Keep filtered",
    "ld": "LD proxies",
    "method": "Method",
    "omit_file": "Rank without it",
    "panel_genes": "Gene panel",
    "path": "Path",
    "ped_file": "PED file",
    "ped_text": "Pedigree",
    "phenopacket_file": "Phenopacket",
    "population": "Population",
    "proband": "Proband",
    "rules": "Rule set",
    "rules_text": "Your own rules",
    "sample_size": "Sample size",
    "sheet": "Sheet",
    "sort": "Order",
    "species": "Species",
    "tissue": "Tissue",
    "where": "Filter",
}
_FIELDS_BY_OPTION = {"column": "columns", "panel": "panel_genes", "ped": "ped_text"}


def replace_cli_options(message: str) -> str:
    """Replace each command-line option in `message` that has a form field with its label."""

    def get_label(match: re.Match[str]) -> str:
        label = FIELD_LABELS.get(_FIELDS_BY_OPTION.get(match[1], match[1].replace("-", "_")))
        return "the filter" if match[1] == "where" else f"“{label}”" if label else match[0]

    return re.sub(r"--([\w-]+)", get_label, message)
